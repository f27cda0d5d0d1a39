#include "base/dtype.h"

#include <array>

namespace isorun {
namespace {

enum class Family : uint8_t { Bool, Signed, Unsigned, Float };

struct Traits {
  std::string_view name;
  Family family;
  int bits;
};

constexpr std::array<Traits, kDTypeCount> kTraits = {{
    {"bool", Family::Bool, 1},        {"i8", Family::Signed, 8},        {"i16", Family::Signed, 16},
    {"i32", Family::Signed, 32},      {"i64", Family::Signed, 64},      {"u8", Family::Unsigned, 8},
    {"u16", Family::Unsigned, 16},    {"u32", Family::Unsigned, 32},    {"u64", Family::Unsigned, 64},
    {"f16", Family::Float, 16},       {"bf16", Family::Float, 16},      {"f32", Family::Float, 32},
    {"f64", Family::Float, 64},       {"index", Family::Signed, 64},    {"i4", Family::Signed, 4},
    {"u4", Family::Unsigned, 4},      {"i2", Family::Signed, 2},        {"u2", Family::Unsigned, 2},
    {"f8e4m3fn", Family::Float, 8},   {"f8e4m3fnuz", Family::Float, 8}, {"f8e5m2", Family::Float, 8},
    {"f8e5m2fnuz", Family::Float, 8}, {"f8e8m0", Family::Float, 8},     {"f4e2m1", Family::Float, 4},
    {"f6e2m3", Family::Float, 6},     {"f6e3m2", Family::Float, 6},
}};

const Traits& traits(DType type) { return kTraits[static_cast<size_t>(type)]; }

}  // namespace

int bit_width(DType type) { return traits(type).bits; }
int byte_size(DType type) { return (bit_width(type) + 7) / 8; }
bool is_float(DType type) { return traits(type).family == Family::Float; }
bool is_signed(DType type) { return traits(type).family == Family::Signed; }
bool is_unsigned(DType type) { return traits(type).family == Family::Unsigned; }

bool is_storage_only(DType type) { return type != DType::Bool && bit_width(type) < (is_float(type) ? 32 : 8); }

DType compute_type(DType type) {
  if (!is_storage_only(type)) return type;
  if (is_float(type)) return DType::F32;
  return is_signed(type) ? DType::I8 : DType::U8;
}

DType unsigned_of_size(DType type) {
  switch (byte_size(type)) {
    case 1: return DType::U8;
    case 2: return DType::U16;
    case 4: return DType::U32;
    default: return DType::U64;
  }
}

std::string_view to_string(DType type) { return traits(type).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace isorun
