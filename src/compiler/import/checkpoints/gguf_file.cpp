#include "compiler/import/checkpoints/gguf_file.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/host_tensor.h"

namespace isorun::compiler::import::checkpoints {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr int64_t kDefaultAlignment = 32;
constexpr uint32_t kMostDimensions = 4;
constexpr uint64_t kLongestKeptList = 1 << 12;
constexpr uint64_t kMostEntries = 1 << 20;
constexpr int kDeepestList = 8;

enum class ValueType : uint8_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, List, U64, I64, F64 };

/// GGML's names for the types of tensors, by their numbers. Those that it has withdrawn have none.
constexpr std::string_view kTensorTypes[] = {
    "f32",   "f16",    "q4_0",  "q4_1", "",     "",        "q5_0",   "q5_1",    "q8_0",  "q8_1",   "q2_k",
    "q3_k",  "q4_k",   "q5_k",  "q6_k", "q8_k", "iq2_xxs", "iq2_xs", "iq3_xxs", "iq1_s", "iq4_nl", "iq3_s",
    "iq2_s", "iq4_xs", "i8",    "i16",  "i32",  "i64",     "f64",    "iq1_m",   "bf16",  "",       "",
    "",      "tq1_0",  "tq2_0", "",     "",     "",        "mxfp4",  "nvfp4",   "q1_0",  "q2_0"};

/// Reads the header from front to back.
class Cursor {
 public:
  explicit Cursor(const Bytes& file) : file_(file) {}

  size_t offset() const { return offset_; }

  std::string_view take(uint64_t bytes) {
    if (bytes > file_.size() - offset_)
      user_error("the file ends inside its header, so it is truncated or corrupt; download it again");
    const std::string_view taken(reinterpret_cast<const char*>(file_.data()) + offset_, bytes);
    offset_ += bytes;
    return taken;
  }

  template <typename Number>
  Number number() {
    Number value;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  std::string_view text() { return take(number<uint64_t>()); }

  /// A number of things that each take a byte at least.
  uint64_t count(std::string_view things, uint64_t most = UINT64_MAX) {
    const auto value = number<uint64_t>();
    if (value > std::min<uint64_t>(most, file_.size() - offset_))
      user_error("the header lists {} {}, so the file is truncated or corrupt; download it again", value, things);
    return value;
  }

  ValueType value_type() {
    const auto code = number<uint32_t>();
    if (code > static_cast<uint32_t>(ValueType::F64))
      user_error("a setting has the unknown type {}, so the file is corrupt; download it again", code);
    return static_cast<ValueType>(code);
  }

 private:
  const Bytes& file_;
  size_t offset_ = 0;
};

Json read_value(Cursor& cursor, ValueType type, int depth = 0);

/// Null for a list that is not kept.
Json read_list(Cursor& cursor, int depth) {
  if (depth == kDeepestList) user_error("the lists of a setting nest more than {} deep", kDeepestList);
  const ValueType type = cursor.value_type();
  const uint64_t count = cursor.count("items of a list");
  const bool is_kept = count <= kLongestKeptList && type != ValueType::String && type != ValueType::List;
  Json list = is_kept ? Json::array() : Json();
  for (uint64_t i = 0; i < count; ++i) {
    Json item = read_value(cursor, type, depth + 1);
    if (is_kept) list.push_back(std::move(item));
  }
  return list;
}

Json read_value(Cursor& cursor, ValueType type, int depth) {
  switch (type) {
    case ValueType::U8: return cursor.number<uint8_t>();
    case ValueType::I8: return cursor.number<int8_t>();
    case ValueType::U16: return cursor.number<uint16_t>();
    case ValueType::I16: return cursor.number<int16_t>();
    case ValueType::U32: return cursor.number<uint32_t>();
    case ValueType::I32: return cursor.number<int32_t>();
    case ValueType::U64: return cursor.number<uint64_t>();
    case ValueType::I64: return cursor.number<int64_t>();
    case ValueType::F32: return cursor.number<float>();
    case ValueType::F64: return cursor.number<double>();
    case ValueType::Bool: return cursor.number<uint8_t>() != 0;
    case ValueType::String: return cursor.text();
    case ValueType::List: break;
  }
  return read_list(cursor, depth);
}

std::vector<std::string_view> read_vocabulary(Cursor& cursor) {
  if (cursor.value_type() != ValueType::List || cursor.value_type() != ValueType::String)
    user_error("the tokens are not a list of strings, so the file is corrupt; download it again");
  std::vector<std::string_view> tokens;
  for (uint64_t left = cursor.count("tokens"); left > 0; --left) tokens.push_back(cursor.text());
  return tokens;
}

void set_type(StoredWeight& tensor, uint32_t code) {
  const std::string_view name = code < std::size(kTensorTypes) ? kTensorTypes[code] : "";
  for (const DType type : {DType::F32, DType::F16, DType::BF16}) {
    tensor.type = type;
    if (to_string(type) == name) return;
  }
  tensor.type = DType::U8;
  try {
    tensor.format = &ops::find_block_format(name.empty() ? format("number {}", code) : std::string(name));
  } catch (const UserError& error) {
    user_error("tensor \"{}\": {}; use a file in one of those, or in f16", tensor.name, error.what());
  }
}

size_t stored_bytes(const StoredWeight& tensor) {
  std::vector<int64_t> shape = tensor.shape;
  if (const ops::BlockFormat* format = tensor.format) {
    if (shape.empty() || shape.back() % format->elements != 0) {
      user_error("the rows of tensor \"{}\", [{}], are not whole blocks of {}", tensor.name, join(shape, ","),
                 format->name);
    }
    shape.back() /= format->elements;
    shape.push_back(format->bytes);
  }
  const std::optional<size_t> bytes = tensor_bytes(tensor.type, shape);
  if (!bytes) user_error("tensor \"{}\" has the impossible shape [{}]", tensor.name, join(tensor.shape, ","));
  return *bytes;
}

/// Gives the offset of its bytes among those of all tensors.
uint64_t read_tensor_entry(Cursor& cursor, StoredWeight& tensor) {
  tensor.name = cursor.text();
  const auto rank = cursor.number<uint32_t>();
  if (rank > kMostDimensions) user_error("a tensor has {} dimensions, so the file is corrupt; download it again", rank);
  for (uint32_t i = 0; i < rank; ++i) tensor.shape.insert(tensor.shape.begin(), cursor.number<int64_t>());
  set_type(tensor, cursor.number<uint32_t>());
  return cursor.number<uint64_t>();
}

void require_known_version(uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version != 0 && (version & 0xffff) == 0) user_error("the file is big-endian; use the little-endian one");
  user_error("the file is of GGUF version {}, and isorun reads 2 and 3; convert the model again", version);
}

}  // namespace

