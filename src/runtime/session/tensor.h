#pragma once

#include <optional>
#include <variant>

#include "base/host_tensor.h"
#include "runtime/session/buffer.h"

namespace isorun::runtime {

class Completion;

/// Spare room along one axis: see module::Growth.
struct Room {
  int axis = 0;
  int64_t capacity = 0;
};

/// A row-major tensor in a device's memory. Any session on that Device may use it, and it may outlive them all.
struct DeviceTensor {
  DType type = DType::F32;
  std::vector<int64_t> shape;
  Buffer buffer;
  std::shared_ptr<Device> device;
  /// As in HostTensor.
  bool is_text = false;
  /// Nothing for a dense tensor.
  std::optional<Room> room;
  /// The queued run that writes it, if one does.
  std::shared_ptr<Completion> writer;
  /// Whether the memory is another library's, which no reference keeps alive.
  bool is_foreign = false;
};

using Tensor = std::variant<HostTensor, DeviceTensor>;

struct Input {
  std::string name;
  /// Host bytes that are aligned to 64 are used in place where the device can.
  Tensor tensor;
  /// Whether the run may write it. Otherwise it is only read, and only during the run.
  bool is_donated = false;
};

inline DType type_of(const Tensor& tensor) {
  return std::visit([](const auto& either) { return either.type; }, tensor);
}

inline std::span<const int64_t> shape_of(const Tensor& tensor) {
  return std::visit([](const auto& either) { return std::span<const int64_t>(either.shape); }, tensor);
}

inline bool is_text(const Tensor& tensor) {
  return std::visit([](const auto& either) { return either.is_text; }, tensor);
}

/// Where a tensor's elements lie in its buffer: `count` runs of `bytes`, `pitch` apart.
struct Runs {
  size_t count = 1;
  size_t bytes = 0;
  size_t pitch = 0;

  bool is_dense() const { return count <= 1 || bytes == pitch || bytes == 0; }
  size_t dense_bytes() const { return count * bytes; }
};

Runs runs_of(const DeviceTensor& tensor);

/// Copies the runs that start at `from` end to end.
void gather_runs(const Runs& runs, const std::byte* from, std::span<std::byte> to);

/// A tensor whose memory the host can use in place. The result shares that memory, unless there is spare room between
/// the elements.
HostTensor host_view(const DeviceTensor& tensor);

/// Throws a UserError unless `size` is that of such a tensor.
void require_size(std::string_view name, DType type, std::span<const int64_t> shape, size_t size);

}  // namespace isorun::runtime
