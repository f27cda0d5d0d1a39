#include "base/json.h"

#include "support/files.h"

namespace isorun {
namespace {

using test::fails_with;

std::string nested(int depth) { return std::string(depth, '[') + std::string(depth, ']'); }

TEST(Json, DeepNestingIsRefused) {
  EXPECT_EQ(parse_json(nested(100)).dump(), nested(100));
  const std::string deep = R"({"a": )" + nested(1000000) + R"(, "b": 1})";
  EXPECT_TRUE(fails_with<UserError>("nest more than 100 deep", [&] { parse_json(deep); }));
  EXPECT_FALSE(parse_json(deep, /*is_strict=*/false).contains("b"));
}

TEST(Json, BracketsInStringsAreNoNesting) {
  const Json texts = {"\\", "\"" + std::string(200, '['), std::string(200, ']')};
  EXPECT_EQ(parse_json(texts.dump()), texts);
  EXPECT_THROW(parse_json("[" + texts.dump() + "," + nested(100) + "]"), UserError);
}

TEST(Json, NumbersThatFitAreRead) {
  EXPECT_EQ(parse_json("[-2147483648, 2147483647, 1e3]").get<std::vector<int32_t>>(),
            (std::vector<int32_t>{INT32_MIN, INT32_MAX, 1000}));
  EXPECT_EQ(parse_json("18446744073709551615").get<uint64_t>(), UINT64_MAX);
}

TEST(Json, NumbersThatDoNotFitAreRefused) {
  EXPECT_TRUE(fails_with<UserError>("4294967297 is out of range", [] { parse_json("4294967297").get<int32_t>(); }));
  EXPECT_THROW(parse_json("[1e300]").get<std::vector<size_t>>(), UserError);
  EXPECT_THROW(parse_json(R"({"size": -1})").value("size", size_t{0}), UserError);
  EXPECT_THROW(parse_json("9223372036854775808.0").get<int64_t>(), UserError);
}

}  // namespace
}  // namespace isorun
