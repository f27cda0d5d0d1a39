#include "import/onnx/iteration.h"

#include <algorithm>

#include "expr/rewrite.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"

namespace isorun::import::onnx {
namespace {

/// Rows whose number is not known are copied to a longer tensor on each trip.
Tensor append_row(Builder& b, const Tensor& rows, const Tensor& row) {
  const Expr& count = rows.shape[0];
  for (int d = 0; d < row.rank(); ++d) {
    b.check(eq(count, 0) | eq(rows.shape[d + 1], row.shape[d]), "a scanned output changes size from {} to {}",
            {rows.shape[d + 1], row.shape[d]});
  }
  return b.map(ops::inserted(row.shape, 0, count + 1), [&](const Position& p) {
    return select(lt(p[0], count), rows.at(p, lt(p[0], count)), row.at(ops::erased(p, 0)));
  });
}

class Iteration {
 public:
  Iteration(NodeContext& node, const Expr& limit, Trip start, TripBody body)
      : b_(node.builder), limit_(limit), start_(std::move(start)), body_(body), first_symbol_(node.next_symbol()) {
    start_.carried = packed(b_, std::move(start_.carried));
  }

  Trip lower() {
    do {
      b_.trial(boolean(true), [&] { build({}); });
    } while (!is_settled_);

    Tensors stacks;
    for (const Tensor& row : last_.rows) stacks.push_back(empty_stack(row));
    const Tensors results = build(stacks);
    Trip end{.carried = unflatten(start_.carried, results),
             .rows = {results.end() - std::ssize(stacks), results.end()}};
    for (size_t i = 0; i < end.carried.size(); ++i) {
      const auto* optional = std::get_if<Optional>(&end.carried[i]);
      if (optional && !std::holds_alternative<Optional>(last_.carried[i])) end.carried[i] = Value(*optional->content);
    }
    return end;
  }

 private:
  bool is_known_outside(const Expr& size) const {
    return std::ranges::all_of(collect(size, ExprKind::Symbol), [&](const Expr& s) { return s.id() < first_symbol_; });
  }

  /// Whether the rows of all trips can be given their place beforehand.
  bool is_planned(const Tensor& row) const {
    return limit_.defined() && last_.proceeds.is_true() &&
           std::ranges::all_of(row.shape, [&](const Expr& size) { return is_known_outside(size); });
  }

  Tensor empty_stack(const Tensor& row) const {
    Shape shape{is_planned(row) ? select(start_.proceeds, max(limit_, 0), 0) : 0};
    for (const Expr& size : row.shape) shape.push_back(is_known_outside(size) ? size : 0);
    return ops::zeros(b_, row.type, ops::checked_shape(b_, shape));
  }

  /// The values that a trip gave, in the structure of those it took. That is widened for another try if it has to be.
  Tensors carry(Values next) {
    if (next.size() != start_.carried.size()) {
      user_error("its body takes {} values from trip to trip, but gives {}", start_.carried.size(), next.size());
    }
    for (size_t i = 0; i < next.size(); ++i) {
      Value& first = start_.carried[i];
      if (std::holds_alternative<Optional>(first) && !std::holds_alternative<Optional>(next[i])) {
        next[i] = make_optional(b_, true, next[i]);
      }
      std::optional<Value> common = common_structure(first, next[i]);
      if (!common) user_error("a trip turns {} into {}; type and rank must stay", describe(first), describe(next[i]));
      is_settled_ = is_settled_ && covers(first, next[i]);
      first = std::move(*common);
    }
    return flatten(next);
  }

  /// The carried tensors, then `stacks`.
  Tensors build(const Tensors& stacks) {
    is_settled_ = true;
    std::vector<bool> planned;
    for (const Tensor& row : last_.rows) planned.push_back(is_planned(row));
    tensor::LoopState initial{flatten(start_.carried), {0, select(start_.proceeds, 1, 0)}};
    initial.tensors.insert(initial.tensors.end(), stacks.begin(), stacks.end());

    const auto proceed = [&](const Exprs& sizes) {
      return ne(sizes[1], 0) & (limit_.defined() ? lt(sizes[0], limit_) : boolean(true));
    };
    const auto step = [&](const tensor::LoopState& now) {
      const Expr& trip = now.sizes[0];
      last_ = body_(trip, unflatten(start_.carried, now.tensors));
      Tensors next = carry(packed(b_, last_.carried));
      for (size_t k = 0; k < stacks.size(); ++k) {
        const Tensor& stack = now.tensors[next.size()];
        const Tensor& row = last_.rows.at(k);
        ops::require_rank(row, stack.rank() - 1, "a scanned output");
        next.push_back(planned[k] ? ops::put(b_, stack, 0, trip, row) : append_row(b_, stack, row));
      }
      return tensor::LoopState{next, {trip + 1, select(last_.proceeds, 1, 0)}};
    };
    return b_.loop(initial, proceed, step).tensors;
  }

  Builder& b_;
  Expr limit_;
  Trip start_;
  TripBody body_;
  int64_t first_symbol_;
  /// What the body gave when it was last lowered. Only its structure may be used outside the loop.
  Trip last_;
  bool is_settled_ = false;
};

}  // namespace

Trip iterate(NodeContext& node, const Expr& limit, Trip start, TripBody body) {
  return Iteration(node, limit, std::move(start), body).lower();
}

}  // namespace isorun::import::onnx
