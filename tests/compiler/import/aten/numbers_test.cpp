#include "compiler/import/aten/numbers.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "support/files.h"

namespace isorun::compiler::import::aten {
namespace {

Expr value_of(std::string_view text) {
  return evaluate_python(text, [](const std::string& name) {
    return name == "s0" ? Expr(7) : name == "L['x']['k'].size()[1]" ? Expr(12) : Expr();
  });
}

TEST(PythonNumbers, ReadsSizesAsSymPyPrintsThem) {
  EXPECT_EQ(value_of("Symbol('s0', positive=True, integer=True)").as_int(), 7);
  EXPECT_EQ(value_of("Add(Mul(Integer(2), Symbol('s0', integer=True), Integer(3)), Integer(-1))").as_int(), 41);
  EXPECT_EQ(value_of("FloorDiv(Integer(-7), Integer(2))").as_int(), -4);
  EXPECT_EQ(value_of("Pow(Symbol('s0'), Integer(2))").as_int(), 49);
  EXPECT_EQ(value_of("TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Symbol('s0'))))").as_int(), 10);
  EXPECT_EQ(symbol_name("Symbol('s31', positive=True)"), "s31");
  EXPECT_EQ(symbol_name("Mul(Integer(2), Symbol('s31'))"), "");
}

TEST(PythonNumbers, ReadsGuardsWithPythonsPrecedence) {
  for (const char* holds : {"L['x']['k'].size()[1] % 4 == 0", "2 + 3*s0 == 23 and not s0 < 2", "-s0 // 2 == -4",
                            "-2**2 == -4", "2 <= s0 <= 7", "s0 < 0 or max(1, s0 - 1) == 6", "s0 / 2 == 3.5",
                            "math.ceil(s0 / 2) == 4", "(1 if s0 > 9 else 2) == 2", "s0 - 2 - 1 == 4", "1e-1 < 1"}) {
    EXPECT_TRUE(value_of(holds).defined() && value_of(holds).is_true()) << holds;
  }
  EXPECT_TRUE(value_of("2 <= s0 <= 6").is_false());
}

TEST(PythonNumbers, WhatIsNotKnownHasNoValue) {
  for (const char* text : {"", "s1 + 1", "open('x')", "s0 +", "(s0", "s0 s0", "Symbol(", "L['x'", "1.2.3", "max()"}) {
    EXPECT_FALSE(value_of(text).defined()) << text;
  }
  EXPECT_TRUE(test::fails_with<UserError>("nested", [] { value_of(std::string(10000, '(')); }));
}

}  // namespace
}  // namespace isorun::compiler::import::aten
