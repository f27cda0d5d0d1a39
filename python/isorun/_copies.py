"""Copies to and from a device's memory. Each is a run of a model that returns its input."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isorun import _native
from isorun._errors import InvalidArgument
from isorun._model import make_options
from isorun._tensor import Tensor, to_array, to_destination, to_native

Elements = NDArray[Any] | Tensor

_MLIR_TYPES = {
    "bool": "i1",
    "bfloat16": "bf16",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{f"float8_{name}": f"f8{name.upper()}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")},
}


@functools.cache
def _identity(device: str, dtype: str, rank: int) -> _native.Session:
    if dtype not in _MLIR_TYPES:
        raise InvalidArgument(f"a tensor of {dtype} cannot be copied to or from {device}; keep it on the host")
    tensor = f"tensor<{'?x' * rank}{_MLIR_TYPES[dtype]}>"
    text = f"module {{ func.func public @main(%x: {tensor}) -> {tensor} {{ return %x : {tensor} }} }}"
    options = make_options(1, "model", None, None)
    options.set_device(device)
    return _native.Session(_native.Model.from_bytes(text.encode()), options)


def _run_identity(device: str, source: Elements, on_device: bool, destination: Elements | None = None) -> Any:
    session = _identity(device, source.dtype.name, len(source.shape))
    feed = {session.inputs()[0].name: to_native("source", source, None)}
    destinations = [None if destination is None else to_destination("destination", destination, 0)]
    return session.run(feed, on_device, destinations)[0]


def device_of(value: Elements) -> str:
    return value.device if isinstance(value, Tensor) else "cpu"


def on_host(value: Elements) -> NDArray[Any]:
    """A view of what is there already, else a copy."""
    if not isinstance(value, Tensor):
        return value
    # Memory that another library owns belongs to no session, so `numpy()` could not fetch it.
    if value.device.startswith("cuda:") and value.dtype.name in _MLIR_TYPES:
        return to_array(_run_identity(value.device, value, on_device=False))
    return value.numpy()


def on_device(value: Elements, device: str) -> Elements:
    """`value` if it is there already, else a copy. What is in host memory comes as an array."""
    if device == "cpu":
        return on_host(value)
    return value if device_of(value) == device else Tensor(_run_identity(device, on_host(value), on_device=True))


def copy_into(destination: Elements, source: Elements) -> None:
    if (source.dtype, source.shape) != (destination.dtype, destination.shape):
        raise InvalidArgument(
            f"{source.dtype}{list(source.shape)} does not fit a buffer of {destination.dtype}{list(destination.shape)}"
        )
    device = device_of(destination)
    if device == "cpu":
        np.copyto(on_host(destination), on_host(source))
    elif source is not destination:
        _run_identity(device, source if device_of(source) == device else on_host(source), True, destination)
