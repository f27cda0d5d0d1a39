"""onnxruntime's OrtValue: a value that knows which device it is on."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from isorun import _native
from isorun._copies import Elements, copy_into, device_of, on_device, on_host
from isorun._errors import InvalidArgument
from isorun._tensor import Tensor, to_native
from isorun._types import BY_DTYPE, BY_ONNX_NUMBER, STRING, ElementType

_KINDS = {"gpu": "cuda", "rocm": "hip", "dml": "vulkan", "webgpu": "vulkan"}


def device_named(device_type: str, device_id: int) -> str:
    """The device as `Tensor.device` names it."""
    kind = _KINDS.get(device_type.lower(), device_type.lower())
    return "cpu" if kind in ("cpu", "vm") else f"{kind}:{device_id}"


def _element(given: Any) -> ElementType:
    """For a NumPy type, or a number of onnx.TensorProto. Its memory is laid out as in onnxruntime."""
    element = BY_ONNX_NUMBER.get(given) if isinstance(given, int) else BY_DTYPE.get(np.dtype(given))
    if element is None or element.dlpack_code is None:
        raise InvalidArgument(f"the element type is {given!r}; give a numeric type of 8 bits or more")
    return element


def _sizes(shape: Sequence[int]) -> list[int]:
    if any(size < 0 for size in shape):
        raise InvalidArgument(f"the shape {list(shape)} has a negative size")
    return [int(size) for size in shape]


class OrtValue:
    """A tensor on the host or on a device, or a sequence, map or empty optional on the host."""

    __slots__ = ("_contents",)

    def __init__(self, contents: Any) -> None:
        is_on_host = isinstance(contents, Tensor) and contents.device == "cpu"
        self._contents = contents.numpy() if is_on_host else contents

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0) -> Self:
        """On the host it shares the memory of a contiguous array. On a device it is a copy."""
        array = np.asarray(numpy_obj, order="C")
        if array.dtype not in BY_DTYPE and array.dtype.kind not in "OSTU":
            raise InvalidArgument(f"the array has the element type {array.dtype}, which no model takes")
        return cls(on_device(array, device_named(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> Self:
        """Reads the array's bytes as another type of the same width, such as bfloat16."""
        dtype = _element(onnx_element_type).dtype
        if dtype.itemsize != data.itemsize:
            raise InvalidArgument(f"an array of {data.dtype} cannot hold {dtype}, which has another width")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        """A new tensor of zeros."""
        return cls.ortvalue_from_numpy(np.zeros(_sizes(shape), _element(element_type).dtype), device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any) -> Self:
        return cls(Tensor(to_native("data", data, None)))

    @classmethod
    def _at_address(cls, device: str, element_type: Any, shape: Sequence[int], address: int) -> Self:
        element, sizes = _element(element_type), _sizes(shape)
        size = math.prod(sizes) * element.dtype.itemsize
        if not 0 <= address < 2**64 or (size and not address):
            raise InvalidArgument(f"{address} is not the address of a buffer")
        return cls(Tensor(_native.from_address(address, size, element.number, sizes, device)))

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray | Tensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list) and all(isinstance(item, np.ndarray) for item in self._contents)

    def is_sparse_tensor(self) -> bool:
        return False

    def shape(self) -> list[int]:
        return list(self._elements.shape)

    def data_type(self) -> str:
        return f"tensor({self._type.onnx_name})"

    def element_type(self) -> int:
        """The type's number in onnx.TensorProto."""
        return next(number for number, element in BY_ONNX_NUMBER.items() if element is self._type)

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._elements.dtype.itemsize

    def device_name(self) -> str:
        return device_of(self._contents).partition(":")[0]

    def data_ptr(self) -> int:
        """The address of the elements, on cpu and cuda."""
        if self.device_name() not in ("cpu", "cuda") or self._type is STRING:
            raise InvalidArgument(f"a {self.data_type()} on {self.device_name()} has no address; use numpy()")
        elements = self._elements
        return elements._native.address if isinstance(elements, Tensor) else elements.ctypes.data

    def numpy(self) -> NDArray[Any]:
        """The elements: a view of them if they are in host memory, else a copy."""
        return on_host(self._elements)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Copies elements of the same type and shape into this value's memory."""
        copy_into(self._elements, data._elements if isinstance(data, OrtValue) else np.asarray(data))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device_name() != "cpu":
            raise ValueError(f"a tensor on {self.device_name()} cannot be read without a copy")
        return np.asarray(self.numpy(), dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._shared().__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        return self._shared().__dlpack__(**options)

    def _shared(self) -> Tensor:
        return Tensor(to_native("value", self._elements, None))

    @property
    def _elements(self) -> Elements:
        if not isinstance(self._contents, np.ndarray | Tensor):
            raise InvalidArgument(f"the OrtValue holds a {type(self._contents).__name__}, and not a tensor")
        return self._contents

    @property
    def _type(self) -> ElementType:
        return BY_DTYPE.get(self._elements.dtype, STRING)
