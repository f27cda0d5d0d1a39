#include "runtime/session/overlap.h"

#include <algorithm>
#include <tuple>

namespace isorun::runtime {
namespace {

struct Extent {
  /// The address space: 0 for the host's, else a device or a block of memory.
  uintptr_t space = 0;
  uint64_t begin = 0;
  uint64_t end = 0;

  auto operator<=>(const Extent&) const = default;
};

Extent on_host(const std::byte* start, size_t size) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  return {0, address, address + size};
}

Extent extent_of(const Tensor& tensor) {
  if (const auto* host = std::get_if<HostTensor>(&tensor)) return on_host(host->bytes.data(), host->bytes.size());
  const auto& resident = std::get<DeviceTensor>(tensor);
  const Buffer& buffer = resident.buffer;
  if (buffer.memory == nullptr || buffer.host() != nullptr) return on_host(buffer.host(), buffer.size);
  // Only on CUDA can a caller wrap memory, and so name it by another block.
  if (resident.device->info().target.kind != DeviceKind::Cuda) {
    return {reinterpret_cast<uintptr_t>(buffer.memory.get()), buffer.offset, buffer.offset + buffer.size};
  }
  const uint64_t address = buffer.memory->address() + buffer.offset;
  return {reinterpret_cast<uintptr_t>(resident.device.get()), address, address + buffer.size};
}

struct Use {
  enum class Kind : uint8_t { Read, Donated, Destination };

  Extent extent;
  Kind kind = Kind::Read;
  std::string_view name;
  /// Among the inputs or the destinations.
  size_t place = 0;

  std::string describe() const {
    return format("{} \"{}\"",
                  kind == Kind::Read      ? "input"
                  : kind == Kind::Donated ? "donated input"
                                          : "the buffer for output",
                  name);
  }
};

void refuse_overlap(const Use& written, const Use& other) {
  const Extent& a = written.extent;
  const Extent& b = other.extent;
  if (a.space != b.space || std::max(a.begin, b.begin) >= std::min(a.end, b.end)) return;
  user_error("{} overlaps {}; to update an input in place, donate it and give exactly its memory for one output",
             written.describe(), other.describe());
}

}  // namespace

bool is_same_memory(const Tensor& a, const Tensor& b) {
  const Extent extent = extent_of(a);
  return extent == extent_of(b) && extent.end > extent.begin;
}

std::vector<Update> require_apart(std::span<const Input> inputs, std::span<const Tensor* const> destinations,
                                  const module::Function& function) {
  if (destinations.empty() && std::ranges::none_of(inputs, &Input::is_donated)) return {};
  using enum Use::Kind;
  // Only these are sorted, since a call may read thousands of tensors and seldom writes many.
  std::vector<Use> written;
  written.reserve(2 * destinations.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_donated) written.push_back({extent_of(inputs[i].tensor), Donated, inputs[i].name, i});
  }
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (destinations[i] != nullptr)
      written.push_back({extent_of(*destinations[i]), Destination, function.outputs[i].name, i});
  }
  std::erase_if(written, [](const Use& use) { return use.extent.begin == use.extent.end; });
  std::ranges::sort(written, {}, [](const Use& use) { return std::tie(use.extent, use.kind); });
  std::vector<Update> updates;
  for (size_t i = 1; i < written.size(); ++i) {
    const Use& use = written[i];
    const Use& last = written[i - 1];
    if (last.kind == Donated && use.kind == Destination && last.extent == use.extent) {
      updates.push_back({last.place, use.place});
    } else {
      refuse_overlap(use, last);
    }
  }

  // They are now apart or equal, so their ends are in order too.
  const auto end_of = [](const Use& use) { return std::pair(use.extent.space, use.extent.end); };
  for (const Input& input : inputs) {
    if (input.is_donated) continue;
    const Use read = {extent_of(input.tensor), Read, input.name};
    const auto next = std::ranges::upper_bound(written, std::pair(read.extent.space, read.extent.begin), {}, end_of);
    if (next != written.end()) refuse_overlap(*next, read);
  }
  return updates;
}

}  // namespace isorun::runtime
