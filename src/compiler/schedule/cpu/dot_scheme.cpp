#include "compiler/schedule/cpu/dot_scheme.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/quantized.h"
#include "compiler/schedule/cpu/sharing.h"

namespace isorun::compiler::schedule {
namespace {

/// The operand stored as `type`, U8 or I8, if it can be.
std::optional<DotOperand> as_bytes(const Expr& operand, DType type, const Exprs& summed) {
  const auto parts = match_quantized(operand);
  if (!parts || !parts->has_plain_zero_point() || depends_on_any(parts->zero_point_as(DType::I16), summed))
    return std::nullopt;
  const int shift = type == DType::U8 ? (parts->range.low < 0 ? 128 : 0) : (parts->range.high > INT8_MAX ? -128 : 0);
  return DotOperand{cast(type, parts->value) + int_constant(type, shift), parts->zero_point_as(DType::I16) + shift,
                    std::max(-(parts->range.low + shift), parts->range.high + shift) <= kSmallWeight};
}

bool is_worth_tiles(const Contraction& group) {
  constexpr int64_t kLeastRows = 4;
  constexpr int64_t kLeastSide = 8;
  const ContractAxes axes = classify_axes(group);
  return product(extents_of(axes.rows)).interval().high >= kLeastRows &&
         estimate(product(extents_of(axes.columns))) >= kLeastSide &&
         estimate(product(extents_of(group.inner))) >= kLeastSide;
}

std::optional<MatrixInstruction> find_unit(const Contraction& group, DType lhs, DType rhs, const Target& target) {
  const auto tiles = find_matrix_instruction(target, MatrixUnit::Tile, lhs, rhs);
  return tiles && is_worth_tiles(group) ? tiles : find_matrix_instruction(target, MatrixUnit::DotProduct, lhs, rhs);
}

/// Splitting off the signs costs work for each row and for each weight, which many columns and rows must share.
std::optional<DotScheme> sign_scheme(const Contraction& group, const Target& target) {
  constexpr int64_t kLeastRows = 32;
  constexpr int64_t kLeastColumns = 64;
  constexpr int64_t kLeastSteps = 32;
  const ContractAxes axes = classify_axes(group);
  if (estimate(product(extents_of(axes.rows))) < kLeastRows ||
      estimate(product(extents_of(axes.columns))) < kLeastColumns ||
      estimate(product(extents_of(group.inner))) < kLeastSteps)
    return std::nullopt;
  const auto rows = as_bytes(group.lhs, DType::U8, group.inner);
  const auto weights = as_bytes(group.rhs, DType::I8, group.inner);
  const auto unit = find_matrix_instruction(target, MatrixUnit::DotProduct, DType::U8, DType::I8, true);
  // A target that has a better instruction for bytes has one for I16 too.
  if (!rows || !weights || !unit || dot_product_lanes(target, DType::U8, DType::I8) > 0) return std::nullopt;
  return DotScheme{*rows, *weights, *unit, true};
}

std::optional<DotScheme> integer_scheme(const Contraction& group, const Target& target) {
  using enum DType;
  for (const auto& [row_type, weight_type] : {std::pair{U8, I8}, {I8, I8}, {U8, U8}}) {
    const auto rows = as_bytes(group.lhs, row_type, group.inner);
    const auto weights = as_bytes(group.rhs, weight_type, group.inner);
    if (!rows || !weights || weights->has_zero()) continue;
    auto unit = find_unit(group, row_type, weight_type, target);
    if (!unit && (weights->is_small || group.hints.has_small_weights))
      unit = find_matrix_instruction(target, MatrixUnit::DotProduct, row_type, weight_type, true);
    if (unit) return DotScheme{*rows, *weights, *unit};
  }
  if (auto scheme = sign_scheme(group, target)) return scheme;
  const auto unit = find_matrix_instruction(target, MatrixUnit::DotProduct, I16, I16);
  if (!unit) return std::nullopt;
  return DotScheme{
      {cast(I16, group.lhs)}, as_bytes(group.rhs, I8, group.inner).value_or(DotOperand{cast(I16, group.rhs)}), *unit};
}

/// Whole panels that divide the columns if they can, so that the kernel has one kind of chunk.
int64_t choose_chunk(int64_t columns, int panel) {
  constexpr int64_t kWidest = 160;
  constexpr int64_t kUsual = 128;
  if (columns <= kWidest) return columns;
  for (const int64_t width : {kUsual, int64_t{96}, kWidest, int64_t{64}}) {
    if (width % panel == 0 && columns % width == 0) return width;
  }
  return kUsual;
}

/// The same where a row's sums for a whole chunk stay in registers.
int64_t choose_sign_chunk(int64_t columns, const DotScheme& scheme) {
  constexpr int kMostVectors = 12;
  for (const int64_t width : {64, 96, 80, 48}) {
    if (width % scheme.panel_columns() == 0 && width / scheme.lanes() <= kMostVectors && columns % width == 0)
      return width;
  }
  return std::min(64, 8 * scheme.lanes());
}

/// Smaller blocks give more threads a task, but each copies its rows, and fetches and sums its weights, again. These
/// are the costs of that, in multiply-adds for each element.
struct BlockCosts {
  double row;
  double column;

