#pragma once

#include "binding.h"

namespace isorun {

/// DLPack's table of C functions, through which a library gives its tensors without running any Python.
class Exchange {
 public:
  explicit Exchange(nb::type_object tensor_type);

  /// The sizes and strides are the tensor's own, and so last only until Python runs again.
  nb::dlpack::dltensor layout_of(nb::handle tensor) const;

  /// A capsule that holds the tensor, and its device's name. None unless it is in host memory, or on a CUDA GPU where
  /// the library is working on `stream`, so that a run which follows that stream follows the tensor too.
  nb::object on_stream(nb::handle tensor, uintptr_t stream) const;

 private:
  /// DLPackExchangeAPI.
  struct Table {
    uint32_t major;
    uint32_t minor;
    const void* earlier_table;
    void (*allocate)();
    int (*share)(void* tensor, void** managed);
    void (*adopt)();
    int (*describe)(void* tensor, nb::dlpack::dltensor* layout);
    int (*current_stream)(int32_t device_kind, int32_t device, void** stream);
  };

  nb::type_object type_;
  const Table* table_;
};

void define_exchange(nb::module_& module);

}  // namespace isorun
