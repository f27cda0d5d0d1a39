#include "compiler/import/onnx/dynamic_lengths.h"

#include "compiler/import/onnx/alternatives.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

/// Enough for the pads of eight dimensions.
constexpr size_t kLongestList = 16;

bool has_declared_ranks(const NodeContext& node, const Values& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&outputs[i]);
    if (tensor && node.declared_rank(i).value_or(tensor->rank()) != tensor->rank()) return false;
  }
  return true;
}

/// With `trusts_ranks`, the lengths that give other ranks than the declared ones are left out, unless a run brings one.
Values lower_for_each_length(NodeContext& node, NodeLowering lower, size_t input, bool trusts_ranks = true) {
  Builder& b = node.builder;
  const Expr length = node.input(input).elements();
  const auto lower_for = [&](size_t count) {
    NodeContext fixed = node.with_input(input, ops::reshape(b, node.input(input), {count}));
    return lower_for_any_length(fixed, lower).values;
  };
  Alternatives alternatives(b);
  Exprs valid;
  std::vector<size_t> undeclared;
  std::string failure;
  for (size_t count = 0; count <= std::max(kLongestList, node.output_count()); ++count) {
    if (b.decide(eq(length, count)) == false) continue;
    const std::optional<std::string> why = alternatives.add(eq(length, count), [&] {
      Values outputs = lower_for(count);
      if (!trusts_ranks || has_declared_ranks(node, outputs)) return outputs;
      undeclared.push_back(count);
      user_error("it does not give the declared rank");
    });
    if (!why) valid.emplace_back(count);
    if (why && (count <= 1 || failure.empty())) failure = *why;
  }
  if (valid.empty() && !undeclared.empty()) return lower_for_each_length(node, lower, input, false);
  if (valid.empty()) user_error("input {} has a dynamic length, and no short one is valid: {}", input, failure);
  for (const size_t count : undeclared) {
    if (node.rank_choices().decide(b, eq(length, count), false) == true) return lower_for(count);
  }
  b.check(ops::is_among(length, valid), "input {} cannot have {} elements", {input, length});
  return alternatives.join();
}

}  // namespace

Outputs lower_for_any_length(NodeContext& node, NodeLowering lower) {
  try {
    return lower(node);
  } catch (const DynamicLength& open) {
    return lower_for_each_length(node, lower, open.input);
  }
}

}  // namespace isorun::compiler::import::onnx
