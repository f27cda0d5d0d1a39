#include "compiler/import/onnx/iteration.h"

#include <algorithm>

#include "compiler/import/onnx/alternatives.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"

namespace isorun::compiler::import::onnx {
namespace {

/// For rows whose number is not known.
Tensor append_row(Builder& b, const Tensor& rows, const Tensor& row) {
  const Expr& count = rows.shape[0];
  for (int d = 0; d < row.rank(); ++d) {
    b.check(eq(count, 0) | eq(rows.shape[d + 1], row.shape[d]), "a scanned output changes size from {} to {}",
            {rows.shape[d + 1], row.shape[d]});
  }
  const Tensor longer = b.grow(rows, 0, ops::inserted(row.shape, 0, count + 1),
                               [&](const Position& p) { return rows.at(p, lt(p[0], count)); });
  return ops::put(b, longer, 0, count, row);
}

class Iteration {
 public:
  Iteration(NodeContext& node, const Expr& limit, Trip start, TripBody body)
      : b_(node.builder), limit_(limit), start_(std::move(start)), body_(body), first_symbol_(b_.next_symbol()) {
    start_.carried = packed(b_, std::move(start_.carried));
  }

  Trip lower() {
    const auto proceed = [&](const Exprs& sizes) {
      return ne(sizes[1], 0) & (limit_.defined() ? lt(sizes[0], limit_) : boolean(true));
    };
    const tensor::LoopState initial{
        flatten(start_.carried), {0, select(start_.proceeds, 1, 0)}, item_ranks(start_.carried)};
    const tensor::LoopState last = b_.loop(initial, proceed, [&](const tensor::LoopState& now) { return step(now); });
    Trip end{.carried = carried_in(last),
             .rows = {last.tensors.begin() + std::ssize(initial.tensors), last.tensors.end()}};
    for (size_t i = 0; i < end.carried.size(); ++i) {
      const auto* optional = std::get_if<Optional>(&end.carried[i]);
      if (optional && !gives_optional_[i]) end.carried[i] = Value(*optional->content);
    }
    return end;
  }

 private:
  Values carried_in(const tensor::LoopState& state) const {
    return unflatten(with_item_ranks(start_.carried, state.traits), state.tensors);
  }

  tensor::LoopState step(const tensor::LoopState& now) {
    const Expr& number = now.sizes[0];
    const Trip trip = body_(number, carried_in(now));
    const Values carried = carry(trip.carried);
    tensor::LoopState next{flatten(carried), {number + 1, select(trip.proceeds, 1, 0)}, item_ranks(carried)};
    for (const Tensor& row : trip.rows) next.tensors.push_back(stack(row, number, trip.proceeds.is_true()));
    return next;
  }

  /// The rows of all trips up to this one, which is `number`.
  Tensor stack(const Tensor& row, const Expr& number, bool runs_to_limit) const {
    Shape shape{0};
    std::vector<bool> changes{false};
    for (const Expr& size : row.shape) {
      changes.push_back(!tensor::is_older_than(size, first_symbol_));
      shape.push_back(changes.back() ? 0 : size);
    }
    // The rows can be given their places beforehand only if their number and shape are known.
    changes[0] = !limit_.defined() || !runs_to_limit || std::ranges::count(changes, true) > 0;
    if (!changes[0]) shape[0] = select(start_.proceeds, max(limit_, 0), 0);
    const Tensor rows = b_.carry_zeros(row.type, ops::checked_shape(b_, shape), changes);
    return changes[0] ? append_row(b_, rows, row) : ops::put(b_, rows, 0, number, row);
  }

  /// The values that a trip gave, in the structure of those it took.
  Values carry(Values next) {
    if (next.size() != start_.carried.size()) {
      user_error("its body takes {} values from trip to trip, but gives {}", start_.carried.size(), next.size());
    }
    gives_optional_.clear();
    for (size_t i = 0; i < next.size(); ++i) {
      const Value& first = start_.carried[i];
      const auto fitted = [&](const Value& given) {
        const bool wraps = std::holds_alternative<Optional>(first) && !std::holds_alternative<Optional>(given);
        Value value = packed(b_, {wraps ? make_optional(b_, true, given) : given})[0];
        if (!common_structure(first, value)) {
          user_error("a trip turns {} into {}; type and rank must stay", describe(first), describe(given));
        }
        return value;
      };
      const Value given = settle(b_, next[i], [&](const Value& one) { fitted(one); });
      gives_optional_.push_back(std::holds_alternative<Optional>(given));
      next[i] = fitted(given);
    }
    return next;
  }

  Builder& b_;
  Expr limit_;
  Trip start_;
  TripBody body_;
  int64_t first_symbol_;
  std::vector<bool> gives_optional_;
};

}  // namespace

Trip iterate(NodeContext& node, const Expr& limit, Trip start, TripBody body) {
  return Iteration(node, limit, std::move(start), body).lower();
}

}  // namespace isorun::compiler::import::onnx
