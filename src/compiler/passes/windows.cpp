// Rewrites of contractions that read padded windows.
#include "compiler/passes/windows.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

bool is_padded_load(const Expr& operand) { return operand.kind() == ExprKind::Load && !operand.predicate().is_true(); }

void trim(Contract& node, const Expr& predicate) {
  constexpr int64_t kLongestWindow = 64;
  Exprs trimmed = node.inner;
  Exprs moved = node.inner;
  for (size_t i = 0; i < node.inner.size(); ++i) {
    const Expr& tap = node.inner[i];
    const int64_t taps = depends_on(predicate, tap) ? tap.extent().as_int().value_or(0) : 0;
    if (taps == 0 || taps > kLongestWindow) continue;
    const auto misses = [&](int64_t place) { return substitute(predicate, {{tap, place}}).is_false(); };
    int64_t first = 0;
    int64_t last = taps - 1;
    while (first < last && misses(first)) ++first;
    while (first < last && misses(last)) --last;
    trimmed[i] = axis(tap.id(), last - first + 1);
    moved[i] = trimmed[i] + first;
  }
  for (Expr* operand : {&node.lhs, &node.rhs}) *operand = substitute(*operand, node.inner, moved);
  node.inner = std::move(trimmed);
}

/// The least and greatest value of a coordinate that moves evenly with each of its axes.
std::optional<std::pair<Expr, Expr>> span_of(const Expr& coordinate) {
  Expr origin = coordinate;
  Expr below = 0;
  Expr above = 0;
  for (const Expr& axis : collect(coordinate, ExprKind::Axis)) {
    const auto affine = split_affine(origin, axis);
    if (!affine || !affine->stride.is_constant()) return std::nullopt;
    origin = affine->base;
    Expr& reach = *affine->stride.as_int() < 0 ? below : above;
    reach = reach + affine->stride * (axis.extent() - 1);
  }
  return origin.is_host_value() ? std::optional(std::pair(origin + below, origin + above)) : std::nullopt;
}

/// A depthwise convolution does too little with each element to pay for a copy.
bool is_depthwise(const Contract& node) {
  const auto in_weights = [&](const Expr& axis) { return depends_on(node.rhs, axis); };
  const auto is_column = [&](const Expr& axis) { return in_weights(axis) && !depends_on(node.lhs, axis); };
  return std::ranges::any_of(node.axes, in_weights) && std::ranges::none_of(node.axes, is_column);
}

/// `test`, if it compares `coordinate` with a host value, as the same test of `other`.
std::optional<Expr> restate(const Expr& test, const Expr& coordinate, const Expr& other) {
  if (!test.is(ScalarOp::Le) || operand_type(test) != DType::Index) return std::nullopt;
  for (const int sign : {1, -1}) {
    const Expr rest = test.operand(1) - test.operand(0) - coordinate * sign;
    if (rest.is_host_value()) return le(0, rest + other * sign);
  }
  return std::nullopt;
}

/// Whether `operand` loads a constant that has an element which is not known to be finite.
bool may_load_unbounded_weight(const Function& function, const Expr& operand) {
  if (operand.kind() != ExprKind::Load || !is_float(operand.type())) return false;
  const ConstantPtr& data = function.values[operand.id()].constant;
  if (!data || !data->is_known()) return data != nullptr;
  std::vector<std::byte> bytes(data->byte_count());
  data->write_to(bytes);
  for (size_t offset = 0; offset < bytes.size(); offset += byte_size(operand.type())) {
    if (!std::isfinite(to_double(operand.type(), load_scalar(operand.type(), &bytes[offset])))) return true;
  }
  return false;
}

/// The dimension of the first operand that holds many channels, if a window slides along its last dimension instead.
std::optional<size_t> find_outer_channels(const Function& function, const Contract& node) {
  constexpr int64_t kManyChannels = 16;
  const std::span<const Expr> position = node.lhs.position();
  if (position.empty() || !depends_on_any(position.back(), node.inner) || !depends_on_any(position.back(), node.axes))
    return std::nullopt;
  for (size_t d = 0; d + 1 < position.size(); ++d) {
    if (position[d].kind() == ExprKind::Axis && depends_on(node.rhs, position[d]) &&
        function.values[node.lhs.id()].shape[d].as_int() >= kManyChannels) {
      return d;
    }
  }
  return std::nullopt;
}

