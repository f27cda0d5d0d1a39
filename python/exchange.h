#pragma once

#include <optional>

#include "binding.h"

namespace isorun {

using Layout = nb::dlpack::dltensor;

/// DLPack's table of C functions, through which a library gives its tensors without running any Python.
class Exchange {
 public:
  /// Nothing if the type has no usable table of its own. A subclass may keep its elements elsewhere.
  static std::optional<Exchange> of(nb::handle tensor_type);
  /// Throws instead.
  static Exchange required_of(nb::handle tensor_type);

  /// The sizes and strides are the tensor's own, and so last only until Python runs again.
  Layout layout_of(nb::handle tensor) const;
  bool is_writable(nb::handle tensor) const;
  /// The driver's handle for the CUDA stream that the library is working on. It is never 0.
  uintptr_t current_stream(int32_t gpu) const;
  /// Whether a run that follows `stream` also follows the library's work on `device`.
  bool is_ordered_before(nb::dlpack::device device, uintptr_t stream) const;

 private:
  /// DLPackExchangeAPI.
  struct Table {
    uint32_t major;
    uint32_t minor;
    const void* earlier_table;
    void (*allocate)();
    int (*share)(void* tensor, void** managed);
    void (*adopt)();
    int (*describe)(void* tensor, Layout* layout);
    int (*current_stream)(int32_t device_kind, int32_t device, void** stream);
  };

  Exchange(nb::handle type, const Table* table) : type_(nb::borrow(type)), table_(table) {}

  nb::object type_;
  const Table* table_;
};

}  // namespace isorun
