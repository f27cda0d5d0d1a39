#include <algorithm>
#include <cmath>

#include "compiler/schedule/gpu/copy_pipeline.h"
#include "compiler/schedule/gpu/fragment_epilogue.h"
#include "compiler/schedule/gpu/persistent.h"
#include "compiler/schedule/gpu/wgmma.h"

namespace isorun::compiler::schedule {
namespace {

/// What a store costs, in operations, where a thread cannot store neighbours together.
constexpr int kScatteredStore = 70;
/// What a consumer needs beside its sums.
constexpr int kOtherRegisters = 40;
constexpr int64_t kMostStages = 8;

}  // namespace

MatrixProduct oriented(MatrixProduct product, const Stores& epilogue) {
  const ResultTile result{.axes = {product.axes.rows, product.axes.columns}};
  if (!result.is_dense(epilogue, 0) || result.is_dense(epilogue, 1) || product.factor_type(0) != product.factor_type(1))
    return product;
  std::swap(product.axes.rows, product.axes.columns);
  std::swap(product.rows, product.columns);
  std::swap(product.operands[0], product.operands[1]);
  return product;
}

DType wgmma_type(const MatrixProduct& product, int which) {
  const auto stored = [&](int side) { return narrowest(product.operands[side].value).type(); };
  return is_matrix_fp8(stored(0)) && is_matrix_fp8(stored(1)) ? stored(which) : product.factor_type(which);
}

std::optional<TensorSource> ready_source(const MatrixProduct& product, int which) {
  const std::optional<TensorSource> source = as_tensor_source(product.operands[which]);
  const bool is_usable =
      source && source->type == wgmma_type(product, which) && (source->is_k_major || is_half(source->type));
  return is_usable ? source : std::nullopt;
}

int accumulator_registers(const MatrixProduct& product, const GpuTiling& tiling) {
  return tiling.worker_tile[0] * tiling.worker_tile[1] / kWarpgroupThreads *
         (is_matrix_fp8(wgmma_type(product, 0)) ? 2 : 1);
}

PersistentTilings::PersistentTilings(const MatrixProduct& product, const Stores& epilogue, const Buffers& buffers,
                                     const Target& target)
    : product_(oriented(product, epilogue)), is_transposed_(product_.axes.rows != product.axes.rows), target_(target) {
  if (!target.has(feature::kTensorCopy) || product.warp != WarpProducts::Whole || !product.k.is_constant()) return;
  epilogue_operations_ = FragmentEpilogue::operations(epilogue);
  if (epilogue_operations_ > FragmentEpilogue::kMostOperations) return;
  if (FragmentEpilogue::longest_run(epilogue, {.axes = {product_.axes.rows, product_.axes.columns}}, kWgmmaM, 8) == 1)
    epilogue_operations_ += kScatteredStore;
  for (const int which : {0, 1}) {
    const MatrixOperand& operand = product_.operands[which];
    sources_[which] = ready_source(product_, which);
    if (!sources_[which] &&
        (repeats_elements(operand, buffers) || narrowest(operand.value).type() != wgmma_type(product_, which)))
      return;
  }
  // A step stays within one tap of a window.
  const DType type = wgmma_type(product, 0);
  const auto has_taps = [](const std::optional<TensorSource>& source) { return source && source->summed.size() > 1; };
  const auto window = std::ranges::find_if(sources_, has_taps);
  const int64_t length =
      *(window != sources_.end() ? (*window)->sizes[0] : round_up(product.k, least_k(type))).as_int();
  k_ = static_cast<int>(std::min<int64_t>(line_elements(type), length));
  while (window != sources_.end() && length % k_ != 0) k_ -= least_k(type);
}

int PersistentTilings::stage_bytes(const GpuTiling& tiling) const {
  const DType type = wgmma_type(product_, 0);
  int elements = 0;
  for (const int which : {0, 1})
    elements +=
        swizzled_layout(type, !is_half(type) || product_.operands[which].is_k_major, tiling.tile(which), tiling.k)
            .elements();
  return elements * byte_size(type);
}

ProductSizes PersistentTilings::oriented_sizes(ProductSizes sizes) const {
  if (is_transposed_) std::swap(sizes.mn[0], sizes.mn[1]);
  return sizes;
}

std::vector<GpuTiling> PersistentTilings::list(const ProductSizes& given) const {
  const ProductSizes sizes = oriented_sizes(given);
  std::vector<GpuTiling> found;
  if (k_ == 0) return found;
  GpuTiling tiling{.worker_threads = kWarpgroupThreads, .k = k_, .uses_wgmma = true};
  for (const int columns : {32, 64, 96, 128, 160, 192, 224, 256}) {
    if (columns >= 2 * sizes.mn[1]) break;
    for (const int rows : {kWgmmaM, 2 * kWgmmaM}) {
      for (const auto& [workers, teams] : {std::pair{2, 1}, {3, 1}, {1, 2}, {1, 3}}) {
        tiling.worker_tile = {rows, columns};
        tiling.workers = {workers, 1};
        tiling.teams = teams;
        tiling.stages = static_cast<int>(std::min(tile_budget(target_) / stage_bytes(tiling), kMostStages));
        if (tiling.tile(0) >= 2 * sizes.mn[0] || tiling.tile(0) > kLongestBoxSide || tiling.stages < 3 ||
            !fits_warpgroup_registers(columns, specialized_threads(workers * teams)) ||
            accumulator_registers(product_, tiling) + kOtherRegisters > consumer_registers(workers * teams))
          continue;
        for (const bool is_paired : {false, true}) {
          tiling.is_paired = is_paired;
          if (!is_paired || (sizes.mn[0] > tiling.tile(0) && target_.compute_units > 1)) found.push_back(tiling);
        }
      }
    }
  }
  return found;
}

PersistentWork PersistentTilings::work(const GpuTiling& tiling, const ProductSizes& given) const {
  const ProductSizes sizes = oriented_sizes(given);
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const int size = byte_size(wgmma_type(product_, 0));
  const int sharers = tiling.is_paired ? 2 : 1;
  const int64_t tiles =
      sizes.batch * divide_up(sizes.mn[0], int64_t{sharers} * tiling.tile(0)) * divide_up(sizes.mn[1], tiling.tile(1));
  const double area = real(tiling.tile(0)) * tiling.tile(1);
  const double lines = real(stage_bytes(tiling)) / kLineBytes;
  // A tile that lies along N and ends inside a line of the cache takes more than half as long again to fetch.
  const bool is_ragged = size == 2 && !product_.operands[1].is_k_major && tiling.tile(1) * size % kLineBytes != 0;
  PersistentWork work = {
      .rounds = real(divide_up(tiles, target_.compute_units / sharers)),
      .steps = real(divide_up(sizes.k, tiling.k)),
      .product_bytes = area * tiling.k * size,
      .shared_bytes = (tiling.tile(0) + area / kWgmmaM) * tiling.k * size + lines * kLineBytes,
      .cache_bytes =
          (lines + (is_ragged ? 0.7 * tiling.tile(1) : 0) - (tiling.is_paired ? tiling.tile(1) / 2.0 : 0)) * kLineBytes,
      .is_ragged = is_ragged ? 1.0 : 0,
      .area = area,
      .epilogue_operations = real(epilogue_operations_),
      .is_paired = tiling.is_paired ? 1.0 : 0,
      .has_teams = tiling.teams > 1 ? 1.0 : 0};
  for (const int which : {0, 1}) {
    if (sources_[which]) continue;
    work.copies += 1;
    work.copied_bytes += real(sizes.batch) * real(sizes.mn[which]) * real(sizes.k) * 2 * size;
  }
  return work;
}

}  // namespace isorun::compiler::schedule
