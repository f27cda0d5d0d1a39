"""isorun as a backend for `onnx.backend.test`. The environment variable ISORUN_DEVICE picks the device."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from isorun._errors import InvalidArgument
from isorun._session import InferenceSession


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name, or in the graph's order, or a single array."""
        return tuple(self._session.run(None, _by_name(inputs, [port.name for port in self._session.get_inputs()])))


def supports_device(device: str) -> bool:
    """Only "CPU", so that the runner makes each test once. Where it really runs is up to ISORUN_DEVICE."""
    return device == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
    if not supports_device(device):
        raise InvalidArgument(f'the backend takes the device "CPU", not "{device}"; set ISORUN_DEVICE to choose one')
    return BackendRep(InferenceSession(model, device=os.environ.get("ISORUN_DEVICE", "cpu"), cache=False))


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    return prepare(model, device).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: object = None, **kwargs: Any
) -> tuple[Any, ...]:
    """Runs one operator, of the keyword `opset_version` or else in its latest form. A list is a sequence."""
    feed = _by_name(inputs, [name for name in node.input if name])
    graph = helper.make_graph(
        [node],
        node.op_type,
        [_describe(name, value) for name, value in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    version = kwargs.get("opset_version") or _latest_version(node)
    return run_model(helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)]), feed, device)


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = [inputs] if isinstance(inputs, np.ndarray) else inputs
    if len(values) != len(names):
        raise InvalidArgument(f"{len(values)} inputs are given, and the model takes {names}")
    return dict(zip(names, values, strict=True))


def _latest_version(node: onnx.NodeProto) -> int:
    if not onnx.defs.has(node.op_type, node.domain):
        raise InvalidArgument(f"ONNX does not define {node.op_type}; give its opset_version")
    return int(onnx.defs.get_schema(node.op_type, node.domain).since_version)


def _describe(name: str, value: Any) -> onnx.ValueInfoProto:
    is_sequence = isinstance(value, list)
    if is_sequence and not value:
        raise InvalidArgument(f'input "{name}" is an empty sequence, which shows no element type; use run_model')
    array = np.asarray(value[0] if is_sequence else value)
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    if is_sequence:
        return helper.make_tensor_sequence_value_info(name, element, [None] * array.ndim)
    return helper.make_tensor_value_info(name, element, array.shape)
