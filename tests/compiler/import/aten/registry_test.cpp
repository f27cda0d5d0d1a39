#include "compiler/import/aten/registry.h"

#include <gtest/gtest.h>

#include <fstream>
#include <set>

#include "support/files.h"

namespace isorun::compiler::import::aten {
namespace {

constexpr std::string_view kHeading = "## Operators\n";
constexpr std::string_view kCommand = "`ISORUN_UPDATE_DOCS=1 build/release/test-bin/import_aten_test`";

/// In lines of at most 120 characters.
std::string filled(const auto& words) {
  constexpr size_t kWidth = 120;
  std::string text;
  size_t start = 0;
  for (const std::string& word : words) {
    const bool fits = text.size() - start + 1 + word.size() <= kWidth;
    if (!text.empty()) text += fits ? ' ' : '\n';
    if (!fits) start = text.size();
    text += word;
  }
  return text + "\n";
}

void expect_contents(const char* path, const std::string& current) {
  if (std::getenv("ISORUN_UPDATE_DOCS")) std::ofstream(path) << current;
  EXPECT_TRUE(test::text_of(map_file(path)) == current) << "run this test with ISORUN_UPDATE_DOCS=1";
}

std::vector<std::string> aten_targets() {
  std::vector<std::string> targets;
  for (const std::string& target : Registry::built_in().targets()) {
    if (target.starts_with("aten.")) targets.push_back(target);
  }
  return targets;
}

TEST(AtenRegistry, TheDocsListIt) {
  std::set<std::string> names;
  for (const std::string& target : aten_targets()) names.insert(format("`{}`", split_at(target, ".")[1]));
  const std::string page = test::text_of(map_file(ISORUN_PYTORCH_PAGE));
  expect_contents(
      ISORUN_PYTORCH_PAGE,
      format("{}{}\nThis section is generated from the registry, by {}.\nThe importer reads {} overloads of "
             "these {} ATen operators, and their in-place forms.\n\n{}",
             page.substr(0, page.find(kHeading)), kHeading, kCommand, aten_targets().size(), names.size(),
             filled(names)));
}

TEST(AtenRegistry, ThePythonPackageListsIt) {
  expect_contents(
      ISORUN_PYTHON_LIST,
      format("\"\"\"The ATen operators that the importer reads.\n\nGenerated from its registry, by {}.\n\"\"\"\n\n"
             "_NAMES = \"\"\"\n{}\"\"\"\nOPERATORS = frozenset(_NAMES.split())\n",
             kCommand, filled(aten_targets())));
}

TEST(AtenRegistry, FindsAnOperatorThatWorksInPlaceByItsPlainForm) {
  const Registry& registry = Registry::built_in();
  EXPECT_EQ(registry.find("aten.add_.Tensor").lower, registry.find("aten.add.Tensor").lower);
  EXPECT_TRUE(registry.find("aten.add_.Tensor").is_in_place);
  EXPECT_TRUE(registry.find("aten.__ior__.Tensor").is_in_place);
  EXPECT_FALSE(registry.find("aten.__or__.Tensor").is_in_place);
  EXPECT_FALSE(registry.find("aten.transpose_.default").is_in_place);
  EXPECT_EQ(registry.find("aten.add.out").lower, nullptr);
}

}  // namespace
}  // namespace isorun::compiler::import::aten
