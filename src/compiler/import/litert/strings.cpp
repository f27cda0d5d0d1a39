#include "compiler/import/litert/strings.h"

#include "compiler/import/common/errors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/text.h"

namespace isorun::compiler::import::litert {
namespace {

constexpr std::string_view kMoveStrings =
    "BROADCAST_TO CONCATENATION EXPAND_DIMS FILL GATHER GATHER_ND PACK RANK RESHAPE REVERSE_V2 SELECT SELECT_V2 SHAPE "
    "SLICE SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK";
constexpr std::string_view kKnowStrings = "HASHTABLE_FIND HASHTABLE_IMPORT IF STABLEHLO_COMPOSITE WHILE";

Tensor compare_strings(const NodeContext& node, bool wants_equal) {
  if (node.input_count() != 2 || !node.input_info(0).is_text() || !node.input_info(1).is_text())
    user_error("it compares strings with numbers");
  const Tensor are_equal = ops::text_equal(node.builder, {node.input(0)}, {node.input(1)});
  return wants_equal ? are_equal : ops::unary(node.builder, are_equal, [](const Expr& e) { return !e; });
}

}  // namespace

Outputs lower_with_strings(NodeContext& node, FunctionRef<Outputs()> lower) {
  const std::string& op_type = node.op_type();
  std::vector<size_t> places;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (node.has_input(i) && node.input_info(i).is_text()) places.push_back(i);
  }
  bool gives_strings = false;
  for (size_t i = 0; i < node.output_count(); ++i) gives_strings |= node.output_info(i).is_text();
  if ((places.empty() && !gives_strings) || has_word(kKnowStrings, op_type)) return lower();
  if (!gives_strings && (op_type == "EQUAL" || op_type == "NOT_EQUAL"))
    return compare_strings(node, op_type == "EQUAL");
  if (places.empty() || !has_word(kMoveStrings, op_type)) user_error("strings are not supported here");
  ops::TextPool pool(node.builder);
  for (const size_t i : places) node.replace_input(i, pool.add({node.input(i)}));
  Outputs outputs = lower();
  for (size_t i = 0; i < outputs.values.size(); ++i) {
    Tensor& result = outputs.values[i].tensor;
    if (!node.output_info(i).is_text()) continue;
    ops::require_type(result, DType::I32, "a tensor of strings");
    result = pool.strings(result).bytes;
  }
  return outputs;
}

}  // namespace isorun::compiler::import::litert
