"""Element types, as the C API, NumPy, ONNX and DLPack name them."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

_INT, _UINT, _FLOAT, _BFLOAT, _BOOL = 0, 1, 2, 4, 6


@dataclass(frozen=True, slots=True)
class ElementType:
    number: int
    dtype: np.dtype[Any]
    onnx_name: str
    # DLPack's type code. It has none for strings, and packs the types below 8 bits where isorun does not.
    dlpack_code: int | None = None
    # Set where NumPy's bytes are not isorun's: the type whose bytes are.
    stored_as: np.dtype[Any] | None = None

    @property
    def is_float(self) -> bool:
        # NumPy gives the types of ml_dtypes no kind that tells.
        return "float" in self.dtype.name


STRING = ElementType(14, np.dtype(object), "string")

_NUMERIC = [
    ElementType(1, np.dtype(np.bool_), "bool", _BOOL),
    ElementType(2, np.dtype(np.int8), "int8", _INT),
    ElementType(3, np.dtype(np.int16), "int16", _INT),
    ElementType(4, np.dtype(np.int32), "int32", _INT),
    ElementType(5, np.dtype(np.int64), "int64", _INT),
    ElementType(6, np.dtype(np.uint8), "uint8", _UINT),
    ElementType(7, np.dtype(np.uint16), "uint16", _UINT),
    ElementType(8, np.dtype(np.uint32), "uint32", _UINT),
    ElementType(9, np.dtype(np.uint64), "uint64", _UINT),
    ElementType(10, np.dtype(np.float16), "float16", _FLOAT),
    ElementType(11, np.dtype(ml_dtypes.bfloat16), "bfloat16", _BFLOAT),
    ElementType(12, np.dtype(np.float32), "float", _FLOAT),
    ElementType(13, np.dtype(np.float64), "double", _FLOAT),
    ElementType(15, np.dtype(ml_dtypes.int4), "int4", stored_as=np.dtype(np.int8)),
    ElementType(16, np.dtype(ml_dtypes.uint4), "uint4", stored_as=np.dtype(np.uint8)),
    ElementType(17, np.dtype(ml_dtypes.int2), "int2", stored_as=np.dtype(np.int8)),
    ElementType(18, np.dtype(ml_dtypes.uint2), "uint2", stored_as=np.dtype(np.uint8)),
    ElementType(19, np.dtype(ml_dtypes.float8_e4m3fn), "float8e4m3fn", 10),
    ElementType(20, np.dtype(ml_dtypes.float8_e4m3fnuz), "float8e4m3fnuz", 11),
    ElementType(21, np.dtype(ml_dtypes.float8_e5m2), "float8e5m2", 12),
    ElementType(22, np.dtype(ml_dtypes.float8_e5m2fnuz), "float8e5m2fnuz", 13),
    ElementType(23, np.dtype(ml_dtypes.float8_e8m0fnu), "float8e8m0", 14),
    ElementType(24, np.dtype(ml_dtypes.float4_e2m1fn), "float4e2m1"),
    ElementType(25, np.dtype(ml_dtypes.float6_e2m3fn), "float6e2m3"),
    ElementType(26, np.dtype(ml_dtypes.float6_e3m2fn), "float6e3m2"),
]

BY_NUMBER = {element.number: element for element in [*_NUMERIC, STRING]}
BY_DTYPE = {element.dtype: element for element in _NUMERIC}
# The names of onnx.TensorProto's types, in the order of their numbers from 1.
_ONNX_ORDER = (
    "float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 complex64 complex128 bfloat16 "
    "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2 "
    "float6e2m3 float6e3m2"
)
BY_ONNX_NUMBER = {_ONNX_ORDER.split().index(element.onnx_name) + 1: element for element in BY_NUMBER.values()}
BY_DLPACK = {(element.dlpack_code, 8 * element.dtype.itemsize): element for element in _NUMERIC}
DLPACK_NUMBERS = {(code, bits): element.number for (code, bits), element in BY_DLPACK.items() if code is not None}
