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

  std::string describe() const {
    return format("{} \"{}\"",
                  kind == Kind::Read      ? "input"
                  : kind == Kind::Donated ? "donated input"
                                          : "the buffer for output",
                  name);
  }
};

}  // namespace

bool is_same_memory(const Tensor& a, const Tensor& b) {
  const Extent extent = extent_of(a);
  return extent == extent_of(b) && extent.end > extent.begin;
}

void require_apart(std::span<const Input> inputs, std::span<const Tensor* const> destinations,
                   const module::Function& function) {
  if (destinations.empty() && std::ranges::none_of(inputs, &Input::is_donated)) return;
  using enum Use::Kind;
  std::vector<Use> uses;
  for (const Input& input : inputs)
    uses.push_back({extent_of(input.tensor), input.is_donated ? Donated : Read, input.name});
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (destinations[i] != nullptr)
      uses.push_back({extent_of(*destinations[i]), Destination, function.outputs[i].name});
  }
  std::erase_if(uses, [](const Use& use) { return use.extent.begin == use.extent.end; });
  std::ranges::sort(uses, {}, [](const Use& use) { return std::tie(use.extent, use.kind); });

  // Of the uses so far in this address space, those that end last: among all, and among the written.
  const Use* any = nullptr;
  const Use* written = nullptr;
  for (const Use& use : uses) {
    if (any != nullptr && any->extent.space != use.extent.space) any = written = nullptr;
    const Use* other = use.kind == Read ? written : any;
    if (other != nullptr && use.extent.begin < other->extent.end &&
        !(other->kind == Donated && use.kind == Destination && other->extent == use.extent)) {
      user_error("{} overlaps {}; to update an input in place, donate it and give exactly its memory for one output",
                 use.describe(), other->describe());
    }
    if (any == nullptr || use.extent.end >= any->extent.end) any = &use;
    if (use.kind != Read) written = &use;
  }
}

}  // namespace isorun::runtime
