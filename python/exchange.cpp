#include "exchange.h"

namespace isorun {
namespace {

constexpr const char* kCapsuleName = "dltensor_versioned";
/// CU_STREAM_LEGACY, which libraries call 0.
constexpr uintptr_t kLegacyStream = 1;

/// DLManagedTensorVersioned.
struct ManagedTensor {
  uint32_t major;
  uint32_t minor;
  void* context;
  void (*release)(ManagedTensor*);
  uint64_t flags;
  nb::dlpack::dltensor layout;
};

/// Whoever takes the tensor renames the capsule.
void release_unless_taken(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
  auto* managed = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  if (managed->release != nullptr) managed->release(managed);
}

}  // namespace

Exchange::Exchange(nb::type_object tensor_type) : type_(std::move(tensor_type)) {
  const nb::object capsule = type_.attr("__dlpack_c_exchange_api__");
  table_ = static_cast<const Table*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (table_ == nullptr) throw nb::python_error();
  if (table_->major != 1) throw Error(ISORUN_INVALID, "this library has a later DLPack than isorun reads");
}

nb::dlpack::dltensor Exchange::layout_of(nb::handle tensor) const {
  if (!PyObject_TypeCheck(tensor.ptr(), reinterpret_cast<PyTypeObject*>(type_.ptr()))) {
    throw nb::type_error("an argument of the graph is not a tensor");
  }
  nb::dlpack::dltensor layout;
  if (table_->describe(tensor.ptr(), &layout) != 0) throw nb::python_error();
  layout.data = static_cast<char*>(layout.data) + layout.byte_offset;
  return layout;
}

nb::object Exchange::on_stream(nb::handle tensor, uintptr_t stream) const {
  void* managed = nullptr;
  if (table_->share(tensor.ptr(), &managed) != 0) throw nb::python_error();
  const nb::object capsule = nb::steal(PyCapsule_New(managed, kCapsuleName, release_unless_taken));
  if (!capsule.is_valid()) throw nb::python_error();
  const nb::dlpack::device device = static_cast<ManagedTensor*>(managed)->layout.device;
  if (device.device_type == nb::device::cpu::value) return nb::make_tuple(capsule, "cpu");
  if (device.device_type != nb::device::cuda::value) return nb::none();
  void* current = nullptr;
  if (table_->current_stream(device.device_type, device.device_id, &current) != 0) throw nb::python_error();
  if (std::max(reinterpret_cast<uintptr_t>(current), kLegacyStream) != std::max(stream, kLegacyStream))
    return nb::none();
  return nb::make_tuple(capsule, "cuda:" + std::to_string(device.device_id));
}

void define_exchange(nb::module_& module) {
  nb::class_<Exchange>(module, "Exchange").def(nb::init<nb::type_object>()).def("on_stream", &Exchange::on_stream);
}

}  // namespace isorun
