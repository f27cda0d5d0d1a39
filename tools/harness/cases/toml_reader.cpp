#include "tools/harness/cases/toml_reader.h"

namespace isorun::tools::harness {

toml::table TomlReader::parse(std::string_view contents) const {
  try {
    return toml::parse(contents);
  } catch (const toml::parse_error& error) {
    user_error("{}:{}: {}", path_, error.source().begin.line, error.description());
  }
}

void TomlReader::fail(const toml::node& node, const std::string& message) const {
  user_error("{}:{}: {}", path_, node.source().begin.line, message);
}

void TomlReader::require_version(const toml::table& file, int64_t newest) const {
  const toml::node* node = file.get("version");
  if (node == nullptr) return;
  const int64_t version = node->value_exact<int64_t>().value_or(0);
  if (version < 1) fail(*node, format("\"version\" takes a whole number from 1 to {}", newest));
  if (version > newest) {
    fail(*node, format("its format has version {}, and this isorun reads {}; use a newer isorun", version, newest));
  }
}

std::string TomlReader::text(std::string_view key, const toml::node& node) const {
  if (!node.is_string()) fail(node, format("\"{}\" takes text in quotes", key));
  return node.as_string()->get();
}

std::vector<const toml::node*> TomlReader::items(std::string_view key, const toml::node& node) const {
  if (!node.is_array()) return {&node};
  std::vector<const toml::node*> result;
  for (const toml::node& item : *node.as_array()) result.push_back(&item);
  if (result.empty()) fail(node, format("\"{}\" is an empty list", key));
  return result;
}

std::vector<std::string> TomlReader::texts(std::string_view key, const toml::node& node) const {
  std::vector<std::string> result;
  for (const toml::node* item : items(key, node)) result.push_back(text(key, *item));
  return result;
}

}  // namespace isorun::tools::harness
