#include "runtime/drivers/streams/program.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "runtime/device/host_limits.h"

namespace isorun::runtime::streams {

Program::Program(const Context& context, const module::Code& code)
    : context_(context), code_(code), modules_(code.images.size()), functions_(code.kernels.size()) {}

void Program::load(const Batch& batch) {
  const std::lock_guard lock(mutex_);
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
  LoadedImage loaded = load_module(code_.images[image]);
  for (size_t i = 0; i < functions_.size(); ++i) {
    const module::KernelInfo& kernel = code_.kernels[i];
    if (kernel.image != image) continue;
    api.check(api.module_function(&functions_[i], loaded.get(), kernel.name.c_str()),
              format("find kernel {}", kernel.name));
    configure(functions_[i], kernel);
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
  const uint64_t groups = words[0];
  if (groups > most_groups(info)) {
    device_error("kernel {} needs {} groups, more than {} allows", info.name, groups, context_.api().name);
  }
  Launch launch{.function = functions_[kernel],
                .groups = static_cast<unsigned>(groups),
                .threads = static_cast<unsigned>(info.threads),
                .shared_bytes = static_cast<unsigned>(dynamic_shared_bytes(info, static_cast<int64_t>(groups)))};
  launch.arguments.reserve(words.size() - 1);
  for (const uint64_t& word : words.subspan(1)) launch.arguments.push_back(const_cast<uint64_t*>(&word));
  launch.tensor_maps.reserve(info.tensor_maps.size());
  for (const TensorMap& map : info.tensor_maps) {
    launch.tensor_maps.push_back(encode(map, words[1 + map.buffer], words.subspan(1 + info.writes.size())));
    launch.arguments.push_back(&launch.tensor_maps.back());
  }
  return launch;
}

EncodedTensorMap Program::encode(const TensorMap&, Address, std::span<const uint64_t>) const {
  device_error("{} has no tensor maps; compile the model again", context_.api().name);
}

}  // namespace isorun::runtime::streams
