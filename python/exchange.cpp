#include "exchange.h"

namespace isorun {
namespace {

constexpr const char* kAttribute = "__dlpack_c_exchange_api__";
constexpr const char* kCapsuleName = "dlpack_exchange_api";
/// CU_STREAM_LEGACY, which libraries call 0.
constexpr uintptr_t kLegacyStream = 1;
/// DLPACK_FLAG_BITMASK_READ_ONLY.
constexpr uint64_t kReadOnly = 1;

/// DLManagedTensorVersioned.
struct ManagedTensor {
  uint32_t major;
  uint32_t minor;
  void* context;
  void (*release)(ManagedTensor*);
  uint64_t flags;
  Layout layout;
};

}  // namespace

std::optional<Exchange> Exchange::of(nb::handle tensor_type) {
  const nb::object capsule = tensor_type.attr("__dict__").attr("get")(kAttribute);
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return std::nullopt;
  const auto* table = static_cast<const Table*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  if (table->major != 1 || table->describe == nullptr) return std::nullopt;
  return Exchange(tensor_type, table);
}

Exchange Exchange::required_of(nb::handle tensor_type) {
  std::optional<Exchange> exchange = of(tensor_type);
  if (!exchange) throw Error(ISORUN_INVALID, "this library does not have the C functions of DLPack 1");
  return std::move(*exchange);
}

Layout Exchange::layout_of(nb::handle tensor) const {
  if (!PyObject_TypeCheck(tensor.ptr(), reinterpret_cast<PyTypeObject*>(type_.ptr()))) {
    throw nb::type_error("an argument of the graph is not a tensor");
  }
  Layout layout;
  if (table_->describe(tensor.ptr(), &layout) != 0) throw nb::python_error();
  layout.data = static_cast<char*>(layout.data) + layout.byte_offset;
  return layout;
}

bool Exchange::is_writable(nb::handle tensor) const {
  void* shared = nullptr;
  if (table_->share(tensor.ptr(), &shared) != 0) throw nb::python_error();
  auto* managed = static_cast<ManagedTensor*>(shared);
  const uint64_t flags = managed->flags;
  if (managed->release != nullptr) managed->release(managed);
  return (flags & kReadOnly) == 0;
}

uintptr_t Exchange::current_stream(int32_t gpu) const {
  void* current = nullptr;
  if (table_->current_stream(nb::device::cuda::value, gpu, &current) != 0) throw nb::python_error();
  return std::max(reinterpret_cast<uintptr_t>(current), kLegacyStream);
}

bool Exchange::is_ordered_before(nb::dlpack::device device, uintptr_t stream) const {
  if (device.device_type == nb::device::cpu::value) return true;
  return current_stream(device.device_id) == std::max(stream, kLegacyStream);
}

}  // namespace isorun
