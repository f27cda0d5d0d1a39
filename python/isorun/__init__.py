"""Compiles machine learning models and runs them on CPUs and GPUs, through an interface like onnxruntime's."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from isorun import _native
from isorun._devices import Device, devices, get_available_providers
from isorun._errors import Cancelled, DeviceError, Error, InternalError, InvalidArgument
from isorun._frameworks import from_jax, from_tensorflow
from isorun._model import Module, compile
from isorun._ports import NodeArg
from isorun._session import InferenceSession, ModelMetadata
from isorun._session_options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
from isorun._tensor import Tensor
from isorun._torch_model import TorchModel, from_torch
from isorun._torch_registration import register_backend as _register_torch_backend

if TYPE_CHECKING:
    from isorun import backend as backend

__version__ = _native.version()
_register_torch_backend()
__all__ = [
    "Cancelled",
    "Device",
    "DeviceError",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InternalError",
    "InvalidArgument",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "Tensor",
    "TorchModel",
    "compile",
    "devices",
    "from_jax",
    "from_tensorflow",
    "from_torch",
    "get_available_providers",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        # The backend needs the onnx package, which nothing else does.
        if name == "backend":
            return importlib.import_module("isorun.backend")
        raise AttributeError(f"module 'isorun' has no attribute '{name}'")
