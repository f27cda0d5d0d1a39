#include "api/core/tensor.h"

#include <algorithm>

#include "api/core/status.h"
#include "base/text.h"
#include "runtime/drivers/device_name.h"
#include "runtime/session/completion.h"
#include "runtime/session/input_errors.h"

using namespace isorun;
using api::required;
using runtime::DeviceTensor;

namespace {

constexpr size_t kAlignment = 64;

struct TypeNumber {
  isorun_type number;
  DType type;
};

constexpr TypeNumber kTypes[] = {
    {ISORUN_F32, DType::F32},
    {ISORUN_F16, DType::F16},
    {ISORUN_BF16, DType::BF16},
    {ISORUN_F64, DType::F64},
    {ISORUN_BOOL, DType::Bool},
    {ISORUN_I8, DType::I8},
    {ISORUN_I16, DType::I16},
    {ISORUN_I32, DType::I32},
    {ISORUN_I64, DType::I64},
    {ISORUN_U8, DType::U8},
    {ISORUN_U16, DType::U16},
    {ISORUN_U32, DType::U32},
    {ISORUN_U64, DType::U64},
    {ISORUN_I4, DType::I4},
    {ISORUN_U4, DType::U4},
    {ISORUN_I2, DType::I2},
    {ISORUN_U2, DType::U2},
    {ISORUN_F8E4M3FN, DType::F8E4M3FN},
    {ISORUN_F8E4M3FNUZ, DType::F8E4M3FNUZ},
    {ISORUN_F8E5M2, DType::F8E5M2},
    {ISORUN_F8E5M2FNUZ, DType::F8E5M2FNUZ},
    {ISORUN_F8E8M0, DType::F8E8M0},
    {ISORUN_F4E2M1, DType::F4E2M1},
    {ISORUN_F6E2M3, DType::F6E2M3},
    {ISORUN_F6E3M2, DType::F6E3M2},
};
static_assert(std::size(kTypes) == kDTypeCount - 1, "every type but Index needs a public number");

DType numeric_type(isorun_type number) {
  if (number == ISORUN_STRING) user_error("strings cannot be wrapped; use isorun_tensor_from_strings");
  const auto* entry = std::ranges::find(kTypes, number, &TypeNumber::number);
  if (entry == std::end(kTypes)) user_error("there is no element type {}", number);
  return entry->type;
}

std::vector<int64_t> shape_from(const int64_t* shape, size_t rank) {
  const std::span<const int64_t> sizes = required(shape, rank, "shape");
  return {sizes.begin(), sizes.end()};
}

class CallerMemory final : public runtime::Memory {
 public:
  explicit CallerMemory(std::span<const std::byte> bytes)
      : Memory(reinterpret_cast<uintptr_t>(bytes.data()), bytes.size(), nullptr) {}
};

api::Placed wrap_cuda(DType type, std::vector<int64_t> shape, std::span<const std::byte> bytes, const char* device) {
  const runtime::DeviceName name = runtime::parse_device_name(device);
  if (name.kind != DeviceKind::Cuda) user_error("memory on \"{}\" cannot be wrapped; give cpu or cuda:INDEX", device);
  if (!bytes.empty() && reinterpret_cast<uintptr_t>(bytes.data()) % kAlignment != 0) {
    user_error("a tensor in CUDA memory must be aligned to {} bytes; pass a copy of it", kAlignment);
  }
  runtime::Buffer buffer{std::make_shared<CallerMemory>(bytes), 0, bytes.size(), runtime::Buffer::Owner::Caller};
  return {
      .value = DeviceTensor{.type = type, .shape = std::move(shape), .buffer = std::move(buffer), .is_foreign = true},
      .device = "cuda:" + std::to_string(name.index),
      .is_exposed = true,
      .is_wrapped = true};
}

}  // namespace

isorun_type api::public_type(DType type, bool is_text) {
  return is_text ? ISORUN_STRING : std::ranges::find(kTypes, type, &TypeNumber::type)->number;
}

