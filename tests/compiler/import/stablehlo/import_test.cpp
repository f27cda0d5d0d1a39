#include "compiler/import/stablehlo/import.h"

#include <fstream>
#include <set>

#include "compiler/import/stablehlo/module.h"
#include "compiler/import/stablehlo/parser.h"
#include "compiler/import/stablehlo/registry.h"
#include "support/files.h"

namespace isorun::compiler::import::stablehlo {
namespace {

constexpr std::string_view kTableHeading = "## Supported operators\n";

constexpr std::string_view kPretty = R"(#where = loc("image")
module @m attributes {mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<?x2xf32> {a.b = #x.y<[{"]"}]>} loc(#where)) -> (tensor<?xf32> {jax.result_info = "sum"}) {
    %zero = stablehlo.constant dense<"0x00000000"> : tensor<f32> loc(callsite("f"("g.py":1:2 to :9) at #where))
    %0 = stablehlo.reduce(%arg0 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<?x2xf32>, tensor<f32>) -> tensor<?xf32>
    return %0 : tensor<?xf32>
  }
})";

constexpr std::string_view kGeneric = R"(!scalar = tensor<f32>
"builtin.module"() <{sym_name = "m"}> ({
  "func.func"() <{function_type = (tensor<?x2xf32>) -> tensor<?xf32>, res_attrs = [{jax.result_info = "sum"}], sym_name = "main"}> ({
  ^bb0(%x: tensor<?x2xf32> loc("image")):
    %0 = "stablehlo.constant"() <{value = dense_resource<zero> : !scalar}> : () -> !scalar
    %1 = "stablehlo.reduce"(%x, %0) <{dimensions = array<i64: 1>}> ({
    ^bb0(%a: !scalar, %b: !scalar):
      %2 = "stablehlo.add"(%a, %b) : (!scalar, !scalar) -> !scalar
      "stablehlo.return"(%2) : (!scalar) -> ()
    }) : (tensor<?x2xf32>, !scalar) -> tensor<?xf32>
    "func.return"(%1) : (tensor<?xf32>) -> ()
  }) : () -> ()
}) : () -> ()
{-# dialect_resources: { builtin: { zero: "0x0400000000000000" } } #-})";

Bytes bytes_of(std::string_view text) { return Bytes::copy_of(std::as_bytes(std::span(text))); }

tensor::Program import_text(std::string_view text) { return import_stablehlo(bytes_of(text), {.path = "m.mlir"}); }

std::string refusal_of(std::string_view text) {
  try {
    import_text(text);
  } catch (const UserError& error) {
    return error.what();
  }
  return "";
}

/// The body starts in line 2.
std::string main_with(std::string_view body) {
  return isorun::format("func.func @main(%x: tensor<2x3xf32>) {{\n{}\nreturn\n}}", body);
}

TEST(StableHlo, BothFormsGiveOneFunction) {
  const tensor::Function pretty = import_text(kPretty).functions.at(0);
  const tensor::Function generic = import_text(kGeneric).functions.at(0);
  EXPECT_EQ(to_string(pretty), to_string(generic));
  EXPECT_EQ(generic.inputs.at(0).name, "image");
  EXPECT_EQ(pretty.inputs.at(0).name, "image");
  EXPECT_EQ(pretty.outputs.at(0).name, "sum");
}

TEST(StableHlo, TakesAByteOrderMarkAndWindowsLineEnds) {
  std::string text = "\xEF\xBB\xBF// A comment.\r\n";
  for (const char c : kPretty) text += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_TRUE(is_mlir_text(bytes_of(text)));
  EXPECT_EQ(import_text(text).functions.size(), 1);
  EXPECT_FALSE(is_mlir_text(bytes_of("# A heading\n")));
}

TEST(StableHlo, MeshesAndForeignAttributesAreSkipped) {
  const std::string text =
      "sdy.mesh @mesh = <[\"a\"=1]>\n" +
      main_with("%0 = stablehlo.abs %x {x.a = @m::@f, x.b = 0x10000000000 : i128} : tensor<2x3xf32>");
  EXPECT_TRUE(is_mlir_text(bytes_of(text)));
  EXPECT_EQ(refusal_of(text), "");
}

TEST(StableHlo, AFileCutAnywhereIsRefusedWithAPlace) {
  for (const std::string_view text : {kPretty, kGeneric}) {
    for (size_t size = text.find("module"); size < text.size(); ++size) {
      const std::string message = refusal_of(text.substr(0, size + 1));
      if (size + 1 < text.size()) EXPECT_TRUE(message.starts_with("m.mlir:") && std::isdigit(message[7])) << message;
    }
  }
}

TEST(StableHlo, ADamagedFileIsTakenOrRefusedButNeverCrashes) {
  int refused = 0;
  for (size_t place = 0; place < kGeneric.size(); ++place) {
    std::string text(kGeneric);
    text[place] = "9-?,)x"[place % 6];
    refused += refusal_of(text).empty() ? 0 : 1;
  }
  EXPECT_GT(refused, kGeneric.size() / 2);
}

TEST(StableHlo, FaultsHaveALineAColumnAndACause) {
  const std::pair<std::string, std::string> faults[] = {
      {"%0 = stablehlo.abs %y : tensor<2x3xf32>", "2:20: %y is not defined"},
      {"%x = stablehlo.abs %x : tensor<2x3xf32>", "2:1: %x is defined twice"},
      {"%0 = stablehlo.abs %x : tensor<3x2xf32>", "2:1: stablehlo.abs: a value of f32[2,3] is declared as f32[3,2]"},
      {"%0 = stablehlo.not %x : tensor<2x3xf32>", "2:1: stablehlo.not: it does not take elements of f32"},
      {"%0 = stablehlo.constant dense<[1, 2]> : tensor<3xi8>", "2:31: this list has 2 items, but its type says 3"},
      {"%0 = stablehlo.constant dense<300> : tensor<i8>", "2:31: 300 is not a value of i8"},
      {"%0 = stablehlo.constant dense<\"0x0G\"> : tensor<i8>", "2:35: this is not a hexadecimal digit"},
      {"%0 = stablehlo.constant dense_resource<__elided__> : tensor<i8>", "2:39: this constant was left out"},
      {"%0 = stablehlo.reverse %x, dims = [2] : tensor<2x3xf32>", "2:1: stablehlo.reverse: dimensions is [2]"},
      {"call @main(%x) : (tensor<2x3xf32>) -> ()", "2:1: func.call: recursive functions are not supported"},
      {"\"a.b\"() {c = " + std::string(5000, '['), "2:63: this is nested more than 100 deep"},
  };
  for (const auto& [body, message] : faults) {
    const std::string refusal = refusal_of(main_with(body));
    EXPECT_TRUE(refusal.starts_with("m.mlir:" + message)) << refusal;
  }
}

TEST(StableHlo, AllThatIsUnsupportedIsListedAtOnce) {
  EXPECT_EQ(refusal_of(main_with(
                R"(%0 = stablehlo.uniform_quantize %x : (tensor<2x3xf32>) -> tensor<2x3xcomplex<f64>>
%1 = linalg.frob ins(%x : tensor<2x3xf32>) { ^bb0: any thing } -> tensor<f32>
%2 = stablehlo.custom_call @mine(%1) : (tensor<f32>) -> tensor<f32>)")),
            "m.mlir: 4 unsupported operators and types:\n  custom call @mine at 4:1\n  operator linalg.frob at 3:1\n"
            "  operator stablehlo.uniform_quantize at 2:1\n  type complex<f64> at 2:1");
}

TEST(StableHlo, PublicFunctionsAreEntryPointsAndMainIsFirst) {
  const tensor::Program program =
      import_text("func.func @a() { return }\nfunc.func private @b() { return }\nfunc.func @main() { return }");
  EXPECT_EQ(join(program.functions, ",", [](const tensor::Function& function) { return function.name; }), "main,a");
}

TEST(StableHlo, InputsAreNamedAfterTheFunctionThatJaxWrapped) {
  const tensor::Program program = import_text(R"(
    func.func @main(%arg0: tensor<?xf32> loc(unknown)) {
      %0 = stablehlo.get_dimension_size %arg0, dim = 0 : (tensor<?xf32>) -> tensor<i32>
      call @_wrapped_jax_export_main(%0, %arg0) : (tensor<i32>, tensor<?xf32>) -> ()
      return
    }
    func.func private @_wrapped_jax_export_main(%arg0: tensor<i32>, %arg1: tensor<?xf32> loc("x")) { return })");
  EXPECT_EQ(program.functions.at(0).inputs.at(0).name, "x");
}

TEST(StableHlo, DynamicSizesAreSharedOnlyIfTheyMustBeEqual) {
  const tensor::Function function = import_text(R"(
    func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>, %c: tensor<?xf32>) -> tensor<?xf32> {
      %0 = stablehlo.add %a, %c : tensor<?xf32>
      return %0 : tensor<?xf32>
    })")
                                        .functions.at(0);
  const auto shape = [&](size_t i) { return function.values[function.body.parameters[i]].shape; };
  EXPECT_TRUE(shape(0) == shape(2));
  EXPECT_TRUE(shape(0) != shape(1));
}

void collect_operators(const Region& region, std::set<std::string>& names) {
  for (const Operation& op : region.operations) {
    names.insert(operator_name(op));
    for (const Region& inner : op.regions) collect_operators(inner, names);
  }
}

TEST(StableHlo, EachOperatorHasASelfCheckingCase) {
  std::set<std::string> used;
  for (const auto& file : std::filesystem::directory_iterator(ISORUN_STABLEHLO_CASES)) {
    collect_operators(parse_text(test::text_of(map_file(file.path()))), used);
  }
  for (const auto& [name, entry] : Registry::built_in().operators()) {
    EXPECT_TRUE(used.contains(name)) << "add a case for " << name << " to tests/stablehlo/cases";
  }
}

std::string operator_table() {
  std::map<std::string, std::vector<std::string>> groups;
  for (const auto& [name, entry] : Registry::built_in().operators()) {
    const size_t end = name[0] == '@' ? 0 : name.find('.');
    groups[end == 0 ? "custom calls" : name.substr(0, end)].push_back(isorun::format("`{}`", name.substr(end + 1)));
  }
  std::string text = isorun::format(
      "{}\nThis section is generated from the registry, by `ISORUN_UPDATE_DOCS=1 "
      "build/release/test-bin/import_stablehlo_test`.\n\n| dialect | count | operators |\n| --- | --- | --- |\n",
      kTableHeading);
  for (const auto& [dialect, names] : groups) {
    text += isorun::format("| {} | {} | {} |\n", dialect, names.size(), join(names, ", "));
  }
  return text;
}

TEST(StableHlo, TheDocsListTheRegistry) {
  const std::string page = test::text_of(map_file(ISORUN_STABLEHLO_PAGE));
  const std::string current = page.substr(0, page.find(kTableHeading)) + operator_table();
  if (std::getenv("ISORUN_UPDATE_DOCS")) std::ofstream(ISORUN_STABLEHLO_PAGE) << current;
  EXPECT_TRUE(test::text_of(map_file(ISORUN_STABLEHLO_PAGE)) == current) << "run this test with ISORUN_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace isorun::compiler::import::stablehlo
