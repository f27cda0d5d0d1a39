#include "compiler/import/onnx/half_statistics.h"

#include <algorithm>

#include "compiler/import/onnx/alternatives.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::onnx {
namespace {

constexpr std::string_view kSums[] = {"GlobalAveragePool", "ReduceL1",   "ReduceL2",  "ReduceLogSum",
                                      "ReduceLogSumExp",   "ReduceMean", "ReduceSum", "ReduceSumSquare"};
constexpr std::string_view kFormulas[] = {"Abs", "Add", "Clip", "Div",        "Exp",  "Log",  "Max", "Min",
                                          "Mul", "Neg", "Pow",  "Reciprocal", "Relu", "Sqrt", "Sub"};
constexpr std::string_view kMoves[] = {"Expand", "Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"};

bool is_among(const Node& node, std::span<const std::string_view> names) {
  return node.domain.empty() && node.callee == nullptr && std::ranges::count(names, node.op_type) != 0;
}

}  // namespace

bool is_summing_reduction(const Node& node) { return is_among(node, kSums); }

bool is_plain_arithmetic(const Node& node) { return is_among(node, kFormulas) || is_among(node, kMoves); }

Values HalfStatistics::lower(NodeContext& node, FunctionRef<Values(NodeContext&)> lower) {
  const Values& given = node.unread_values();
  const Tensor* first = given.empty() ? nullptr : std::get_if<Tensor>(given.data());
  if (first == nullptr || (first->type != DType::F16 && first->type != DType::BF16)) return lower(node);
  const DType type = first->type;
  const bool sums = is_summing_reduction(node.node());
  if (!sums && !is_plain_arithmetic(node.node())) return lower(node);

  std::vector<size_t> halves;
  bool reads_statistic = false;
  bool reads_others = false;
  for (size_t i = 0; i < given.size(); ++i) {
    const Tensor* operand = std::get_if<Tensor>(&given[i]);
    if (operand == nullptr || !is_float(operand->type)) continue;
    // Operands of different types are an error that the operator must see, but for the exponent of Pow.
    if (operand->type != type && node.node().op_type != "Pow") return lower(node);
    if (operand->type == type) halves.push_back(i);
    const bool is_statistic = unrounded_.contains(operand->id);
    reads_statistic = reads_statistic || is_statistic;
    reads_others = reads_others || (!is_statistic && operand->elements().as_int() != 1);
  }
  // Moving elements that are already rounded gains nothing.
  const bool is_term = node.node().destiny == Destiny::Sum && !is_among(node.node(), kMoves);
  if (!sums && !is_term && !reads_statistic) return lower(node);

  NodeContext wide = node;
  for (const size_t i : halves) {
    const auto& operand = std::get<Tensor>(given[i]);
    const auto found = unrounded_.find(operand.id);
    wide.replace_input(i, found != unrounded_.end() ? found->second : ops::widen(node.builder, operand));
  }
  return for_each_case(node.builder, lower(wide)[0], [&](const Value& one) {
    const auto& exact = std::get<Tensor>(one);
    const Tensor rounded = ops::convert(node.builder, exact, type);
    if (sums || is_term || !reads_others) unrounded_[rounded.id] = exact;
    return Values{rounded};
  });
}

}  // namespace isorun::compiler::import::onnx
