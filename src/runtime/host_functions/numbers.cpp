// Conversions between strings and numbers. No locale affects them.
#include <cmath>

#include "base/error.h"
#include "base/os/numbers.h"
#include "base/scalar.h"
#include "base/text.h"
#include "runtime/host_functions/functions.h"

namespace isorun::runtime::host_functions {
namespace {

template <typename Number>
std::optional<Number> parse_whole(std::string_view text) {
  Number value{};
  const auto [end, error] = os::read_number(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// What does not read as a Number, such as "100.5" as an integer or "1e99" as a float, is read wider and then cast.
template <typename Number>
Bits parse_number(std::string_view given, DType type) {
  std::string_view text = given.substr(0, given.find_last_not_of(' ') + 1);
  if (!text.empty()) text.remove_prefix(text.find_first_not_of(' '));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (const std::optional<Number> value = parse_whole<Number>(text)) {
    return load_scalar(type, reinterpret_cast<const std::byte*>(&*value));
  }
  if (const auto value = parse_whole<long double>(text)) return from_double(type, static_cast<double>(*value));
  user_error("{} is not a number", quoted_text(given));
}

template <typename Number>
HostFunction parser_of(DType type) {
  return [type](Operands operands) -> Results {
    const std::vector<std::string_view> strings = strings_of(operands[0]);
    const FreshBytes numbers(strings.size() * sizeof(Number));
    for (size_t i = 0; i < strings.size(); ++i) {
      store_scalar(type, parse_number<Number>(strings[i], type), &numbers.writable[i * sizeof(Number)]);
    }
    return {{type, text_shape(operands[0]), numbers.bytes}};
  };
}

/// Floats get the fewest digits that read back as the same number.
std::string number_text(DType type, Bits bits) {
  if (!is_float(type)) return is_signed(type) ? std::to_string(static_cast<int64_t>(bits)) : std::to_string(bits);
  const double value = to_double(type, bits);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
  return type == DType::F64 ? format("{}", value) : format("{}", static_cast<float>(value));
}

}  // namespace

HostFunction text_parse(Attributes attributes) {
  const std::string& name = attributes[0];
  if (name == to_string(DType::F32)) return parser_of<float>(DType::F32);
  if (name == to_string(DType::F64)) return parser_of<double>(DType::F64);
  if (name == to_string(DType::I64)) return parser_of<int64_t>(DType::I64);
  if (name == to_string(DType::U64)) return parser_of<uint64_t>(DType::U64);
  user_error("text_parse cannot give {}", name);
}

HostFunction text_format(Attributes) {
  return [](Operands operands) -> Results {
    const HostTensor& numbers = operands[0];
    std::vector<std::string> strings;
    for (size_t offset = 0; offset < numbers.bytes.size(); offset += byte_size(numbers.type)) {
      strings.push_back(number_text(numbers.type, load_scalar(numbers.type, numbers.bytes.data() + offset)));
    }
    return {make_text(numbers.shape, strings)};
  };
}

}  // namespace isorun::runtime::host_functions
