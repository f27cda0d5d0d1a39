#include "compiler/import/onnx/alternatives.h"
#include "compiler/import/onnx/iteration.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::onnx {
namespace {

/// Rows are stacked, so all must have one rank.
Value in_first_rank(Builder& b, const Value& row) {
  const auto* cases = std::get_if<Cases>(&row);
  return settle(b, row, [&](const Value& one) {
    if (rank_of(one) != rank_of(cases->list->front().value))
      user_error("a scanned output cannot become {}", describe(one));
  });
}

/// Splits the outputs of a body, from `first` on, into `carried` values and rows.
Trip split_outputs(Builder& b, const Values& outputs, size_t first, size_t carried) {
  if (outputs.size() < first + carried)
    user_error("its body has {} outputs, and needs {}", outputs.size(), first + carried);
  Trip trip;
  for (size_t i = first; i < outputs.size(); ++i) {
    if (i < first + carried) {
      trip.carried.push_back(outputs[i]);
    } else {
      trip.rows.push_back(as_tensor(in_first_rank(b, outputs[i]), "a scanned output"));
    }
  }
  return trip;
}

/// A scalar in the rank that the body declares for its input `i`: some exporters want lists of one element.
Tensor body_scalar(NodeContext& node, size_t i, DType type, const Expr& value) {
  const std::vector<ValueInfo>& inputs = node.graph("body").inputs;
  const size_t rank = i < inputs.size() && inputs[i].type.shape ? inputs[i].type.shape->size() : 0;
  return node.builder.from_elements(type, Shape(rank, 1), {value});
}

Outputs loop(NodeContext& node) {
  Builder& b = node.builder;
  const Expr limit = node.has_input(0) ? min(node.read_int(0), kMaxExtent) : Expr();
  Trip start;
  if (node.has_input(1)) start.proceeds = ops::read_condition(b, node.input(1));
  for (size_t i = 2; i < node.input_count(); ++i) start.carried.push_back(node.value(i));

  return all_outputs(iterate(node, limit, start, [&](const Expr& number, Values arguments) {
    arguments.insert(arguments.begin(),
                     {body_scalar(node, 0, DType::I64, number), body_scalar(node, 1, DType::Bool, boolean(true))});
    const Values outputs = node.lower(node.graph("body"), std::move(arguments));
    Trip trip = split_outputs(b, outputs, 1, start.carried.size());
    // The standard ignores this where the node has no condition, but ONNX Runtime and the reference do not.
    trip.proceeds = ops::read_condition(b, as_tensor(outputs[0], "the body's condition"));
    return trip;
  }));
}

/// `operands` are the states and then the scanned inputs.
size_t count_states(const NodeContext& node, const Tensors& operands) {
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(operands)) user_error("it cannot scan {} of {} inputs", count, operands.size());
  return operands.size() - count;
}

Tensors scan_operands(NodeContext& node, const Tensors& operands) {
  Builder& b = node.builder;
  const size_t states = count_states(node, operands);
  const auto count = static_cast<int64_t>(operands.size() - states);
  const Ints axes = node.per_axis("scan_input_axes", count, 0);
  const Ints backward = node.per_axis(node.opset() < 9 ? "directions" : "scan_input_directions", count, 0);
  Tensors scanned;
  Expr length;
  for (int64_t k = 0; k < count; ++k) {
    const Tensor& x = operands[states + k];
    scanned.push_back(ops::move_axis(b, x, ops::normalize_axis(axes[k], x.rank()), 0));
    length = k == 0 ? scanned[k].shape[0] : ops::require_equal(b, length, scanned[k].shape[0], "the scanned lengths");
  }

  const Trip start{.carried = {operands.begin(), operands.end() - count}};
  const Trip end = iterate(node, length, start, [&](const Expr& number, Values arguments) {
    for (int64_t k = 0; k < count; ++k) {
      arguments.emplace_back(ops::take(b, scanned[k], 0, backward[k] ? length - 1 - number : number));
    }
    return split_outputs(b, node.lower(node.graph("body"), std::move(arguments)), 0, states);
  });

  Tensors results = flatten(end.carried);
  const Ints output_axes = node.per_axis("scan_output_axes", end.rows.size(), 0);
  const Ints prepends = node.per_axis("scan_output_directions", end.rows.size(), 0);
  for (size_t k = 0; k < end.rows.size(); ++k) {
    const Tensor rows = prepends[k] ? ops::reverse(b, end.rows[k], 0) : end.rows[k];
    results.push_back(ops::move_axis(b, rows, 0, ops::normalize_axis(output_axes[k], rows.rank())));
  }
  return results;
}

Outputs scan(NodeContext& node) { return scan_operands(node, node.inputs()); }

/// Scans the first `length` steps of one sample, and fills the scanned outputs up with zeros.
Tensors scan_prefix(NodeContext& node, Tensors operands, const Expr& length) {
  Builder& b = node.builder;
  const size_t states = count_states(node, operands);
  Expr longest;
  for (Tensor& x : std::span(operands).subspan(states)) {
    ops::require_min_rank(x, 1, "each sample of a scanned input");
    longest = longest.defined() ? ops::require_equal(b, longest, x.shape[0], "the scanned lengths") : x.shape[0];
    b.check(ge(length, 0) & le(length, longest), "cannot scan {} of {} steps", {length, longest});
    x = ops::slice_axis(b, x, 0, {0, max(length, 0)});
  }
  Tensors results = scan_operands(node, operands);
  for (Tensor& rows : std::span(results).subspan(states)) {
    rows =
        b.map(ops::replaced(rows.shape, 0, longest), [&](const Position& p) { return rows.at(p, lt(p[0], length)); });
  }
  return results;
}

/// The first version scans each sample of a batch.
Outputs scan_batch(NodeContext& node) {
  Builder& b = node.builder;
  const Tensors operands = node.inputs(1);
  for (const Tensor& x : operands) {
    ops::require_min_rank(x, 1, "each input");
    ops::require_equal(b, operands[0].shape[0], x.shape[0], "the batch sizes");
  }
  const Tensor lengths = node.optional_input(0);
  if (lengths.defined()) {
    ops::require_integer(lengths, "sequence_lens");
    ops::require_shape(b, lengths, {operands[0].shape[0]}, "sequence_lens");
  }
  return all_outputs(iterate(node, operands[0].shape[0], {}, [&](const Expr& sample, const Values&) {
    Tensors parts;
    for (const Tensor& x : operands) parts.push_back(ops::take(b, x, 0, sample));
    if (!lengths.defined()) return Trip{.rows = scan_operands(node, parts)};
    return Trip{.rows = scan_prefix(node, parts, b.read_ints(ops::take(b, lengths, 0, sample))[0])};
  }));
}

}  // namespace

void add_loop_operators(Registry& registry) {
  registry.add("Loop", 1, loop);
  registry.add("Scan", 8, scan_batch);
  registry.add("Scan", 9, scan);
}

}  // namespace isorun::compiler::import::onnx
