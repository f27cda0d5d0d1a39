#include "format/io/npy.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "format/io/elements.h"
#include "format/io/npy_text.h"

namespace isorun::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"b1", DType::Bool}, {"i1", DType::I8},  {"i2", DType::I16}, {"i4", DType::I32}, {"i8", DType::I64},
    {"u1", DType::U8},   {"u2", DType::U16}, {"u4", DType::U32}, {"u8", DType::U64}, {"f2", DType::F16},
    {"f4", DType::F32},  {"f8", DType::F64}, {"V1", DType::U8},  {"V2", DType::U16}, {"f1", DType::F8E5M2}};

std::string_view as_text(const Bytes& bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.size(), text.find_first_not_of(characters)));
}

/// The rest of a header, which is a Python dictionary, from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t place = header.find(key);
  if (place == std::string_view::npos) user_error("the .npy header has no '{}'", key);
  return skip(header.substr(place + key.size()), "'\": ");
}

std::vector<int64_t> parse_shape(std::string_view text) {
  std::vector<int64_t> shape;
  for (text = skip(text, "( "); !text.starts_with(')');) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) user_error("the .npy header has a malformed shape");
    // Python 2 wrote an L after each number.
    text = skip(text.substr(end - text.data()), "L, ");
  }
  return shape;
}

DType parse_type(std::string_view code) {
  for (const auto& [known, type] : kTypeCodes) {
    if (known == code) return type;
  }
  user_error("the NumPy type '{}' is not supported; save an array of booleans, integers, real numbers or str", code);
}

/// The length of each string of the type "S5" or "U5"; nothing for any other type.
std::optional<int64_t> string_length(std::string_view code) {
  int64_t length = 0;
  if (!code.starts_with('S') && !code.starts_with('U')) return std::nullopt;
  std::from_chars(code.data() + 1, code.data() + code.size(), length);
  return length > 0 ? std::optional(length) : std::nullopt;
}

/// `characters` has the strings along its last dimension.
HostTensor to_text(HostTensor characters, bool is_column_major) {
  if (is_column_major) {
    // Each string is in one piece, so its characters are the first dimension in column-major order.
    const int64_t length = characters.shape.back();
    std::vector<int64_t> shape = characters.shape;
    std::ranges::rotate(shape, shape.end() - 1);
    const Bytes planes = from_column_major({characters.type, shape, characters.bytes});
    const int64_t count = std::ssize(planes) / byte_size(characters.type) / length;
    characters.bytes = from_column_major({characters.type, {count, length}, planes});
  }
  return characters.type == DType::U32 ? text_from_code_points(characters)
                                       : make_text(text_shape(characters), strings_of(characters));
}

std::string type_code(DType type) {
  const bool is_native = type == DType::F16 || !is_storage_only(type);
  const auto* entry = std::ranges::find(kTypeCodes, type, &std::pair<std::string_view, DType>::second);
  return format("{}{}", byte_size(type) == 1 ? '|' : '<',
                is_native ? std::string(entry->first) : format("V{}", byte_size(type)));
}

std::string npy_header(std::string_view code, std::span<const int64_t> shape) {
  std::string header = format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", code, join(shape, ", "),
                              shape.size() == 1 ? "," : "");
  // The elements start at a multiple of 64.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  const auto low = static_cast<char>(header.size() & 0xff);
  const auto high = static_cast<char>(header.size() >> 8);
  return std::string(kMagic) + std::string{1, 0, low, high} + header;
}

}  // namespace

bool is_npy(const Bytes& file) { return as_text(file).starts_with(kMagic); }

NamedTensor read_npy(const Bytes& file) {
  const std::string_view text = as_text(file);
  if (!is_npy(file) || text.size() < 12) user_error("not a .npy file, or a truncated one");
  const int version = static_cast<unsigned char>(text[6]);
  if (version < 1 || version > 3) user_error(".npy version {} is not supported", version);
  const size_t header_start = version == 1 ? 10 : 12;
  size_t header_size = 0;
  for (size_t i = header_start; i-- > 8;) header_size = header_size << 8 | static_cast<unsigned char>(text[i]);
  if (header_size > text.size() - header_start) user_error("the .npy file is truncated");
  const std::string_view header = text.substr(header_start, header_size);

  const std::string_view description = value_of(header, "descr");
  if (description.starts_with('[')) user_error("structured NumPy arrays are not supported");
  const std::string_view code = skip(description.substr(0, description.find_first_of("'\"")), "<>|=");
  const std::optional<int64_t> length = string_length(code);
  const DType character = code.starts_with('U') ? DType::U32 : DType::U8;
  HostTensor tensor = {length ? character : parse_type(code), parse_shape(value_of(header, "shape"))};
  if (length) tensor.shape.push_back(*length);

  const size_t start = header_start + header_size;
  const std::optional<size_t> size = tensor_bytes(tensor.type, tensor.shape);
  if (!size || *size > file.size() - start) {
    user_error("the .npy file is truncated: {} bytes cannot hold {}", file.size() - start,
               type_text(tensor.type, tensor.shape));
  }
  tensor.bytes = canonical_elements(file.slice(start, *size), tensor.type);
  if (description.starts_with('>')) tensor.bytes = swap_byte_order(tensor.bytes, tensor.type);
  const bool is_column_major = value_of(header, "fortran_order").starts_with("True");
  if (length) return {"", to_text(std::move(tensor), is_column_major)};
  if (is_column_major) tensor.bytes = from_column_major(tensor);
  return {"", std::move(tensor), code.starts_with('V')};
}

NpyParts encode_npy(const HostTensor& tensor) {
  if (!tensor.is_text) return {npy_header(type_code(tensor.type), tensor.shape), tensor.bytes};
  const std::optional<HostTensor> points = to_code_points(tensor);
  return {npy_header(format("{}{}", points ? "<U" : "|S", tensor.shape.back()), text_shape(tensor)),
          points ? points->bytes : tensor.bytes};
}

void write_npy(const std::string& path, const HostTensor& tensor) {
  const auto [header, elements] = encode_npy(tensor);
  OutputFile file(path);
  file.append(std::as_bytes(std::span(header)));
  file.append(elements.span());
  file.commit();
}

}  // namespace isorun::io
