#include "tensors.h"

namespace isorun::ort {

std::optional<isorun_type> element_type(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return ISORUN_BOOL;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return ISORUN_I8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16: return ISORUN_I16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return ISORUN_I32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return ISORUN_I64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return ISORUN_U8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16: return ISORUN_U16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32: return ISORUN_U32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64: return ISORUN_U64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return ISORUN_F16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return ISORUN_BF16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return ISORUN_F32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return ISORUN_F64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING: return ISORUN_STRING;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN: return ISORUN_F8E4M3FN;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ: return ISORUN_F8E4M3FNUZ;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2: return ISORUN_F8E5M2;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ: return ISORUN_F8E5M2FNUZ;
    default: return std::nullopt;
  }
}

bool is_host(const OrtMemoryDevice* place) {
  const OrtEpApi& api = Ort::GetEpApi();
  return api.MemoryDevice_GetDeviceType(place) == OrtMemoryInfoDeviceType_CPU ||
         api.MemoryDevice_GetMemoryType(place) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

Elements::Elements(const OrtValue* tensor) : value(tensor), place(Ort::GetEpApi().Value_GetMemoryDevice(tensor)) {
  const OrtApi& api = Ort::GetApi();
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  Ort::ThrowOnError(api.GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank));
  shape.assign(sizes, sizes + rank);
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return;
  const Ort::ConstValue held(value);
  address = reinterpret_cast<uintptr_t>(held.GetTensorRawData());
  size = held.GetTensorSizeInBytes();
}

Elements Elements::as_bytes() const {
  Elements bytes = *this;
  bytes.type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8;
  bytes.shape = {static_cast<int64_t>(size)};
  return bytes;
}

std::vector<std::string> strings_of(const OrtValue* value) {
  const Ort::ConstValue held(value);
  std::vector<std::string> strings(held.GetTensorTypeAndShapeInfo().GetElementCount());
  for (size_t i = 0; i < strings.size(); ++i) strings[i] = held.GetStringTensorElement(i);
  return strings;
}

Tensor wrap_host(const Elements& elements) {
  if (elements.size != 0 && !is_host(elements.place))
    refuse("a tensor is in the memory of another device than isorun's");
  if (elements.type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    return Tensor::wrap(element_type(elements.type).value(), elements.shape,
                        reinterpret_cast<const void*>(elements.address), elements.size);
  }
  const std::vector<std::string> strings = strings_of(elements.value);
  return Tensor::from_strings(elements.shape, {strings.begin(), strings.end()});
}

}  // namespace isorun::ort
