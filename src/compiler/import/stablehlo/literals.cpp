#include "compiler/import/stablehlo/literals.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/host_tensor.h"
#include "base/os/numbers.h"

namespace isorun::compiler::import::stablehlo {
namespace {

constexpr size_t kAlignmentDigits = 8;

template <typename Number, typename... Base>
std::errc parse_whole(std::string_view text, Number& value, Base... base) {
  const auto [end, error] = os::read_number(text.data(), text.data() + text.size(), value, base...);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

std::optional<Bits> parse_float(std::string_view text, bool is_negative, DType type) {
  double value = 0;
  const std::errc error = parse_whole(text, value);
  if (error == std::errc::result_out_of_range) value = text.find('-') == std::string_view::npos ? INFINITY : 0;
  if (error == std::errc::invalid_argument) return std::nullopt;
  return from_double(type, is_negative ? -value : value);
}

/// Integers have no sign in MLIR, so an i8 may be written from -128 to 255.
std::optional<Bits> parse_number(std::string_view text, DType type) {
  const bool is_negative = text[0] == '-';
  if (is_negative || text[0] == '+') text.remove_prefix(1);
  const bool is_hex = text.starts_with("0x");
  if (is_float(type) && !is_hex) return parse_float(text, is_negative, type);
  uint64_t magnitude = 0;
  if (parse_whole(text.substr(is_hex ? 2 : 0), magnitude, is_hex ? 16 : 10) != std::errc()) return std::nullopt;
  const int width = type == DType::Bool ? 1 : bit_width(type);
  const uint64_t most = is_negative ? uint64_t{1} << (width - 1) : UINT64_MAX >> (64 - width);
  if (magnitude > most || (is_negative && is_float(type))) return std::nullopt;
  return is_float(type) ? magnitude : from_int(type, static_cast<int64_t>(is_negative ? -magnitude : magnitude));
}

/// Says whether all were digits. It has no branch or table, so that it vectorises: weights are most of a file.
bool decode_hex(std::string_view digits, std::span<std::byte> out) {
  const auto* __restrict in = reinterpret_cast<const uint8_t*>(digits.data());
  std::byte* __restrict bytes = out.data();
  uint8_t invalid = 0;
  const auto nibble = [&](uint8_t c) {
    invalid |= static_cast<uint8_t>((static_cast<uint8_t>(c - '0') > 9) & (static_cast<uint8_t>((c | 32) - 'a') > 5));
    return (c & 15) + (c >> 6) * 9;
  };
  for (size_t i = 0; i < out.size(); ++i) {
    const int high = nibble(in[2 * i]);
    bytes[i] = static_cast<std::byte>(high << 4 | nibble(in[2 * i + 1]));
  }
  return invalid == 0;
}

/// Gives types of less than a byte the form they have in memory.
Bytes widen_elements(const Bytes& stored, DType type, size_t count, bool is_packed) {
  const FreshBytes elements(count);
  for (size_t i = 0; i < count; ++i) {
    const int byte = std::to_integer<int>(stored.data()[is_packed ? i / 8 : i]);
    const int value = is_packed ? byte >> (i % 8) & 1 : byte;
    store_scalar(type, is_float(type) ? value & ((1 << bit_width(type)) - 1) : from_int(type, value),
                 &elements.writable[i]);
  }
  return elements.bytes;
}

void read_hex(Scanner& in, Dense& dense, size_t skipped_digits) {
  const size_t start = in.offset();
  std::string_view digits = in.raw_string();
  if (!digits.starts_with("0x") || digits.size() % 2 != 0 || digits.size() < 2 + skipped_digits) {
    in.fail_at(start, "expected a string of \"0x\" and pairs of hexadecimal digits");
  }
  digits.remove_prefix(2 + skipped_digits);
  const FreshBytes stored(digits.size() / 2);
  if (!decode_hex(digits, stored.writable)) {
    const size_t wrong = digits.find_first_not_of("0123456789abcdefABCDEF");
    in.fail_at(start + 3 + skipped_digits + wrong, "this is not a hexadecimal digit");
  }

  const DType type = dense.type.element;
  const size_t size = stored.bytes.size();
  const size_t wanted = *tensor_bytes(type, *dense.type.shape);
  // Some versions of MLIR pack eight Bools in a byte.
  const bool is_packed = type == DType::Bool && size != wanted && size == (wanted + 7) / 8;
  dense.is_splat = !is_packed && size != wanted;
  if (dense.is_splat && size != static_cast<size_t>(byte_size(type))) {
    in.fail_at(start, format("this holds {} bytes, but {} takes {}", size, type_text(type, *dense.type.shape), wanted));
  }
  const bool is_narrow = type == DType::Bool || bit_width(type) < 8;
  dense.data = tensor::Constant::stored(
      type, is_narrow ? widen_elements(stored.bytes, type, is_packed ? wanted : size, is_packed) : stored.bytes);
}

void read_nested(Scanner& in, DType type, std::span<const int64_t> shape, std::vector<std::byte>& bytes) {
  if (shape.empty()) {
    bytes.resize(bytes.size() + byte_size(type));
    return store_scalar(type, read_element(in, type), &bytes[bytes.size() - byte_size(type)]);
  }
  const size_t start = in.offset();
  int64_t count = 0;
  in.list("[", "]", [&] {
    read_nested(in, type, shape.subspan(1), bytes);
    ++count;
  });
  if (count != shape[0]) in.fail_at(start, format("this list has {} items, but its type says {}", count, shape[0]));
}

}  // namespace

Bits read_element(Scanner& in, DType type) {
  if (type == DType::Bool && in.accept_word("true")) return 1;
  if (type == DType::Bool && in.accept_word("false")) return 0;
  if (type == DType::U64 && in.accept("(")) {
    const Bits real = read_element(in, DType::F32);
    in.expect(",");
    const Bits imaginary = read_element(in, DType::F32);
    in.expect(")");
    return real | imaginary << 32;
  }
  const size_t start = in.offset();
  const std::string_view text = in.number();
  const std::optional<Bits> bits = parse_number(text, type);
  if (!bits) in.fail_at(start, format("{} is not a value of {}", text, to_string(type)));
  return *bits;
}

void read_dense(Scanner& in, Dense& dense) {
  if (in.peek() == '"') return read_hex(in, dense, 0);
  const Ints& shape = *dense.type.shape;
  std::vector<std::byte> bytes;
  if (in.peek() != '>' || std::ranges::count(shape, 0) == 0) {
    dense.is_splat = in.peek() != '[';
    read_nested(in, dense.type.element, dense.is_splat ? std::span<const int64_t>() : shape, bytes);
  }
  dense.data = tensor::Constant::stored(dense.type.element, Bytes(std::move(bytes)));
}

void read_resource(Scanner& in, Dense& dense) { read_hex(in, dense, kAlignmentDigits); }

}  // namespace isorun::compiler::import::stablehlo
