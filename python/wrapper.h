#pragma once

#include <map>
#include <span>

#include "exchange.h"

namespace isorun {

/// isorun's element types, by DLPack's code and bits.
using DlpackTypes = std::map<std::pair<uint8_t, uint8_t>, isorun_type>;

/// Wraps the memory of one argument in call after call. A parameter or a buffer that is filled again stays where it
/// is, and then keeps its handle. It needs the GIL, and holds no reference to the memory's owner.
class Wrapper {
 public:
  /// Another thread may bring other memory while a run has let go of the GIL, so each run shares the handle.
  using Handle = std::shared_ptr<const Tensor>;

  /// As CUDA memory must be, and any that a run updates in place.
  static bool is_aligned(const Layout& layout) { return reinterpret_cast<uintptr_t>(layout.data) % 64 == 0; }

  /// For dense elements in host memory.
  Handle wrap(isorun_type type, const Py_buffer& view);
  /// `order` has the dimensions from the outermost, or is empty for the plain order. Gives null if the tensor has gaps,
  /// or if no session could read it where it lies.
  Handle wrap(const Layout& layout, std::span<const int32_t> order, const DlpackTypes& types);

 private:
  /// Notes that the next tensor has this size.
  void set_size(size_t axis, int64_t size);
  void set_rank(size_t rank);
  Handle handle_for(const void* data, size_t size, nb::dlpack::device device);

  Handle latest_;
  // What `latest_` wraps, unless that is null.
  const void* data_ = nullptr;
  nb::dlpack::device device_;
  isorun_type type_ = 0;
  std::vector<int64_t> shape_;
  /// DLPack's name for `type_`, or zeros.
  nb::dlpack::dtype dlpack_type_;
};

}  // namespace isorun
