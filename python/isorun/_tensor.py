"""Tensors, and their exchange with NumPy and through DLPack."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from isorun import _native
from isorun._errors import InvalidArgument
from isorun._types import BY_DLPACK, BY_DTYPE, BY_NUMBER, STRING, ElementType

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED = 1, 2, 3
_LEGACY_DEFAULT_STREAM = 1
# What a consumer gives for its stream if it sees to the order itself.
_NO_STREAM = -1


class Tensor:
    """An output that stays in its device's memory. Feed it to a run, or read it by `numpy()` or DLPack."""

    __slots__ = ("_native",)

    def __init__(self, native: _native.Tensor) -> None:
        self._native = native

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return BY_NUMBER[self._native.type].dtype

    @property
    def device(self) -> str:
        """The device whose memory holds it, such as "cuda:0"; "cpu" for host memory."""
        return self._native.device

    def numpy(self) -> NDArray[Any]:
        """The elements: a view of them if they are in host memory, else a copy."""
        return to_array(self._native.to_host())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device != "cpu":
            raise ValueError(f"a tensor on {self.device} cannot be read without a copy")
        return np.asarray(self.numpy(), dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack_device(self._native.device)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        element, device = BY_NUMBER[self._native.type], self._native.device
        if element.dlpack_code is None:
            raise BufferError(f"{element.dtype} cannot be shared through DLPack; use numpy()")
        if device == "cpu" and copy:
            return _host_tensor(self.numpy().copy()).__dlpack__(max_version=max_version, dl_device=dl_device)
        if device != "cpu" and dl_device == (_DLPACK_CPU, 0) and copy is not False:
            return _host_tensor(self.numpy()).__dlpack__(max_version=max_version)
        place = _dlpack_device(device)
        if copy or dl_device not in (None, place):
            raise BufferError("a tensor is only shared where it lies, or copied to the host")
        if stream != _NO_STREAM:
            self._native.wait(stream_handle(stream or 0) if place[0] == _DLPACK_CUDA else 0)
        shared = self._native.to_dlpack(element.dlpack_code, 8 * element.dtype.itemsize, *place)
        return shared.__dlpack__(max_version=max_version)

    def __reduce__(self) -> tuple[Any, ...]:
        """It is unpickled in host memory."""
        return _host_tensor, (self.numpy(),)

    def __repr__(self) -> str:
        return f"isorun.Tensor(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


@functools.cache
def _dlpack_device(device: str) -> tuple[int, int]:
    kind, _, index = device.partition(":")
    if kind not in ("cpu", "cuda"):
        raise BufferError(f"memory on {device} cannot be shared through DLPack; use numpy()")
    return (_DLPACK_CPU, 0) if kind == "cpu" else (_DLPACK_CUDA, int(index))


def _host_tensor(array: NDArray[Any]) -> Tensor:
    return Tensor(_from_array("tensor", array))


def stream_handle(stream: Any) -> int:
    """The driver's handle for a CUDA stream of PyTorch, CuPy or cuda-python, or for a number. 0 is the default one."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise InvalidArgument(f"the stream is {stream!r}; give a CUDA stream or its handle")
    return handle or _LEGACY_DEFAULT_STREAM


def to_array(tensor: _native.Tensor) -> NDArray[Any]:
    """A view, where the element type allows one, of a tensor in host memory."""
    element, shape = BY_NUMBER[tensor.type], tensor.shape
    if element is STRING:
        return np.fromiter(tensor.strings(math.prod(shape)), object).reshape(shape)
    # Before Python 3.12, NumPy's annotations cannot say "any buffer".
    buffer: Any = tensor
    if element.stored_as is not None:
        return np.ndarray(shape, element.stored_as, buffer).astype(element.dtype)
    return np.ndarray(shape, element.dtype, buffer)


def to_native(name: str, value: Any, expected: ElementType | None, stream: int = 0) -> _native.Tensor:
    """The input `name` of a run on `stream`. Plain Python values take the `expected` type; arrays keep their own."""
    if isinstance(value, np.ndarray):
        return _from_array(name, value)
    if isinstance(value, Tensor):
        return value._native
    if hasattr(value, "__dlpack__") and not isinstance(value, np.generic):
        return _from_dlpack(name, value, stream)
    return _from_array(name, as_array(name, value, expected))


def to_destination(name: str, value: Any, stream: int) -> _native.Tensor:
    """The very memory of `value`, for a run to write the output `name` into."""
    if isinstance(value, Tensor):
        return value._native
    label = f'the buffer for output "{name}"'
    if isinstance(value, np.ndarray):
        element = BY_DTYPE.get(value.dtype)
        if element is None or element is STRING or element.stored_as is not None:
            raise InvalidArgument(f"{label} cannot have the element type {value.dtype}")
        if value.flags.c_contiguous and value.flags.writeable:
            return _native.from_buffer(value, element.number)
    elif not hasattr(value, "__dlpack__"):
        raise InvalidArgument(f"{label} is a {type(value).__name__}; give an array or a tensor")
    elif not _is_negated(value):
        with contextlib.suppress(TypeError):
            return _wrap_dlpack(label, value, stream, _native.from_writable_dlpack)
    raise InvalidArgument(f"{label} must be contiguous and writable")


def as_array(name: str, value: Any, expected: ElementType | None) -> NDArray[Any]:
    try:
        if expected is None or hasattr(value, "dtype"):
            return np.asarray(value)
        if expected is STRING:  # NumPy's own strings would drop final zero bytes, and spell out numbers.
            return np.asarray(value, object)
        array = np.asarray(value)
        if array.size > 0 and array.dtype.kind not in "biuf":
            return array
        # Floats may be rounded to a narrower float, and nothing else may change.
        converted = np.asarray(value, expected.dtype)
        return converted if expected.is_float or np.array_equal(converted, array) else array
    except (ValueError, OverflowError) as error:
        raise InvalidArgument(f'input "{name}" is not a tensor of the expected type: {error}') from error


def _from_array(name: str, array: NDArray[Any]) -> _native.Tensor:
    element = BY_DTYPE.get(array.dtype)
    if element is None:
        if array.dtype.kind in "OSTU":
            return _from_strings(name, array)
        if array.dtype.isnative:
            raise InvalidArgument(f'input "{name}" has the element type {array.dtype}, which no model takes')
        return _from_array(name, array.astype(array.dtype.newbyteorder("=")))
    return _native.from_buffer(np.asarray(array, element.stored_as, "C"), element.number)


def _from_strings(name: str, array: NDArray[Any]) -> _native.Tensor:
    try:
        return _native.from_strings(array.shape, array.ravel().tolist())
    except TypeError as kind:
        raise InvalidArgument(f'input "{name}" holds a {kind}; give an array of numbers or of strings') from None


def _capsule_of(producer: Any, stream: int | None) -> object:
    try:
        return producer.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # The producer is older than DLPack 1.0.
        return producer.__dlpack__(stream=stream)


def _type_number(code: int, bits: int, lanes: int) -> int:
    if lanes != 1 or (code, bits) not in BY_DLPACK:
        raise InvalidArgument(f"no model takes DLPack's type {code} with {lanes} x {bits} bits")
    return BY_DLPACK[code, bits].number


def _share(value: Any, stream: int) -> tuple[object, str]:
    """A capsule, and the name of its device. The run follows `stream`, which is made to wait for the tensor."""
    kind, index = value.__dlpack_device__()
    if kind not in (_DLPACK_CPU, _DLPACK_PINNED, _DLPACK_CUDA):
        raise InvalidArgument("it is in neither host nor CUDA memory; copy it to the host")
    if kind == _DLPACK_CUDA:
        return _capsule_of(value, stream or _LEGACY_DEFAULT_STREAM), f"cuda:{index}"
    return _capsule_of(value, None), "cpu"


def _wrap_dlpack(label: str, value: Any, stream: int, wrap: Callable[..., _native.Tensor]) -> _native.Tensor:
    """Raises a TypeError if `wrap` does not take such a tensor."""
    try:
        capsule, device = _share(value, stream)
        return wrap(capsule, _type_number, device)
    except (InvalidArgument, BufferError) as error:
        raise InvalidArgument(f"{label}: {error}") from None


def _is_negated(value: Any) -> bool:
    """PyTorch may keep a tensor's sign apart from its memory, and DLPack does not tell."""
    return hasattr(value, "is_neg") and bool(value.is_neg())


def _from_dlpack(name: str, value: Any, stream: int) -> _native.Tensor:
    if _is_negated(value):
        value = value.resolve_neg()
    try:
        return _wrap_dlpack(f'input "{name}"', value, stream, _native.from_dlpack)
    except TypeError:  # The binding takes contiguous tensors only.
        kind, index = value.__dlpack_device__()
        if kind == _DLPACK_CUDA:
            raise InvalidArgument(f'input "{name}" on cuda:{index} is not contiguous; pass a contiguous copy') from None
        return _from_array(name, np.from_dlpack(value))
