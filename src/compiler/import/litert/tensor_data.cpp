#include "compiler/import/litert/tensor_data.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "compiler/import/litert/sparse.h"

namespace isorun::compiler::import::litert {
namespace {

using tensor::Constant;
using tensor::ConstantPtr;

constexpr size_t kMaxRank = 32;

struct ElementType {
  /// As it is in the file.
  DType stored = DType::U8;
  TensorInfo::Kind kind = TensorInfo::Kind::Numbers;
  /// Its name, if it is not supported.
  std::string_view refused;
};

/// By the codes of the schema's TensorType.
constexpr ElementType kElementTypes[] = {
    {DType::F32},
    {DType::F16},
    {DType::I32},
    {DType::U8},
    {DType::I64},
    {DType::I32, TensorInfo::Kind::Strings},
    {DType::Bool},
    {DType::I16},
    {DType::U64, TensorInfo::Kind::Complex},
    {DType::I8},
    {DType::F64},
    {.refused = "complex128"},
    {DType::U64},
    {.kind = TensorInfo::Kind::Resource},
    {.refused = "variant"},
    {DType::U32},
    {DType::U16},
    {DType::I4},
    {DType::BF16},
    {DType::I2},
    {DType::U4},
    {DType::F8E4M3FN},
    {DType::F8E5M2},
};

bool is_packed(DType type) { return is_integer(type) && bit_width(type) < 8; }

int64_t count_elements(const Ints& shape) {
  if (shape.size() > kMaxRank) user_error("it has {} dimensions", shape.size());
  int64_t bound = 1;
  for (const int64_t size : shape) {
    if (size < 0 || size > kMaxExtent / bound) user_error("its shape [{}] is negative or too large", join(shape, ","));
    bound *= std::max<int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bound;
}

/// From a member of the union QuantizationDetails.
void read_blocks(uint8_t type, const FlatTable& table, TensorInfo& info) {
  constexpr uint8_t kBlockwise = 2;
  enum Field : uint8_t { kScales, kZeroPoints, kSize, kShape };
  // A block's shape, if there is one, takes the place of its size.
  const std::vector<int32_t> shape = type == kBlockwise ? table.list<int32_t>(kShape) : std::vector<int32_t>();
  const bool spans_rows =
      !shape.empty() && std::any_of(shape.begin(), shape.end() - 1, [](int32_t size) { return size != 1; });
  if (type != kBlockwise || spans_rows || table.scalar<TensorIndex>(kZeroPoints) != kOmitted) {
    info.refusal = "custom quantisation, and blocks with zero points or along several axes, are not supported";
    return;
  }
  info.blocks = {table.scalar<TensorIndex>(kScales), shape.empty() ? table.scalar<int32_t>(kSize) : shape.back()};
  if (info.blocks->size < 1) user_error("a block size of {} is out of range", info.blocks->size);
}

void read_quantization(const FlatTable& table, TensorInfo& info) {
  enum Field : uint8_t { kScales = 2, kZeroPoints, kDetailsType, kDetails, kAxis };
  if (const auto type = table.scalar<uint8_t>(kDetailsType)) return read_blocks(type, table.table(kDetails), info);
  std::vector<float> scales = table.list<float>(kScales);
  if (!is_integer(info.type) || scales.empty() || (scales.size() == 1 && scales[0] == 0)) return;
  for (const float scale : scales) {
    if (!std::isfinite(scale) || scale < 0) user_error("it has a scale of {}", scale);
  }

  Quantization& how = info.quantization;
  for (const int64_t zero_point : table.list<int64_t>(kZeroPoints)) {
    const bool fits = bit_width(info.type) > 16 ? zero_point == static_cast<int32_t>(zero_point)
                                                : zero_point == static_cast<int64_t>(from_int(info.type, zero_point));
    if (!fits) user_error("its zero point {} does not fit in {}", zero_point, to_string(info.type));
    how.zero_points.push_back(static_cast<int32_t>(zero_point));
  }
  if (how.zero_points.size() <= 1)
    how.zero_points.resize(scales.size(), how.zero_points.empty() ? 0 : how.zero_points[0]);
  if (how.zero_points.size() != scales.size()) {
    user_error("it has {} scales and {} zero points", scales.size(), how.zero_points.size());
  }
  // Old converters gave a bias the axis of its weights.
  how.axis = scales.size() == 1 || info.shape.size() == 1 ? 0 : table.scalar<int32_t>(kAxis);
  const bool has_axis = how.axis >= 0 && how.axis < std::ssize(info.shape);
  if (scales.size() > 1 && (!has_axis || info.shape[how.axis] != std::ssize(scales))) {
    user_error("it has {} scales along axis {} of shape [{}]", scales.size(), how.axis, join(info.shape, ","));
  }
  how.scales = std::move(scales);
}

/// Elements of under 8 bits fill each byte from its low bits up.
ConstantPtr unpacked(const Bytes& bytes, DType stored, int64_t count) {
  const int bits = bit_width(stored);
  const DType type = compute_type(stored);
  const Expr place = axis(0, count);
  const Exprs byte{floor_div(place, 8 / bits)};
  const Expr at_top = load(0, type, byte) << cast(type, 8 - bits - floor_mod(place, 8 / bits) * bits);
  return Constant::derived({place}, at_top >> (8 - bits), {Constant::stored(type, bytes)});
}

/// A buffer may have padding at its end.
ConstantPtr dense_data(const Bytes& buffer, DType stored, const Ints& shape) {
  const int64_t count = count_elements(shape);
  const int64_t size = is_packed(stored) ? (count * bit_width(stored) + 7) / 8 : count * byte_size(stored);
  if (std::ssize(buffer) < size) {
    user_error("its buffer has {} bytes, and {}[{}] takes {}", buffer.size(), to_string(stored), join(shape, ","),
               size);
  }
  const Bytes bytes = buffer.slice(0, size);
  if (stored == DType::Bool && std::ranges::any_of(bytes.span(), [](std::byte b) { return b > std::byte{1}; })) {
    user_error("it holds a bool that is neither 0 nor 1");
  }
  if (!is_packed(stored)) return Constant::stored(stored, bytes);
  return count == 0 ? Constant::stored(compute_type(stored), {}) : unpacked(bytes, stored, count);
}

/// Their number comes first, and then the offset of each one's start and of the last one's end.
std::vector<std::string_view> read_strings(const Bytes& buffer, int64_t count) {
  const FlatFile file(buffer);
  if (const auto stored = file.read<int32_t>(0); stored != count)
    user_error("it has {} strings, and its shape takes {}", stored, count);
  std::vector<std::string_view> strings;
  for (int64_t i = 1; i <= count; ++i) {
    const auto start = file.read<uint32_t>(4 * i);
    const uint32_t size = file.read<uint32_t>(4 * i + 4) - start;
    strings.emplace_back(reinterpret_cast<const char*>(file.address(start, size)), size);
  }
  return strings;
}

}  // namespace

uint8_t read_type_code(const FlatTable& table) { return table.scalar<uint8_t>(1); }

TensorInfo read_tensor(const FlatTable& table, const std::vector<Bytes>& buffers, uint8_t code) {
  enum Field : uint8_t {
    kShape,
    kBuffer = 2,
    kName,
    kQuantization,
    kIsState,
    kSparsity,
    kDynamicShape,
    kExternal = 10
  };
  TensorInfo info{.name = table.text(kName),
                  .shape = table.list<int32_t, int64_t>(kShape),
                  .dynamic_shape = table.list<int32_t, int64_t>(kDynamicShape),
                  .is_state = table.scalar<uint8_t>(kIsState) != 0};
  if (info.dynamic_shape.size() != info.shape.size()) info.dynamic_shape = info.shape;
  for (size_t d = 0; d < info.shape.size(); ++d) {
    if (info.dynamic_shape[d] >= 0) info.dynamic_shape[d] = info.shape[d];
    if (info.shape[d] == -1) info.shape[d] = 1;
  }
  const int64_t count = count_elements(info.shape);

  if (code >= std::size(kElementTypes)) user_error("its type {} is unknown", code);
  const ElementType& element = kElementTypes[code];
  info.kind = element.kind;
  info.type = is_packed(element.stored) ? compute_type(element.stored) : element.stored;
  if (!element.refused.empty()) info.refusal = isorun::format("the type {} is not supported", element.refused);
  if (table.scalar<uint32_t>(kExternal) != 0) info.refusal = "weights outside the model's file are not supported";
  read_quantization(table.table(kQuantization), info);

  const auto buffer = table.scalar<uint32_t>(kBuffer);
  if (buffer != 0 && buffer >= buffers.size()) user_error("it uses buffer {} of {}", buffer, buffers.size());
  const Bytes bytes = buffer == 0 ? Bytes() : buffers[buffer];
  if (!info.refusal.empty() || info.kind == TensorInfo::Kind::Resource) return info;
  if (info.kind == TensorInfo::Kind::Strings) {
    if (!bytes.empty()) info.strings = read_strings(bytes, count);
  } else if (const FlatTable sparsity = table.table(kSparsity); sparsity.is_present()) {
    if (is_packed(element.stored)) user_error("sparse elements of under 8 bits are not supported");
    const Bytes dense = densify(sparsity, bytes, info.shape, byte_size(info.type));
    info.data = dense_data(dense, element.stored, info.shape);
  } else if (!bytes.empty() || count == 0) {
    info.data = dense_data(bytes, element.stored, info.shape);
  }
  return info;
}

}  // namespace isorun::compiler::import::litert
