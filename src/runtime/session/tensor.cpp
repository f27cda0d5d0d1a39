#include "runtime/session/tensor.h"

#include <cstring>

namespace isorun::runtime {

Runs runs_of(const DeviceTensor& tensor) {
  const auto bytes = tensor_bytes(tensor.type, tensor.shape).value();
  if (!tensor.room || bytes == 0) return {1, bytes, bytes};
  const auto [axis, capacity] = *tensor.room;
  const size_t row = tensor_bytes(tensor.type, std::span(tensor.shape).subspan(axis + 1)).value();
  const size_t run = row * static_cast<size_t>(tensor.shape[axis]);
  return {bytes / run, run, row * static_cast<size_t>(capacity)};
}

void gather_runs(const Runs& runs, const std::byte* from, std::span<std::byte> to) {
  for (size_t i = 0; i < runs.count; ++i) std::memcpy(to.data() + i * runs.bytes, from + i * runs.pitch, runs.bytes);
}

HostTensor host_view(const DeviceTensor& tensor) {
  const Runs runs = runs_of(tensor);
  if (runs.is_dense()) {
    return {tensor.type, tensor.shape, Bytes(tensor.buffer.memory, {tensor.buffer.host(), runs.dense_bytes()}),
            tensor.is_text};
  }
  const FreshBytes fresh(runs.dense_bytes());
  gather_runs(runs, tensor.buffer.host(), fresh.writable);
  return {tensor.type, tensor.shape, fresh.bytes};
}

void require_size(std::string_view name, DType type, std::span<const int64_t> shape, size_t size) {
  if (tensor_bytes(type, shape) != size) {
    user_error("tensor \"{}\" is {}, which its {} bytes do not match", name, type_text(type, shape), size);
  }
}

}  // namespace isorun::runtime
