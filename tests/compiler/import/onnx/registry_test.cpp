#include "compiler/import/onnx/registry.h"

#include <fstream>
#include <map>

#include "support/files.h"

namespace isorun::compiler::import::onnx {
namespace {

constexpr std::string_view kTableHeading = "## Supported operators\n";

std::string operator_table() {
  std::map<std::string_view, std::map<std::string_view, int>> first_versions;
  for (const Operator& entry : Registry::built_in().operators()) {
    first_versions[entry.domain].try_emplace(entry.name, entry.since);
  }
  std::string text = isorun::format(
      "{}\nThis section is generated from the registry, by `ISORUN_UPDATE_DOCS=1 "
      "build/release/test-bin/import_onnx_test`.\n"
      "A number is the first version of the domain in which the operator is taken, where that is not 1.\n",
      kTableHeading);
  for (const auto& [domain, operators] : first_versions) {
    const std::optional<int64_t> newest = newest_opset(domain);
    text += isorun::format("\n### {}\n\n{} in all{}.\n\n| | operators |\n| --- | --- |\n",
                           domain.empty() ? "ai.onnx" : domain, operators.size(),
                           newest ? isorun::format(", up to opset {}", *newest) : "");
    std::map<char, std::vector<std::string>> rows;
    for (const auto& [name, since] : operators) {
      rows[name[0]].push_back(since == 1 ? std::string(name) : isorun::format("{} ({})", name, since));
    }
    for (const auto& [letter, names] : rows) text += isorun::format("| {} | {} |\n", letter, join(names, ", "));
  }
  return text;
}

TEST(Registry, FindsTheNewestMeaningThatTheOpsetHas) {
  const Registry& registry = Registry::built_in();
  EXPECT_EQ(registry.find("", "Resize", 9), nullptr);
  EXPECT_EQ(registry.find("", "Resize", 10)->since, 10);
  EXPECT_EQ(registry.find("", "Resize", 19)->since, 11);
  EXPECT_EQ(registry.find("com.example", "Resize", 19), nullptr);
}

TEST(Registry, IsWhatTheDocsList) {
  const std::string page = test::text_of(map_file(ISORUN_OPERATORS_PAGE));
  const std::string current = page.substr(0, page.find(kTableHeading)) + operator_table();
  if (std::getenv("ISORUN_UPDATE_DOCS")) std::ofstream(ISORUN_OPERATORS_PAGE) << current;
  EXPECT_TRUE(test::text_of(map_file(ISORUN_OPERATORS_PAGE)) == current) << "run this test with ISORUN_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace isorun::compiler::import::onnx
