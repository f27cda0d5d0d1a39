#include "format/target/matrix_instructions.h"

#include <algorithm>
#include <charconv>

#include "base/format.h"

namespace isorun {
namespace {

std::string prefix_of(DType operand_type) { return format("cooperative-{}-", to_string(operand_type)); }

/// Takes a number, and the letter after it, from the front of `text`. 0 if there is none.
int take_size(std::string_view& text) {
  int size = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), size).ptr;
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return size;
}

std::optional<MatrixShape> parse_cooperative(std::string_view feature, DType operands) {
  const std::string prefix = prefix_of(operands);
  if (!feature.starts_with(prefix)) return std::nullopt;
  feature.remove_prefix(prefix.size());
  const MatrixShape shape{take_size(feature), take_size(feature), take_size(feature)};
  return shape.m > 0 && shape.n > 0 && shape.k > 0 ? std::optional(shape) : std::nullopt;
}

void add_dot_products(const Target& target, std::vector<MatrixInstruction>& list) {
  using enum DType;
  const auto add = [&](DType lhs, DType rhs, int lanes, bool needs_small_pairs = false) {
    if (lanes > 0)
      list.push_back(
          {MatrixUnit::DotProduct, {1, lanes, 4 / byte_size(lhs)}, lhs, rhs, accumulator_for(lhs), needs_small_pairs});
  };
  if (target.architecture == "x86-64") {
    const bool has_zmm = target.vector_bytes == 64;
    const int lanes = has_zmm && target.has("avx512bw") ? 16 : target.has("avx2") ? 8 : 4;
    add(I16, I16, lanes);
    add(BF16, BF16, has_zmm && target.has("avx512bf16") ? 16 : 0);
    for (const auto& [lhs, rhs] : {std::pair{U8, I8}, {I8, U8}}) {
      add(lhs, rhs, has_zmm && target.has("avx512vnni") ? 16 : target.has("avxvnni") ? 8 : 0);
      // Before VNNI the instruction for bytes, vpmaddubsw, saturates.
      add(lhs, rhs, lanes, true);
    }
  } else if (target.architecture == "aarch64" || target.architecture.starts_with("riscv")) {
    // Both have widening multiply-adds for 16 bits. Arm's SDOT and UDOT take bytes of one sign.
    add(I16, I16, target.vector_bytes / 4);
    for (const DType bytes : {I8, U8}) add(bytes, bytes, target.has("dotprod") ? target.vector_bytes / 4 : 0);
    for (const auto& [lhs, rhs] : {std::pair{U8, I8}, {I8, U8}}) add(lhs, rhs, target.has("i8mm") ? 4 : 0);
    add(BF16, BF16, target.has("bf16") ? 4 : 0);
  } else if (target.architecture.starts_with("sm_")) {
    for (const DType lhs : {I8, U8}) add(lhs, I8, 1);
  } else if (target.has(feature::kPackedDot)) {
    add(I8, I8, 1);
  }
}

}  // namespace

std::vector<MatrixInstruction> matrix_instructions(const Target& target) {
  std::vector<MatrixInstruction> list;
  add_dot_products(target, list);
  using enum DType;
  const auto add = [&](MatrixUnit unit, const MatrixShape& shape, DType lhs, DType rhs) {
    list.push_back({unit, shape, lhs, rhs, accumulator_for(lhs)});
  };
  for (const auto& [lhs, rhs] : {std::pair{F16, F16}, {BF16, BF16}, {F32, F32}, {I8, I8}, {U8, I8}}) {
    if (target.has(feature::kWarpMatrix) || (lhs == F16 && target.has(feature::kMatrixFragments)))
      add(MatrixUnit::Warp, {16, 8, least_k(lhs)}, lhs, rhs);
    if (lhs == F32) continue;
    if (target.has(feature::kWgmma)) add(MatrixUnit::Warpgroup, {kWgmmaM, 256, line_elements(lhs)}, lhs, rhs);
    for (const std::string& feature : target.features) {
      if (const auto shape = parse_cooperative(feature, lhs); shape && lhs == rhs)
        add(MatrixUnit::Cooperative, *shape, lhs, rhs);
    }
  }
  for (const auto& [lhs, rhs] : {std::pair{BF16, BF16}, {U8, I8}, {I8, I8}, {U8, U8}, {I8, U8}}) {
    if (target.has(lhs == BF16 ? "amx-bf16" : "amx-int8"))
      add(MatrixUnit::Tile, {kTileLines, kTileLineBytes / 4, kTileLineBytes / byte_size(lhs)}, lhs, rhs);
  }
  for (const DType lhs : {F8E4M3FN, F8E5M2}) {
    for (const DType rhs : {F8E4M3FN, F8E5M2}) {
      if (target.has(feature::kWgmma)) add(MatrixUnit::Warpgroup, {kWgmmaM, 256, line_elements(lhs)}, lhs, rhs);
    }
  }
  return list;
}

std::optional<MatrixInstruction> find_matrix_instruction(const Target& target, MatrixUnit unit, DType lhs, DType rhs,
                                                         bool needs_small_pairs) {
  for (const MatrixInstruction& found : matrix_instructions(target)) {
    if (found.unit == unit && found.lhs == lhs && found.rhs == rhs && found.needs_small_pairs == needs_small_pairs)
      return found;
  }
  return std::nullopt;
}

int dot_product_lanes(const Target& target, DType lhs, DType rhs, bool needs_small_pairs) {
  const auto found = find_matrix_instruction(target, MatrixUnit::DotProduct, lhs, rhs, needs_small_pairs);
  return found ? found->shape.n : 0;
}

bool picks_bytes(const Target& target) {
  return target.kind == DeviceKind::Cpu && (target.architecture == "x86-64" || target.architecture == "aarch64");
}

bool multiplies_bytes(const Target& target, DType lhs) {
  return target.has_workgroups() &&
         std::ranges::any_of(matrix_instructions(target),
                             [&](const MatrixInstruction& each) { return each.lhs == lhs && each.rhs == DType::I8; });
}

std::optional<MatrixShape> cooperative_shape(const Target& target, DType operands) {
  const auto found = find_matrix_instruction(target, MatrixUnit::Cooperative, operands, operands);
  return found ? std::optional(found->shape) : std::nullopt;
}

std::string cooperative_feature(DType operands, const MatrixShape& shape) {
  return format("{}{}x{}x{}", prefix_of(operands), shape.m, shape.n, shape.k);
}

std::string to_string(const MatrixInstruction& instruction) {
  const auto& [unit, shape, lhs, rhs, accumulator, needs_small_pairs] = instruction;
  return format("m{}n{}k{}.{}.{}.{}{}", shape.m, shape.n, shape.k, to_string(lhs), to_string(rhs),
                to_string(accumulator), needs_small_pairs ? ".small" : "");
}

}  // namespace isorun
