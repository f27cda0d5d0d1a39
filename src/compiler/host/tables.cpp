#include "compiler/host/tables.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/group/size_parameters.h"
#include "compiler/legalize/legalize.h"

namespace isorun::compiler::host {

int32_t WeightTable::add(const tensor::ConstantPtr& data) {
  const auto [place, is_new] = places_.emplace(data->key(), static_cast<int32_t>(weights_.size()));
  using Source = module::Weight::Source;
  const Source source = data->is_known()                ? Source::Embedded
                        : data->parameter_number() >= 0 ? Source::Parameter
                                                        : Source::Computed;
  if (source == Source::Computed) computed_.emplace(place->second, data);
  if (is_new) {
    module::Weight& weight = weights_.emplace_back(module::Weight{
        .key = data->key(), .size = data->byte_count(), .source = source, .parameter = data->parameter_number()});
    if (data->is_known()) weight.produce = [data](std::span<std::byte> out) { data->write_to(out); };
  }
  return place->second;
}

tensor::ConstantPtr constant_in(const tensor::Function& function, const fusion::Step& step, const schedule::Plan& plan,
                                int buffer) {
  if (buffer < std::ssize(step.buffers)) return function.values[step.buffers[buffer]].constant;
  const schedule::Packing& packing = *std::ranges::find(plan.packings, buffer, &schedule::Packing::buffer);
  std::vector<tensor::ConstantPtr> sources;
  std::map<int64_t, int64_t> places;
  const Expr element = transform(packing.element, ExprKind::Load, [&](const Expr& e) {
    const auto [place, is_new] = places.emplace(e.id(), std::ssize(sources));
    if (is_new) sources.push_back(constant_in(function, step, plan, static_cast<int>(e.id())));
    return load(place->second, e.type(), e.position(), e.predicate());
  });
  return tensor::Constant::derived(packing.axes, element, std::move(sources));
}

const KernelTable::Entry& KernelTable::add(const group::Group& group, Sizes sizes) {
  const Hash key = combine(hash_of(group), static_cast<uint64_t>(sizes));
  if (const auto found = entries_.find(key); found != entries_.end()) return found->second;

  const auto [parametric, arguments] = group::parametrize_sizes(group);
  Entry entry = schedule_once(parametric, sizes);
  const auto bind = [&](Expr& size) { size = substitute(size, arguments); };
  for (schedule::Buffer& buffer : entry.plan.buffers) bind(buffer.elements);
  for (schedule::Launch& launch : entry.plan.launches) {
    bind(launch.groups);
    bind(launch.rounds);
    std::ranges::for_each(launch.arguments, bind);
  }
  for (Exprs& stored : entry.stored_sizes) std::ranges::for_each(stored, bind);
  bind(entry.flops);
  bind(entry.bytes);
  return entries_[key] = std::move(entry);
}

const KernelTable::Entry& KernelTable::schedule_once(const group::Group& group, Sizes sizes) {
  const Hash key = combine(hash_of(group), static_cast<uint64_t>(sizes));
  if (const auto found = scheduled_.find(key); found != scheduled_.end()) return found->second;

  verify(group);
  Entry entry{.plan = scheduler_(group), .flops = count_flops(group), .bytes = count_bytes(group)};
  for (schedule::Launch& launch : entry.plan.launches) {
    entry.stored_sizes.push_back(sizes == Sizes::InMemory ? read_sizes_from_memory(launch) : Exprs());
    const auto [place, is_new] = places_.emplace(kernel::hash_of(launch.kernel), static_cast<int32_t>(kernels_.size()));
    if (is_new) {
      kernel::verify(launch.kernel);
      kernels_.push_back(legalize::legalize(launch.kernel, target_));
    }
    entry.kernels.push_back(place->second);
    launch.kernel = {};
  }
  if (log_ != nullptr) *log_ += format("kernels {}: {}\n", join(entry.kernels, ", "), to_string(group));
  return scheduled_[key] = std::move(entry);
}

}  // namespace isorun::compiler::host
