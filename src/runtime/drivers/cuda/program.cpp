#include "runtime/drivers/cuda/program.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "runtime/drivers/cuda/queue.h"

namespace isorun::runtime::cuda {

Program::Program(std::shared_ptr<const Context> context, const module::Code& code)
    : streams::Program(*context, code),
      context_(std::move(context)),
      multiprocessors_(context_->attribute(DeviceAttribute::Multiprocessors)),
      most_shared_bytes_(context_->attribute(DeviceAttribute::SharedBytesPerBlock)) {}

std::unique_ptr<Queue> Program::create_queue() { return make_queue(context_, *this); }

/// The driver compiles libraries side by side, and modules only one at a time.
streams::LoadedImage Program::load_as_library(const Bytes& text) const {
  const Api& api = context_->api();
  Library library = nullptr;
  if (api.library_load(&library, text.data(), nullptr, nullptr, 0, nullptr, nullptr, 0) != streams::kSuccess)
    return nullptr;
  const std::shared_ptr<OpaqueLibrary> owner = context_->own(library, api.library_unload);
  Module module = nullptr;
  if (api.library_module(&module, library) != streams::kSuccess) return nullptr;
  return {owner, module};
}

streams::LoadedImage Program::load_module(const Bytes& text) const {
  const Api& api = context_->api();
  if (text.empty() || text.span().back() != std::byte{0}) {
    device_error("the module's PTX is damaged; compile the model again");
  }
  if (streams::LoadedImage image = load_as_library(text)) return image;

  // A library may be compiled again for a later context, so it cannot be lent a log. This way says what is wrong.
  std::array<char, 2048> log{};
  std::array options = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  Module module = nullptr;
  const Result result = api.module_load(&module, text.data(), options.size(), options.data(), values.data());
  api.check(result, format("load the kernels{}{}", log[0] != 0 ? "; the driver says: " : "", log.data()));
  return context_->own(module, api.module_unload);
}

void Program::configure(Function function, const module::KernelInfo& kernel) const {
  const Api& api = context_->api();
  api.check(api.function_set_attribute(function, FunctionAttribute::MaxDynamicSharedBytes,
                                       static_cast<int>(std::max<int64_t>(kernel.shared_bytes, most_shared_bytes_))),
            format("give kernel {} its {} bytes of shared memory", kernel.name, kernel.shared_bytes));
  // A multiprocessor must drain before it divides its memory anew, which would stop launches from overlapping.
  if (!kernel.starts_early) return;
  api.check(api.function_set_attribute(function, FunctionAttribute::PreferredSharedCarveout, 100),
            "configure shared memory");
}

streams::EncodedTensorMap Program::encode(const TensorMap& map, streams::Address buffer,
                                          std::span<const uint64_t> scalars) const {
  constexpr int kSwizzle128 = 3;
  constexpr int kPromote128 = 2;
  const Api& api = context_->api();
  const TensorMap::Tensor tensor = map.tensor_of(scalars);
  std::array<uint64_t, kMostTensorMapRank> sizes{}, strides{};
  std::array<uint32_t, kMostTensorMapRank> box{}, steps{};
  std::array<int, kMostTensorMapRank> lower{}, upper{};
  uint64_t span = map.element_bytes;
  for (int d = 0; d < map.rank(); ++d) {
    sizes[d] = tensor.sizes[d];
    strides[d] = tensor.strides[d] * map.element_bytes;
    steps[d] = 1;
    span += (sizes[d] - 1) * strides[d];
  }
  std::ranges::copy(map.box, box.begin());
  for (size_t d = 0; d < map.windows.size(); ++d) {
    lower[d] = map.windows[d].lower;
    upper[d] = map.windows[d].upper;
    steps[d + 1] = map.windows[d].step;
  }

  streams::EncodedTensorMap encoded{};
  // Unsigned integers of 8 and 16 bits are types 0 and 1.
  const int type = map.element_bytes - 1;
  const streams::Address start = buffer + tensor.offset * map.element_bytes;
  api.check(map.windows.empty()
                ? api.encode_tiled(&encoded, type, map.rank(), start, sizes.data(), &strides[1], box.data(),
                                   steps.data(), 0, kSwizzle128, kPromote128, 0)
                : api.encode_im2col(&encoded, type, map.rank(), start, sizes.data(), &strides[1], lower.data(),
                                    upper.data(), box[0], box[1], steps.data(), 0, kSwizzle128, kPromote128, 0),
            "describe a tensor to the GPU");
  // Drivers up to CUDA 13.1 set a bit that is wrong for small tensors. CUTLASS clears it too.
  if (api.version <= 13010 && span < (128 << 10)) encoded.words[1] &= ~(uint64_t{1} << 21);
  return encoded;
}

/// Groups that start early go wherever there is room, so the multiprocessors that the previous launch left idle would
/// take more than their share, and the launch twice as long. Claiming spare shared memory caps that share. It is only
/// worth it for kernels that work on tiles: the others are too short.
int64_t Program::dynamic_shared_bytes(const module::KernelInfo& kernel, int64_t groups) const {
  constexpr int64_t kSmallestTiles = 4 << 10;
  constexpr int64_t kReservedForEachGroup = 1 << 10;
  if (!kernel.starts_early || kernel.shared_bytes < kSmallestTiles) return kernel.shared_bytes;
  const int64_t share = (groups + multiprocessors_ - 1) / multiprocessors_;
  return std::max(kernel.shared_bytes, (most_shared_bytes_ + kReservedForEachGroup) / (share + 1));
}

}  // namespace isorun::runtime::cuda
