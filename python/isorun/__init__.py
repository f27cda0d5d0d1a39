"""Compiles machine learning models and runs them on CPUs and GPUs, through an interface like onnxruntime's."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from isorun import _native
from isorun._devices import Device, devices, get_all_providers, get_available_providers, get_device
from isorun._environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from isorun._errors import Cancelled, DeviceError, Error, InternalError, InvalidArgument
from isorun._frameworks import from_jax, from_tensorflow
from isorun._io_binding import IOBinding
from isorun._model import Module, compile
from isorun._onnxruntime import onnxruntime_plugin_path
from isorun._ort_value import OrtValue
from isorun._ports import NodeArg
from isorun._session import InferenceSession, ModelMetadata
from isorun._session_options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from isorun._tensor import Tensor
from isorun._text_generator import TextGenerator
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
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InternalError",
    "InvalidArgument",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "Tensor",
    "TextGenerator",
    "TorchModel",
    "compile",
    "devices",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "from_jax",
    "from_tensorflow",
    "from_torch",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "onnxruntime_plugin_path",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        # The backend needs the onnx package, which nothing else does.
        if name == "backend":
            return importlib.import_module("isorun.backend")
        raise AttributeError(f"module 'isorun' has no attribute '{name}'")