/// An input of the model lies as its user gave it. This makes `node` read a channels-last copy of one.
void interleave_input(Function& function, Node& node, std::vector<Node>& nodes) {
  Contract& op = *node.as<Contract>();
  const auto source = static_cast<ValueId>(op.lhs.id());
  const std::optional<size_t> channels = find_outer_channels(function, op);
  if (!channels || std::ranges::count(function.body.parameters, source) == 0) return;
  const auto moved = [&](Exprs list, bool back) {
    const auto first = list.begin() + static_cast<ptrdiff_t>(*channels);
    std::rotate(first, back ? list.end() - 1 : first + 1, list.end());
    return list;
  };
  const ValueId copy = add_value(function, op.lhs.type(), moved(function.values[source].shape, false));
  nodes.push_back(make_map(function, copy, node.origins,
                           [&](const Exprs& p) { return load_of(function, source, moved(p, true)); }));
  nodes.back().as<Map>()->is_stored = true;
  op.lhs =
      load_of(function, copy, moved({op.lhs.position().begin(), op.lhs.position().end()}, false), op.lhs.predicate());
}

}  // namespace

std::optional<Expr> pad_window(Function& function, const std::vector<int>& origins, const Expr& window,
                               const Expr& fill, std::vector<Node>& nodes) {
  const auto source = static_cast<ValueId>(window.id());
  Exprs tests = conjuncts_of(window.predicate());

  // The copy spans what the windows read, in each dimension where that can be told.
  Shape shape = function.values[source].shape;
  Exprs read(window.position().begin(), window.position().end());
  Exprs copied;
  Expr inside = boolean(true);
  for (size_t d = 0; d < shape.size(); ++d) {
    const auto span = span_of(read[d]);
    if (span) shape[d] = max(span->second - span->first + 1, 0);
    const Expr start = span ? span->first : Expr(0);
    copied.push_back(axis(static_cast<int64_t>(d), shape[d]) + start);
    std::erase_if(tests, [&](const Expr& test) {
      const auto restated = span ? restate(test, read[d], copied[d]) : std::nullopt;
      if (restated) inside = inside & *restated;
      return restated.has_value();
    });
    inside = inside & in_range(copied[d], function.values[source].shape[d]);
    read[d] = read[d] - start;
  }
  const int64_t most_growth = byte_size(window.type()) == 1 ? 4 : 2;
  if (!tests.empty() || estimate(product(shape)) > most_growth * estimate(product(function.values[source].shape)))
    return std::nullopt;

  const ValueId copy = add_value(function, window.type(), shape);
  nodes.push_back(make_map(function, copy, origins, [&](const Exprs&) {
    return select(inside, load_of(function, source, copied, inside), fill);
  }));
  return load_of(function, copy, read);
}

void trim_windows(Function& function) {
  for_each_block(function.body, [](Block& block) {
    for (Node& node : block.nodes) {
      auto* op = node.as<Contract>();
      if (op != nullptr && is_padded_load(op->lhs)) trim(*op, Expr(op->lhs.predicate()));
    }
  });
}

void hide_unskippable_padding(Function& function) {
  for_each_block(function.body, [&](Block& block) {
    for (Node& node : block.nodes) {
      auto* op = node.as<Contract>();
      if (op == nullptr) continue;
      const bool hides_lhs =
          is_padded_load(op->lhs) && !is_depthwise(*op) && may_load_unbounded_weight(function, op->rhs);
      const bool hides_rhs = is_padded_load(op->rhs) && may_load_unbounded_weight(function, op->lhs);
      const DType type = function.values[node.results[0]].type;
      if (hides_lhs) op->lhs = cast(type, op->lhs) + 0;
      if (hides_rhs) op->rhs = cast(type, op->rhs) + 0;
    }
  });
}

void pad_windows(Function& function, FunctionRef<bool(const Node&)> copies_input) {
  for_each_block(function.body, [&](Block& block) {
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      auto* op = node.as<Contract>();
      if (op != nullptr && is_padded_load(op->lhs) && !(copies_input && copies_input(node))) {
        // So many taps repay two transpositions.
        constexpr int64_t kManyTaps = 16;
        const Expr fill = constant_bits(op->lhs.type(), 0);
        // Taps that have no weights are only skipped where the channels come last.
        if (is_padded_load(op->rhs)) interleave_input(function, node, nodes);
        if (const auto padded =
                is_depthwise(*op) ? std::nullopt : pad_window(function, node.origins, op->lhs, fill, nodes)) {
          op->lhs = *padded;
        } else if (estimate(product(extents_of(op->inner))) >= kManyTaps) {
          interleave_input(function, node, nodes);
        }
      }
      nodes.push_back(std::move(node));
    });
  });
}

}  // namespace isorun::compiler::passes
