#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace isorun {

/// Element types. Module files store these numbers: add at the end only.
///
/// In memory an element takes a whole number of bytes. Bool is a byte holding 0 or 1; types of 2 to 6 bits take a
/// byte each, signed integers sign-extended. Index is the type of sizes and positions in expressions; no tensor has it.
enum class DType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  Index,
  I4,
  U4,
  I2,
  U2,
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0,
  F4E2M1,
  F6E2M3,
  F6E3M2,
};

inline constexpr int kDTypeCount = static_cast<int>(DType::F6E3M2) + 1;

int bit_width(DType type);
int byte_size(DType type);
bool is_float(DType type);
inline bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }
/// A signed integer type or Index.
bool is_signed(DType type);
bool is_unsigned(DType type);
inline bool is_integer(DType type) { return is_signed(type) || is_unsigned(type); }

/// Floats below 32 bits and integers below 8. They are stored and converted, and never computed in.
bool is_storage_only(DType type);

/// The type that arithmetic on `type` is done in: F32, I8 or U8 for a storage-only type, else `type`.
DType compute_type(DType type);

/// The unsigned integer type that takes as many bytes as `type`.
DType unsigned_of_size(DType type);

/// "f32", "i64", "bool", ...
std::string_view to_string(DType type);
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace isorun