isorun_status isorun_tensor_wrap(isorun_type type, const int64_t* shape, size_t rank, const void* data, size_t size,
                                 const char* device, isorun_tensor** tensor) {
  return api::create(tensor, [&]() -> api::Placed {
    const DType element = numeric_type(type);
    std::vector<int64_t> sizes = shape_from(shape, rank);
    if (tensor_bytes(element, sizes) != size) user_error("{} bytes are not a {}", size, type_text(element, sizes));
    const std::span<const std::byte> bytes = required(static_cast<const std::byte*>(data), size, "data");
    if (std::string_view(required(device, "device")) != "cpu") {
      return wrap_cuda(element, std::move(sizes), bytes, device);
    }
    return {.value = HostTensor{element, std::move(sizes), Bytes(nullptr, bytes)}, .is_wrapped = true};
  });
}

isorun_status isorun_tensor_view(const isorun_tensor* whole, size_t offset, isorun_type type, const int64_t* shape,
                                 size_t rank, isorun_tensor** view) {
  return api::create(view, [&] {
    api::Placed placed = required(whole, "whole")->dense_contents();
    if (placed.device == "cpu" || whole->is_text) user_error("only numbers on a GPU can be viewed");
    auto& tensor = std::get<DeviceTensor>(placed.value);
    tensor.type = numeric_type(type);
    tensor.shape = shape_from(shape, rank);
    const std::optional<size_t> size = tensor_bytes(tensor.type, tensor.shape);
    if (offset % kAlignment != 0) user_error("the offset of a view must be a multiple of {}", kAlignment);
    if (!size || offset > tensor.buffer.size || *size > tensor.buffer.size - offset) {
      user_error("a {} at byte {} does not fit in {} bytes", type_text(tensor.type, tensor.shape), offset,
                 tensor.buffer.size);
    }
    tensor.buffer = {tensor.buffer.memory, tensor.buffer.offset + offset, *size, runtime::Buffer::Owner::Caller};
    return placed;
  });
}

isorun_status isorun_tensor_from_strings(const int64_t* shape, size_t rank, const char* const* strings,
                                         const size_t* sizes, size_t count, isorun_tensor** tensor) {
  return api::create(tensor, [&]() -> api::Placed {
    required(strings, count, "strings");
    required(sizes, count, "sizes");
    std::vector<std::string_view> texts;
    for (size_t i = 0; i < count; ++i) texts.emplace_back(required(strings[i], sizes[i], "strings").data(), sizes[i]);
    return {make_text(shape_from(shape, rank), texts)};
  });
}

isorun_status isorun_tensor_to_host(const isorun_tensor* tensor, isorun_tensor** host) {
  return api::create(host, [&] { return api::Placed{required(tensor, "tensor")->contents().to_host()}; });
}

isorun_status isorun_tensor_wait(const isorun_tensor* tensor, void* stream) {
  return api::attempt([&] {
    const api::Placed placed = required(tensor, "tensor")->contents();
    const auto* resident = std::get_if<DeviceTensor>(&placed.value);
    if (resident == nullptr || resident->writer == nullptr) return;
    if (stream == nullptr) return resident->writer->wait();
    api::CudaSharing::hold_back(stream, resident->writer->fence());
  });
}

void isorun_tensor_free(isorun_tensor* tensor) { delete tensor; }

isorun_type isorun_tensor_type(const isorun_tensor* tensor) { return api::public_type(tensor->type, tensor->is_text); }

size_t isorun_tensor_rank(const isorun_tensor* tensor) { return tensor->shape.size() - (tensor->is_text ? 1 : 0); }

const int64_t* isorun_tensor_shape(const isorun_tensor* tensor) { return tensor->shape.data(); }

const char* isorun_tensor_device(const isorun_tensor* tensor) { return tensor->device.c_str(); }

void* isorun_tensor_data(const isorun_tensor* tensor) {
  void* data = nullptr;
  api::attempt([&] { data = tensor->expose(); });
  return data;
}

size_t isorun_tensor_byte_size(const isorun_tensor* tensor) {
  return tensor->is_text ? 0 : tensor_bytes(tensor->type, tensor->shape).value_or(0);
}

isorun_status isorun_tensor_string(const isorun_tensor* tensor, size_t index, const char** text, size_t* size) {
  return api::attempt([&] {
    required(text, "text");
    required(size, "size");
    const std::string_view found = required(tensor, "tensor")->string(index);
    *text = found.data();
    *size = found.size();
  });
}
