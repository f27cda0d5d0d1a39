#include "compiler/import/onnx/dynamic_lengths.h"

#include "compiler/import/onnx/alternatives.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

/// Enough for the pads of eight dimensions.
constexpr size_t kLongestList = 16;

void require_declared_ranks(const NodeContext& node, const Values& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&outputs[i]);
    if (tensor && node.declared_rank(i).value_or(tensor->rank()) != tensor->rank()) {
      user_error("none gives the declared rank");
    }
  }
}

Values lower_for_each_length(NodeContext& node, NodeLowering lower, size_t input) {
  Builder& b = node.builder;
  const Expr length = node.input(input).elements();
  Alternatives alternatives(b);
  Exprs valid;
  std::string failure;
  for (size_t count = 0; count <= std::max(kLongestList, node.output_count()); ++count) {
    if (b.decide(eq(length, count)) == false) continue;
    const std::optional<std::string> why = alternatives.add(eq(length, count), [&] {
      NodeContext fixed = node.with_input(input, ops::reshape(b, node.input(input), {count}));
      Values outputs = lower_for_any_length(fixed, lower).values;
      require_declared_ranks(node, outputs);
      return outputs;
    });
    if (!why) valid.emplace_back(count);
    if (why && (count <= 1 || failure.empty())) failure = *why;
  }
  if (valid.empty()) user_error("input {} has a dynamic length, and no short one is valid: {}", input, failure);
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
