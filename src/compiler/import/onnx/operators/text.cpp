#include "compiler/ops/text.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs string_concat(NodeContext& node) {
  return Value(ops::text_concat(node.builder, node.text_input(0), node.text_input(1)));
}

Outputs string_split(NodeContext& node) {
  const auto [parts, counts] =
      ops::text_split(node.builder, node.text_input(0), node.text("delimiter", ""), node.integer("maxsplit", -1));
  return Values{parts, counts};
}

Outputs regex_full_match(NodeContext& node) {
  return ops::text_match(node.builder, node.text_input(0), node.text("pattern"));
}

Outputs string_normalizer(NodeContext& node) {
  using ops::CaseChange;
  Builder& b = node.builder;
  const Text& x = node.text_input(0);
  const Shape shape = x.shape();
  if (shape.empty() || shape.size() > 2) user_error("the input must be [C] or [1,C], but is {}", describe(x));
  if (shape.size() == 2) b.check(eq(shape[0], 1), "the input must have one row, not {}", {shape[0]});
  const auto change = node.choice<CaseChange>(
      "case_change_action", {{"NONE", CaseChange::Keep}, {"LOWER", CaseChange::Lower}, {"UPPER", CaseChange::Upper}});
  const Text kept = ops::text_normalize(b, x, change, node.texts("stopwords"), node.flag("is_case_sensitive"));
  return Value(shape.size() == 1 ? kept : Text{ops::unsqueeze(b, kept.bytes, {0})});
}

Outputs tokenizer(NodeContext& node) {
  ops::Tokens tokens{.patterns = node.texts("separators"),
                     .fewest_characters = node.integer("mincharnum"),
                     .is_marked = node.integer("mark") != 0,
                     .padding = node.text("pad_value")};
  if (tokens.fewest_characters < 1) user_error("mincharnum must be positive, not {}", tokens.fewest_characters);
  tokens.are_separators = !tokens.patterns.empty();
  if (!tokens.are_separators) tokens.patterns = {node.text("tokenexp")};
  if (tokens.patterns.size() == 1 && tokens.patterns[0] == (tokens.are_separators ? "" : ".")) tokens.patterns.clear();
  return Value(ops::text_tokenize(node.builder, node.text_input(0), tokens));
}

}  // namespace

void add_text_operators(Registry& registry) {
  registry.add("StringConcat", 20, string_concat);
  registry.add("StringSplit", 20, string_split);
  registry.add("RegexFullMatch", 20, regex_full_match);
  registry.add("StringNormalizer", 10, string_normalizer);
  registry.add("com.microsoft", "Tokenizer", 1, tokenizer);
}

}  // namespace isorun::compiler::import::onnx
