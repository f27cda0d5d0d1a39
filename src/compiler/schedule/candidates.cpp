// Which generators a group is offered to, and in what order.
#include "compiler/schedule/reproducible/candidates.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/reproducible/chains.h"
#include "compiler/schedule/reshape_axes.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

bool has_few_columns(const Contraction& group) {
  const ContractAxes axes = classify_axes(group);
  return std::min(estimate(product(extents_of(axes.rows))), estimate(product(extents_of(axes.columns)))) <= 16;
}

/// Weights are packed in any order, so the summed axis along which the other operand is contiguous can come last.
void sum_along_memory(Contraction& group) {
  if (group.lhs.kind() != ExprKind::Load || !is_packable(group.buffers, group.rhs)) return;
  const auto stride = [&](const Expr& axis) { return typical_stride(group.lhs.position()[0], axis); };
  const auto contiguous = std::ranges::find(group.inner, 1, stride);
  if (contiguous != group.inner.end() && stride(group.inner.back()) > 1 &&
      estimate(contiguous->extent()) >= estimate(group.inner.back().extent()))
    std::rotate(contiguous, contiguous + 1, group.inner.end());
}

class Lister {
 public:
  Lister(const Target& target, size_t most) : target_(target), most_(most) {}

  Candidates list(Group group) {
    if (product(extents_of(axes_of(group))).as_int() == 0) return {{"nothing", [](Plan&) {}}};
    std::visit([&](auto& kind) { add(std::move(kind)); }, group);
    return std::move(found_);
  }

 private:
  bool is_gpu() const { return target_.has_workgroups(); }

  template <typename Kind>
  void ask(Candidates (*generator)(const Kind&, const Target&, size_t), const Kind& group) {
    if (found_.size() == most_) return;
    for (Candidate& candidate : generator(group, target_, most_ - found_.size()))
      found_.push_back(std::move(candidate));
  }

  /// For a generator that takes every group of its kind, and makes its own choices.
  void add_only(std::string name, auto generator, auto group) {
    if (found_.size() == most_) return;
    found_.push_back({std::move(name), [generator, group = std::move(group), &target = target_](Plan& plan) {
                        generator(group, target, plan);
                      }});
  }

  void add(Rows group) {
    reshape_axes(group);
    add_rows(std::move(group));
  }

  void add_rows(Rows group) {
    if (is_gpu()) return ask(rows_gpu, group);
    add_only("rows", rows_cpu, std::move(group));
  }

  void add(Contraction group) {
    if (needs_chains(group.accumulator.type(), target_)) {
      found_ = list_chained_candidates(std::move(group), target_, most_);
      return;
    }
    ask(winograd_cpu, group);
    group.hints.weight_scale = {};
    ask(is_gpu() ? narrow_weights_gpu : narrow_weights_cpu, group);
    reshape_axes(group);
    if (is_gpu()) {
      ask(patch_convolution_gpu, group);
      // In a long list, the last places are for doing without tiles.
      constexpr size_t kUntiled = 2;
      const size_t all =
          std::exchange(most_, most_ > 4 * kUntiled && has_few_columns(group) ? most_ - kUntiled : most_);
      ask(gemm_gpu, group);
      most_ = all;
    } else {
      sum_along_memory(group);
      for (const auto generator : {dot_gemm_cpu, few_columns_cpu, gemm_cpu}) ask(generator, group);
    }
    if (found_.size() < most_) add_rows(as_rows(group));
  }

  void add(Attention group) {
    if (is_gpu()) return ask(attention_gpu, group);
    add_only("attention", attention_cpu, std::move(group));
  }

  void add(Scan group) {
    const bool keeps_order = is_reproducible(target_) && is_order_sensitive(group.stage.combine);
    add_only("scan", keeps_order ? scan_left_to_right : scan, std::move(group));
  }

  void add(const Chain& group) { ask(chain_gpu, group); }
  void add(Cascade group) { add_only("cascade", cascade_cpu, std::move(group)); }
  void add(Sort group) { add_only("sort", sort, std::move(group)); }
  void add(Scatter group) { add_only("scatter", scatter, std::move(group)); }
  void add(Serial group) { add_only("serial", serial, std::move(group)); }

  const Target& target_;
  size_t most_;
  Candidates found_;
};

}  // namespace

Candidates list_candidates(Group group, const Target& target, size_t most) {
  return Lister(target, most).list(std::move(group));
}

void add_launches(Group group, const Target& target, Plan& plan) {
  list_candidates(std::move(group), target, 1).front().generate(plan);
  // The plan's other launches have promised nothing.
  plan.overwrites.clear();
}

Plan generate(const Group& group, const Candidate& candidate) {
  Plan plan{.buffers = buffers_of(group)};
  candidate.generate(plan);
  return plan;
}

Plan schedule(const Group& group, const Target& target) {
  return generate(group, list_candidates(group, target, 1).front());
}

}  // namespace isorun::compiler::schedule
