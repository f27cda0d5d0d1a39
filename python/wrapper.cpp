#include "wrapper.h"

namespace isorun {
namespace {

constexpr int32_t kHost = nb::device::cpu::value;
constexpr int32_t kCuda = nb::device::cuda::value;

}  // namespace

Wrapper::Handle Wrapper::wrap(isorun_type type, const Py_buffer& view) {
  if (type != type_) {
    latest_ = nullptr;
    type_ = type;
    dlpack_type_ = {};
  }
  set_rank(view.ndim);
  for (int axis = 0; axis < view.ndim; ++axis) set_size(axis, view.shape[axis]);
  return handle_for(view.buf, view.len, {kHost, 0});
}

Wrapper::Handle Wrapper::wrap(const Layout& layout, std::span<const int32_t> order, const DlpackTypes& types) {
  if (layout.device.device_type != kHost && (layout.device.device_type != kCuda || !is_aligned(layout))) return nullptr;
  if (layout.dtype.lanes != 1 || (!order.empty() && std::ssize(order) != layout.ndim)) return nullptr;
  if (layout.dtype != dlpack_type_) {
    const auto type = types.find({layout.dtype.code, layout.dtype.bits});
    if (type == types.end()) return nullptr;
    latest_ = nullptr;
    type_ = type->second;
    dlpack_type_ = layout.dtype;
  }
  set_rank(layout.ndim);
  int64_t count = 1;
  for (int32_t stored = layout.ndim - 1; stored >= 0; --stored) {
    const int32_t axis = order.empty() ? stored : order[stored];
    if (layout.shape[axis] > 1 && layout.strides[axis] != count) return nullptr;
    set_size(stored, layout.shape[axis]);
    count *= layout.shape[axis];
  }
  if (layout.data == nullptr && count != 0) return nullptr;
  return handle_for(layout.data, count * layout.dtype.bits / 8, layout.device);
}

void Wrapper::set_size(size_t axis, int64_t size) {
  if (std::exchange(shape_[axis], size) != size) latest_ = nullptr;
}

void Wrapper::set_rank(size_t rank) {
  if (shape_.size() == rank) return;
  latest_ = nullptr;
  shape_.resize(rank);
}

Wrapper::Handle Wrapper::handle_for(const void* data, size_t size, nb::dlpack::device device) {
  if (latest_ && data == data_ && device.device_type == device_.device_type && device.device_id == device_.device_id) {
    return latest_;
  }
  const std::string memory = device.device_type == kHost ? "cpu" : "cuda:" + std::to_string(device.device_id);
  latest_ = std::make_shared<const Tensor>(Tensor::wrap(type_, shape_, data, size, memory.c_str()));
  data_ = data;
  device_ = device;
  return latest_;
}

}  // namespace isorun
