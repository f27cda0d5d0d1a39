#include "compiler/fusion/slice_writes.h"

#include <algorithm>

#include "compiler/fusion/clusters.h"
#include "compiler/fusion/links.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"

namespace isorun::compiler::fusion {
namespace {

/// The step's group, if that stores one Load at each point, in a place that depends on no data.
const group::Scatter* as_slice_write(const Step& step) {
  const auto* scatter = group_of<group::Scatter>(step);
  if (scatter == nullptr) return nullptr;
  const group::Store& update = scatter->update;
  const bool copies = scatter->inner.empty() && update.value.kind() == ExprKind::Load &&
                      update.value.predicate().is_true() && update.condition.is_true() &&
                      !update.address.contains(ExprKind::Load) &&
                      scatter->combine == combiner_parameters({update.value}).second[0];
  return copies ? scatter : nullptr;
}

/// Those of a map or of a contraction's epilogue; or null.
group::Stores* pointwise_stores(Step& step) {
  if (!step.group || !step.node->is<Map, Contract>()) return nullptr;
  if (auto* product = std::get_if<group::Contraction>(&*step.group)) return &product->epilogue;
  auto* rows = std::get_if<group::Rows>(&*step.group);
  return rows != nullptr && rows->stages.back().inner.empty() ? &rows->stages.back().stores : nullptr;
}

bool join(Step& producer, const Step& step) {
  const group::Scatter* scatter = as_slice_write(step);
  group::Stores* stores = scatter != nullptr ? pointwise_stores(producer) : nullptr;
  if (stores == nullptr || touches(producer, step.node->as<Scatter>()->base)) return false;
  const Expr& read = scatter->update.value;
  const Expr& elements = scatter->buffers[read.id()].elements;
  const auto source = std::ranges::find(*stores, step.buffers[read.id()],
                                        [&](const group::Store& store) { return producer.buffers[store.buffer]; });
  // The producer must store all of the tensor, and the Scatter read all of it.
  if (source == stores->end() || !source->condition.is_true() ||
      product(extents_of(axes_of(*producer.group))) != elements || product(extents_of(scatter->axes)) != elements)
    return false;
  const std::optional<ExprMap> at = invert(read.position(), {source->address}, {elements});
  if (!at) return false;

  stores->push_back(
      {static_cast<int>(producer.buffers.size()), substitute(scatter->update.address, *at), source->value});
  producer.buffers.push_back(step.buffers[scatter->update.buffer]);
  buffers_of(*producer.group).push_back(scatter->buffers[scatter->update.buffer]);
  producer.node = step.node;
  producer.defines.insert(producer.defines.begin(), step.defines[0]);
  merge_origins(producer.origins, step.origins);
  return true;
}

}  // namespace

void join_slice_writes(std::vector<Step>& steps) {
  std::vector<Step> joined;
  for (Step& step : steps) {
    if (joined.empty() || !join(joined.back(), step)) joined.push_back(std::move(step));
  }
  steps = std::move(joined);
}

}  // namespace isorun::compiler::fusion
