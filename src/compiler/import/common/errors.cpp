#include "compiler/import/common/errors.h"

#include <span>

namespace isorun::compiler::import {
namespace {

constexpr size_t kNodesShown = 3;

std::string list_nodes(const std::vector<std::string_view>& names) {
  const auto shown = std::span(names).first(std::min(names.size(), kNodesShown));
  const std::string text = join(shown, ", ", [](std::string_view name) { return isorun::format("\"{}\"", name); });
  if (names.size() == 1) return "node " + text;
  if (names.size() == shown.size()) return "nodes " + text;
  return isorun::format("nodes {} and {} more", text, names.size() - shown.size());
}

}  // namespace

bool has_word(std::string_view words, std::string_view word) {
  return isorun::format(" {} ", words).find(isorun::format(" {} ", word)) != std::string::npos;
}

void refuse_unsupported(const Unsupported& operators) {
  if (operators.empty()) return;
  const std::string lines = join(operators, "\n  ", [](const auto& entry) {
    return isorun::format("{} in {}", entry.first, list_nodes(entry.second));
  });
  if (operators.size() == 1) user_error("unsupported operator {}", lines);
  user_error("{} unsupported operators:\n  {}", operators.size(), lines);
}

}  // namespace isorun::compiler::import
