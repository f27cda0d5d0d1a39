"""isorun as a backend for `onnx.backend.test`. The environment variable ISORUN_DEVICE picks the device."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from isorun._errors import InvalidArgument
from isorun._session import InferenceSession


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name, or in the graph's order, or a single array."""
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else inputs
            names = [port.name for port in self._session.get_inputs()]
            if len(values) != len(names):
                raise InvalidArgument(f"{len(values)} inputs are given, and the model takes {names}")
            inputs = dict(zip(names, values, strict=True))
        return tuple(self._session.run(None, inputs))


def supports_device(device: str) -> bool:
    """Only "CPU", so that the runner makes each test once. Where it really runs is up to ISORUN_DEVICE."""
    return device == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
    if not supports_device(device):
        raise InvalidArgument(f'the backend takes the device "CPU", not "{device}"; set ISORUN_DEVICE to choose one')
    return BackendRep(InferenceSession(model, device=os.environ.get("ISORUN_DEVICE", "cpu"), cache=False))


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    return prepare(model, device).run(inputs)
