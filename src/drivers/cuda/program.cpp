#include "drivers/cuda/program.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/parallel.h"
#include "runtime/host_limits.h"

namespace isorun::runtime::cuda {

Launch::Launch(Function function, const module::KernelInfo& kernel, int64_t shared_bytes,
               std::span<const uint64_t> words) {
  if (words[0] > INT32_MAX) device_error("kernel {} needs {} groups, more than CUDA allows", kernel.name, words[0]);
  for (const uint64_t& word : words.subspan(1)) pointers_.push_back(const_cast<uint64_t*>(&word));
  parameters_ = {.function = function,
                 .grid = {static_cast<unsigned>(words[0]), 1, 1},
                 .block = {static_cast<unsigned>(kernel.threads), 1, 1},
                 .shared_bytes = static_cast<unsigned>(shared_bytes),
                 .arguments = pointers_.data()};
}

Program::Program(const Context& context, const module::Code& code)
    : context_(context),
      code_(code),
      multiprocessors_(context.attribute(DeviceAttribute::Multiprocessors)),
      most_shared_bytes_(context.attribute(DeviceAttribute::SharedBytesPerBlock)),
      modules_(code.images.size()),
      functions_(code.kernels.size()) {}

void Program::load(const Batch& batch) {
  std::vector<int32_t> missing;
  for (const Dispatch& dispatch : batch.dispatches) {
    const int32_t image = code_.kernels[dispatch.kernel].image;
    if (!modules_.at(image) && std::ranges::count(missing, image) == 0) missing.push_back(image);
  }
  if (!missing.empty()) parallel_for(missing.size(), available_cpus(), [&](size_t i) { load_image(missing[i]); });
}

void Program::load_image(size_t image) {
  const Api& api = context_.api();
  const Context::Scope scope(context_);
  const Bytes& text = code_.images[image];
  if (text.empty() || text.span().back() != std::byte{0}) {
    device_error("the module's PTX is damaged; compile the model again");
  }

  std::array<char, 2048> log{};
  std::array options = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  Module module = nullptr;
  const Result result = api.module_load(&module, text.data(), options.size(), options.data(), values.data());
  api.check(result, format("load the kernels{}{}", log[0] != 0 ? "; the driver says: " : "", log.data()));
  Context::Owned<Module> loaded = context_.own(module, api.module_unload);

  for (size_t i = 0; i < functions_.size(); ++i) {
    const module::KernelInfo& kernel = code_.kernels[i];
    if (kernel.image != image) continue;
    api.check(api.module_function(&functions_[i], module, kernel.name.c_str()), format("find kernel {}", kernel.name));
    api.check(api.function_set_attribute(functions_[i], FunctionAttribute::MaxDynamicSharedBytes,
                                         static_cast<int>(std::max<int64_t>(kernel.shared_bytes, most_shared_bytes_))),
              format("give kernel {} its {} bytes of shared memory", kernel.name, kernel.shared_bytes));
    // A multiprocessor must drain before it divides its memory anew, which would stop launches from overlapping.
    api.check(api.function_set_attribute(functions_[i], FunctionAttribute::PreferredSharedCarveout, 100),
              "configure shared memory");
  }
  modules_[image] = std::move(loaded);
}

void Program::gather(const Batch& batch, Arguments& arguments) const {
  arguments.clear();
  for (const Dispatch& dispatch : batch.dispatches) {
    const module::KernelInfo& kernel = code_.kernels[dispatch.kernel];
    arguments.push_back(dispatch.groups);
    for (const Range& range : std::span(batch.buffers).subspan(dispatch.first_buffer, kernel.writes.size())) {
      arguments.push_back(range.memory == nullptr ? 0 : range.memory->address() + range.offset);
    }
    const auto scalars = batch.scalars.begin() + dispatch.first_scalar;
    arguments.insert(arguments.end(), scalars, scalars + kernel.scalar_count);
  }
}

std::span<const uint64_t> Program::take(int32_t kernel, std::span<const uint64_t>& rest) const {
  const module::KernelInfo& info = code_.kernels[kernel];
  const std::span<const uint64_t> words = rest.first(1 + info.writes.size() + info.scalar_count);
  rest = rest.subspan(words.size());
  return words;
}

Launch Program::prepare(int32_t kernel, std::span<const uint64_t> words) const {
  const module::KernelInfo& info = code_.kernels[kernel];
  return {functions_[kernel], info, shared_bytes_for(info, static_cast<int64_t>(words[0])), words};
}

/// Groups that start early go wherever there is room, so the multiprocessors that the previous launch left idle would
/// take more than their share, and the launch twice as long. Claiming spare shared memory caps that share. It is only
/// worth it for kernels that work on tiles: the others are too short.
int64_t Program::shared_bytes_for(const module::KernelInfo& kernel, int64_t groups) const {
  constexpr int64_t kSmallestTiles = 4 << 10;
  constexpr int64_t kReservedForEachGroup = 1 << 10;
  if (!kernel.starts_early || kernel.shared_bytes < kSmallestTiles) return kernel.shared_bytes;
  const int64_t share = (groups + multiprocessors_ - 1) / multiprocessors_;
  return std::max(kernel.shared_bytes, (most_shared_bytes_ + kReservedForEachGroup) / (share + 1));
}

}  // namespace isorun::runtime::cuda
