#include "format/target/dot_product.h"

namespace isorun {
namespace {

int x86_lanes(const Target& target, DType first, DType second, bool has_small_pairs) {
  const bool is_wide = target.vector_bytes == 64;
  const bool are_bytes = first == DType::U8 && second == DType::I8;
  // Before VNNI the instruction for bytes saturates, unless its pairs are small.
  if ((first == DType::I16 && second == DType::I16) || (are_bytes && has_small_pairs)) {
    return is_wide && target.has("avx512bw") ? 16 : target.has("avx2") ? 8 : 4;
  }
  if (are_bytes) {
    return is_wide && target.has("avx512vnni") ? 16 : target.has("avxvnni") ? 8 : 0;
  }
  return 0;
}

}  // namespace

int dot_product_lanes(const Target& target, DType first, DType second, bool has_small_pairs) {
  if (target.architecture == "x86-64") return x86_lanes(target, first, second, has_small_pairs);
  const bool is_arm = target.architecture == "aarch64";
  if (first != second || !(is_arm || target.architecture.starts_with("riscv"))) return 0;
  // Both have widening multiply-adds for 16 bits. Arm's SDOT and UDOT take bytes of one sign.
  const bool are_bytes = first == DType::I8 || first == DType::U8;
  return first == DType::I16 || (are_bytes && is_arm && target.has("dotprod")) ? target.vector_bytes / 4 : 0;
}

}  // namespace isorun