bool is_gguf(const Bytes& file) {
  return std::string_view(reinterpret_cast<const char*>(file.data()), file.size()).starts_with(kMagic);
}

GgufFile read_gguf_file(const Bytes& file) {
  Cursor cursor(file);
  if (cursor.take(kMagic.size()) != kMagic) user_error("it is not a GGUF file");
  require_known_version(cursor.number<uint32_t>());
  const uint64_t tensors = cursor.count("tensors", kMostEntries);
  GgufFile gguf;
  for (uint64_t left = cursor.count("settings", kMostEntries); left > 0; --left) {
    const std::string_view name = cursor.text();
    if (name == "tokenizer.ggml.tokens") {
      gguf.vocabulary = read_vocabulary(cursor);
    } else {
      gguf.metadata.set(name, read_value(cursor, cursor.value_type()));
    }
  }
  std::vector<uint64_t> offsets;
  while (offsets.size() < tensors) offsets.push_back(read_tensor_entry(cursor, gguf.tensors.emplace_back()));
  gguf.header = file.slice(0, cursor.offset());

  const auto alignment = static_cast<uint64_t>(gguf.metadata.size("general.alignment", kDefaultAlignment));
  if (!std::has_single_bit(alignment)) user_error("the alignment, {}, is not a power of two", alignment);
  const uint64_t start = std::min<uint64_t>((cursor.offset() + alignment - 1) / alignment * alignment, file.size());
  uint64_t end = 0;
  for (size_t i = 0; i < offsets.size(); ++i) {
    StoredWeight& tensor = gguf.tensors[i];
    const size_t bytes = stored_bytes(tensor);
    if (offsets[i] > file.size() - start || bytes > file.size() - start - offsets[i])
      user_error("the file ends before tensor \"{}\" does, so it is truncated; download it again", tensor.name);
    if (offsets[i] < end)
      user_error("tensor \"{}\" overlaps the one before it, so the file is corrupt; download it again", tensor.name);
    end = offsets[i] + bytes;
    tensor.bytes = file.slice(start + offsets[i], bytes);
  }
  return gguf;
}

}  // namespace isorun::compiler::import::checkpoints
