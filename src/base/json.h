#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <utility>

#include "base/error.h"

// Errors then name the key. The build sets this for its precompiled headers too.
#ifndef JSON_DIAGNOSTICS
#define JSON_DIAGNOSTICS 1
#endif
#include <nlohmann/json.hpp>

namespace isorun {

/// The text of an error, less the library's code for it: "(/cases/0/name) type must be string, but is number".
inline std::string_view json_problem(const std::exception& error) {
  const std::string_view text = error.what();
  return text.starts_with("[json.exception.") ? text.substr(text.find(' ') + 1) : text;
}

template <typename Value, typename = void>
struct JsonConverter : nlohmann::adl_serializer<Value> {};

/// The library would cast a number that does not fit, which wraps it or is undefined.
template <std::integral Value>
  requires(!std::same_as<Value, bool> && !std::same_as<Value, char>)
struct JsonConverter<Value> : nlohmann::adl_serializer<Value> {
  template <typename Tree>
  static void from_json(const Tree& json, Value& value) {
    if (json.is_number() && !fits(json)) {
      constexpr int kOverflow = 406;
      const std::string text = format("the number {} is out of range", json.dump());
      user_error("{}", json_problem(Tree::out_of_range::create(kOverflow, text, &json)));
    }
    nlohmann::adl_serializer<Value>::from_json(json, value);
  }

 private:
  template <typename Tree>
  static bool fits(const Tree& json) {
    if (json.is_number_unsigned()) return std::in_range<Value>(json.template get_ref<const uint64_t&>());
    if (json.is_number_integer()) return std::in_range<Value>(json.template get_ref<const int64_t&>());
    const double number = json.template get_ref<const double&>();
    return number >= static_cast<double>(std::numeric_limits<Value>::min()) &&
           number < std::ldexp(1.0, std::numeric_limits<Value>::digits);
  }
};

/// Keeps the order of members.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t, uint64_t, double,
                                  std::allocator, JsonConverter>;

/// Refuses text that is not JSON, or that nests so deeply that copying it could overflow the stack: by throwing, or
/// without `is_strict` by giving a value that has no members.
inline Json parse_json(std::string_view text, bool is_strict = true) {
  // The parser could count for us, but with a callback its time is quadratic in the length of a list.
  constexpr int64_t kMaxNesting = 100;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
    if (depth <= kMaxNesting) continue;
    if (is_strict) user_error("lists and objects nest more than {} deep", kMaxNesting);
    return {};
  }
  return Json::parse(text, nullptr, is_strict);
}

/// Names come from model files, so they need not be valid UTF-8.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace isorun
