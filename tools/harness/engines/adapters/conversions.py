"""From the protocol's tensors and models to those of NumPy and onnx, which are imported only when they are needed."""

import importlib
import os
from typing import Any

from isorun_worker import NUMPY_TYPES, Model, Tensor, Value

TYPES_BY_NUMPY_NAME = {theirs: ours for ours, theirs in NUMPY_TYPES.items()}


def to_array(value: Value) -> Any:
    if not isinstance(value, Tensor) or value.type not in NUMPY_TYPES:
        raise ValueError("this adapter passes only tensors of the types that NumPy has")
    numpy = importlib.import_module("numpy")
    return numpy.frombuffer(value.data, NUMPY_TYPES[value.type]).reshape(value.shape).copy()


def from_array(array: Any) -> Tensor:
    return Tensor(TYPES_BY_NUMPY_NAME[array.dtype.name], list(array.shape), array.tobytes())


def example_shapes(model: Model) -> dict[str, list[int]]:
    return {name: value.shape for name, value in (model.examples or {}).items() if isinstance(value, Tensor)}


def read_onnx(model: Model) -> Any:
    """Its inputs have the shapes of the examples, if there are any."""
    onnx = importlib.import_module("onnx")
    proto = onnx.load(model.path, "protobuf") if model.contents is None else onnx.load_from_string(model.contents)
    onnx.load_external_data_for_model(proto, os.path.dirname(model.path))
    shapes = example_shapes(model)
    for port in proto.graph.input:
        for dimension, size in zip(port.type.tensor_type.shape.dim, shapes.get(port.name, []), strict=False):
            dimension.dim_value = size
    return proto
