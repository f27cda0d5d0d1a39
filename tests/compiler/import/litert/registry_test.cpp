#include "compiler/import/litert/registry.h"

#include <fstream>

#include "compiler/import/litert/builtin_names.h"
#include "support/files.h"

namespace isorun::compiler::import::litert {
namespace {

constexpr std::string_view kTableHeading = "## Supported operators\n";

std::string names_with(Treatment treatment) {
  std::vector<std::string_view> names;
  for (const auto& [name, entry] : Registry::built_in().operators()) {
    if (entry.treatment == treatment) names.push_back(name);
  }
  return join(names, ", ");
}

std::string missing_builtins() {
  std::vector<std::string> names;
  for (int32_t code = 0; !builtin_name(code).starts_with("builtin "); ++code) {
    const std::string name = builtin_name(code);
    const bool is_operator = name != "CUSTOM" && name != "DELEGATE" && !name.starts_with("PLACEHOLDER");
    if (is_operator && !name.starts_with("STABLEHLO") && !Registry::built_in().find(name)) names.push_back(name);
  }
  return join(names, ", ");
}

std::string operator_table() {
  return isorun::format(
      "{}\nThis section is generated from the registry, by `ISORUN_UPDATE_DOCS=1 "
      "build/release/test-bin/import_litert_test`.\nThere are {} in all.\n\n"
      "| quantised tensors are | operators |\n| --- | --- |\n"
      "| computed on as LiteRT's kernel does | {} |\n| computed on as they are stored | {} |\n"
      "| only moved or made, as are complex ones | {} |\n| computed on in f32, and the result is rounded | {} |\n\n"
      "Not supported: {}, the other STABLEHLO builtins, and other custom and Flex operators.\n",
      kTableHeading, Registry::built_in().operators().size(), names_with(Treatment::Quantized),
      names_with(Treatment::Stored), names_with(Treatment::Opaque), names_with(Treatment::Real), missing_builtins());
}

TEST(LiteRtRegistry, IsWhatTheDocsList) {
  const std::string page = test::text_of(map_file(ISORUN_LITERT_PAGE));
  const std::string current = page.substr(0, page.find(kTableHeading)) + operator_table();
  if (std::getenv("ISORUN_UPDATE_DOCS")) std::ofstream(ISORUN_LITERT_PAGE) << current;
  EXPECT_TRUE(test::text_of(map_file(ISORUN_LITERT_PAGE)) == current) << "run this test with ISORUN_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace isorun::compiler::import::litert
