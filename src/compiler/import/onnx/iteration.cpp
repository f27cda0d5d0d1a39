#include "compiler/import/onnx/iteration.h"

#include <algorithm>

#include "compiler/import/onnx/alternatives.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/movement.h"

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

/// Thrown where a trip gives a carried tensor another rank.
struct RankChange {
  std::string description;
};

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

  static bool changes_rank(const Value& before, const Value& after) {
    const auto* first = std::get_if<Tensor>(&before);
    const auto* second = std::get_if<Tensor>(&after);
    return first != nullptr && second != nullptr && first->type == second->type && first->rank() != second->rank();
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
          user_error("a trip turns {} into {}; the type must stay", describe(first), describe(given));
        }
        return value;
      };
      if (changes_rank(first, next[i])) {
        throw RankChange{isorun::format("a trip turns {} into {}", describe(first), describe(next[i]))};
      }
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

/// How many trips may come before the ranks settle.
constexpr int kMostPeeledTrips = 8;

/// `rows` may be empty in every dimension, as those of a loop that makes no trip are.
Tensor prepend_row(Builder& b, const Tensor& row, const Tensor& rows) {
  if (rows.rank() != row.rank() + 1 || rows.type != row.type) user_error("a scanned output changes its type or rank");
  for (int d = 0; d < row.rank(); ++d) {
    b.check(eq(rows.shape[0], 0) | eq(rows.shape[d + 1], row.shape[d]), "a scanned output changes size from {} to {}",
            {row.shape[d], rows.shape[d + 1]});
  }
  return b.map(ops::inserted(row.shape, 0, rows.shape[0] + 1), [&](const Position& p) {
    return select(eq(p[0], 0), row.at(ops::erased(p, 0)), rows.at(ops::replaced(p, 0, p[0] - 1), gt(p[0], 0)));
  });
}

/// The trips from number `first` on. While they change ranks, each is lowered on its own, before the loop of the rest.
/// `earlier` are the rows of the trip before.
Trip iterate_from(NodeContext& node, const Expr& limit, const Trip& start, TripBody body, int first,
                  const Tensors& earlier) {
  Builder& b = node.builder;
  const Expr is_due = start.proceeds & (limit.defined() ? gt(limit, first) : boolean(true));
  const auto no_trip = [&](const Tensors& like) {
    Trip end{.carried = start.carried};
    for (const Tensor& row : like) end.rows.push_back(ops::zeros(b, row.type, Shape(row.rank() + 1, 0)));
    return end;
  };
  if (first > 0 && b.decide(is_due) == false) return no_trip(earlier);
  try {
    const auto later = [&](const Expr& number, Values carried) { return body(number + first, std::move(carried)); };
    return Iteration(node, limit.defined() ? limit - first : limit, start, later).lower();
  } catch (const RankChange& change) {
    if (first == kMostPeeledTrips) user_error("{}; only the first {} may change a rank", change.description, first);
  }
  Tensors rows = earlier;
  const Values values = choose(b, {is_due, !is_due}, [&](size_t side) {
    if (side == 1) return all_outputs(no_trip(rows));
    Trip trip = body(first, start.carried);
    rows = std::exchange(trip.rows, {});
    Trip end = iterate_from(node, limit, trip, body, first + 1, rows);
    for (size_t i = 0; i < rows.size(); ++i) end.rows[i] = prepend_row(b, rows[i], end.rows.at(i));
    return all_outputs(std::move(end));
  });
  const auto split = values.begin() + std::ssize(start.carried);
  return {.carried = {values.begin(), split}, .rows = flatten({split, values.end()})};
}

}  // namespace

Values all_outputs(Trip end) {
  end.carried.insert(end.carried.end(), end.rows.begin(), end.rows.end());
  return std::move(end.carried);
}

Trip iterate(NodeContext& node, const Expr& limit, const Trip& start, TripBody body) {
  Trip end = iterate_from(node, limit, start, body, 0, {});
  for (Value& value : end.carried) {
    if (auto* list = std::get_if<PackedList>(&value)) *list = ops::with_ends(node.builder, *list);
  }
  return end;
}

}  // namespace isorun::compiler::import::onnx