  double factor(int64_t rows, int64_t columns) const {
    return 1 + row / static_cast<double>(columns) + column / static_cast<double>(rows);
  }
};

constexpr int64_t kLeastDynamicRows = 32;

/// `blocking`, which has its tiles and chunks, with the best blocks of at most `most_rows`.
DotBlocking cut_blocks(DotBlocking blocking, const ContractAxes& axes, int64_t k, int64_t most_rows,
                       const BlockCosts& costs, const DotScheme& scheme) {
  const Expr rows = product(extents_of(axes.rows));
  const int64_t chunks = divide_up(estimate(product(extents_of(axes.columns))), blocking.chunk_columns);
  const int64_t products =
      std::min<int64_t>(std::max<int64_t>(estimate(rows), 2), blocking.tile_rows) * blocking.chunk_columns * k;
  const auto tile_cycles = [&](const Area& block) {
    return static_cast<double>(products) / (3 * scheme.lanes()) *
           costs.factor(block.rows * blocking.tile_rows, block.columns * blocking.chunk_columns);
  };
  const Area whole{divide_up(typical_size(rows, kLeastDynamicRows), blocking.tile_rows), chunks};
  const SharedBlock block = cut_for_threads(typical_size(product(extents_of(axes.batch))), whole,
                                            {most_rows / blocking.tile_rows, chunks}, tile_cycles);
  blocking.block_rows = block.rows * blocking.tile_rows;
  blocking.chunks_per_task = block.columns;
  return blocking;
}

}  // namespace

std::optional<DotScheme> choose_dot_scheme(const Contraction& group, const Target& target) {
  const auto fits = [](const Expr& e) {
    return e.type() == DType::I16 || (is_integer(e.type()) && bit_width(e.type()) <= 8);
  };
  const ContractAxes axes = classify_axes(group);
  const bool has_weights = is_packable(group.buffers, group.rhs);
  if (group.accumulator.type() == DType::I32)
    return fits(group.lhs) && fits(group.rhs) && has_weights ? integer_scheme(group, target) : std::nullopt;

  // A second operand that is packed in each run must be used often enough.
  constexpr int64_t kLeastRowsToPack = 32;
  const auto unit = find_unit(group, DType::BF16, DType::BF16, target);
  if (!unit || group.accumulator.type() != DType::F32 || group.lhs.type() != DType::BF16 ||
      group.rhs.type() != DType::BF16 || product(extents_of(axes.columns)).as_int().value_or(0) < unit->shape.n ||
      (!has_weights && estimate(product(extents_of(axes.rows))) < kLeastRowsToPack))
    return std::nullopt;
  return DotScheme{{group.lhs}, {group.rhs}, *unit};
}

DotBlocking choose_dot_blocking(const ContractAxes& axes, int64_t k, const DotScheme& scheme, const Target& target) {
  const int64_t rows = typical_size(product(extents_of(axes.rows)), kLeastDynamicRows);
  if (scheme.splits_signs) {
    constexpr int64_t kTallest = 200;
    const DotBlocking blocking{.chunk_columns = choose_sign_chunk(estimate(product(extents_of(axes.columns))), scheme)};
    return cut_blocks(blocking, axes, k, kTallest, {9, 6}, scheme);
  }
  const int64_t columns = estimate(product(extents_of(axes.columns)));

  // Beside the accumulators, registers hold the weights, their zero points, a row's steps and a product.
  DotBlocking blocking{
      .tile_rows = std::min((target.vector_registers - 2 * DotScheme::kVectors - 2) / DotScheme::kVectors, 8),
      .chunk_columns = choose_chunk(columns, scheme.panel_columns())};
  // With few rows, only the columns can give each core of a server a task.
  if (is_server(target) && rows <= kLeastDynamicRows && columns < blocking.chunk_columns * target.compute_units)
    blocking.chunk_columns =
        std::min(columns, divide_up(columns, target.compute_units * scheme.panel_columns()) * scheme.panel_columns());
  const int64_t fitting = std::min(target.l1_bytes / 2 / (4 * std::max<int64_t>(blocking.chunk_columns, 32)),
                                   target.l2_bytes / 2 / (4 * scheme.dots(k)));
  return cut_blocks(blocking, axes, k, fitting, {4, 3}, scheme);
}

}  // namespace isorun::compiler::schedule
