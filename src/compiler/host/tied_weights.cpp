#include "compiler/host/tied_weights.h"

#include <algorithm>

#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::host {
namespace {

using fusion::Step;
using tensor::ValueId;

/// A smaller table is not worth the slower gather.
constexpr size_t kLeastBytes = size_t{4} << 20;

struct PackedTable {
  tensor::ConstantPtr data;
  schedule::Packing::Rearrangement rearrangement;
};

void for_each_dispatch(std::vector<Step>& steps, FunctionRef<void(Step&)> see) {
  for (Step& step : steps) {
    if (step.group) see(step);
    for (std::vector<Step>& inner : step.blocks) for_each_dispatch(inner, see);
  }
}

bool only_gathers(const group::Group& group, int buffer) {
  return std::ranges::all_of(collect(exprs_of(group), ExprKind::Load), [&](const Expr& load) {
    return load.id() != buffer || load.position()[0].contains(ExprKind::Load);
  });
}

void read_packed(tensor::Function& function, Step& step, int buffer, const PackedTable& table) {
  step.buffers[buffer] = tensor::add_value(function, table.data->type(), {table.data->elements()});
  function.values[step.buffers[buffer]].constant = table.data;
  buffers_of(*step.group)[buffer].elements = table.data->elements();
  change_exprs(*step.group, [&](const Expr& e) {
    return transform(e, ExprKind::Load, [&](const Expr& source) {
      if (source.id() != buffer) return source;
      const Expr address = substitute(table.rearrangement.place, {{table.rearrangement.offset, source.position()[0]}});
      return load(buffer, source.type(), {&address, 1}, source.predicate());
    });
  });
}

}  // namespace

void share_tied_weights(tensor::Function& function, std::vector<Step>& steps, KernelTable& kernels) {
  std::unordered_map<ValueId, PackedTable> tables;
  for_each_dispatch(steps, [&](Step& step) {
    if (!std::holds_alternative<group::Contraction>(*step.group)) return;
    const schedule::Plan& plan = kernels.add(*step.group).plan;
    for (const schedule::Packing& packing : plan.packings) {
      if (!packing.rearrangement) continue;
      const ValueId source = step.buffers.at(packing.rearrangement->source);
      if (function.values[source].constant->byte_count() < kLeastBytes) continue;
      tables[source] = {constant_in(function, step, plan, packing.buffer), *packing.rearrangement};
    }
  });
  for_each_dispatch(steps, [&](Step& step) {
    for (int buffer = 0; std::holds_alternative<group::Rows>(*step.group) && buffer < std::ssize(step.buffers);
         ++buffer) {
      const auto found = tables.find(step.buffers[buffer]);
      if (found != tables.end() && only_gathers(*step.group, buffer))
        read_packed(function, step, buffer, found->second);
    }
  });
}

}  // namespace isorun::compiler::host
