#include "compiler/schedule/gpu/patch_tiling.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/cost.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int kWorkers = 4;
/// Of shared memory's banks, all together, in elements.
constexpr int kBankElements = 64;

int product_of(const std::vector<int>& extents) {
  return std::accumulate(extents.begin(), extents.end(), 1, std::multiplies());
}

/// Tries each summed axis as the channels, and then an image that has just one.
std::optional<TensorSource> find_image(const Expr& load, const Exprs& places, const Exprs& inner) {
  for (auto channel = std::ssize(inner) - 1; channel >= 0; --channel) {
    Exprs summed = inner;
    std::rotate(summed.begin() + channel, summed.begin() + channel + 1, summed.end());
    std::optional<TensorSource> image = match_window(load, places, summed);
    if (image && (inner.size() > 1 || !depends_on(load.predicate(), inner[0]))) return image;
  }
  std::optional<TensorSource> image =
      match_window(load, places, appended(inner, FreshNames(FreshNames::Scope::Trial).axis(2)));
  if (image) {
    image->summed.back() = 0;
    image->sizes[0] = 1;
  }
  return image;
}

void choose_chunks(NarrowConvolution& c) {
  const auto terms = [&](int unit) { return divide_up(c.taps * divide_up(c.channels, unit), 4) * 4 * unit; };
  c.unit = 7 * terms(8) <= 8 * terms(4) ? 8 : 4;
  constexpr int kMostFragments = 8;
  const int64_t all = divide_up(c.columns, 8);
  c.fragments = static_cast<int>(divide_up(all, divide_up(all, kMostFragments)));
  if (c.columns % 8 != 0 && 8 % c.columns != 0) return;
  for (const int count : {2, 4}) {
    if (c.groups % count == 0 && count * c.fragments <= 4 && count * c.columns % 8 == 0) c.chunk_groups = count;
  }
}

class Search {
 public:
  Search(const NarrowConvolution& convolution, const Target& target) : c_(convolution), target_(target) {
    // An open batch is likely to be larger than its hint.
    for (const Expr& extent : c_.image.places) extents_.push_back(typical_size(extent, 4));
    pixel_pitch_ = best_pixel_pitch();
  }

  std::vector<PatchTiling> run() {
    std::vector<PatchTiling> found;
    for (const int row_workers : {1, 2, kWorkers}) {
      for (const int blocks : {1, 2, 4}) {
        best_.reset();
        PatchTiling tiling{.pixel_pitch = pixel_pitch_, .row_workers = row_workers, .blocks = blocks};
        try_tiles(tiling, 16 * blocks * row_workers);
        if (best_) found.push_back(*best_);
      }
    }
    std::ranges::stable_sort(found, {}, [](const PatchTiling& tiling) { return cycles(tiling.work); });
    return found;
  }

 private:
  /// The threads that are served together read the units of a step, for a few neighbouring places.
  int best_pixel_pitch() const {
    const auto conflicts = [&](int pitch) {
      std::map<int, std::set<int>> by_bank;
      size_t most = 0;
      for (int lane = 0; lane < kBankElements / c_.unit; ++lane) {
        const int pixel = lane / 4 * c_.image.windows[0].step + lane % 4 / c_.pixel_units();
        const int address = pixel * pitch + lane % 4 % c_.pixel_units() * c_.unit;
        by_bank[address % kBankElements].insert(address);
        most = std::max(most, by_bank[address % kBankElements].size());
      }
      return most;
    };
    const int dense = c_.pixel_units() * c_.unit;
    int best = dense;
    for (int pitch = dense + c_.unit; pitch <= dense * 3 / 2; pitch += c_.unit)
      best = conflicts(pitch) < conflicts(best) ? pitch : best;
    return best;
  }

  /// Chooses the extents that `tiling` lacks, from the innermost, for up to `room` more times its rows.
  void try_tiles(const PatchTiling& tiling, int room) {
    const size_t chosen = tiling.tile.size();
    // A tile that leaves half of its rows unused must have no smaller form.
    const bool is_full = room < 2 || tiling.row_workers * tiling.blocks == 1;
    if (chosen == extents_.size()) return is_full ? try_planes(tiling) : void();
    const int64_t whole = extents_[extents_.size() - 1 - chosen];
    std::set<int64_t> sizes;
    for (int most = room; most >= 1; most = chosen + 1 < extents_.size() ? most / 2 : 0)
      sizes.insert(divide_up(whole, divide_up(whole, most)));
    for (const int64_t size : sizes) {
      const bool slides = chosen < c_.image.windows.size();
      const int64_t span =
          slides ? (size - 1) * c_.image.windows[chosen].step + c_.image.taps[chosen].interval().high + 1 : size;
      if (span * tiling.pixels() > target_.shared_bytes) continue;
      PatchTiling longer = tiling;
      longer.tile.insert(longer.tile.begin(), static_cast<int>(size));
      longer.patch.insert(longer.patch.begin(), static_cast<int>(span));
      try_tiles(longer, room / static_cast<int>(size));
    }
  }

  void try_planes(PatchTiling tiling) {
    constexpr int64_t kMostBytes = 80 << 10;
    constexpr int kMostChannels = 64;
    // Neighbouring threads fill the same pixel of neighbouring planes.
    tiling.plane_pitch =
        static_cast<int>(divide_up(int64_t{tiling.pixels()} * pixel_pitch_, kBankElements)) * kBankElements +
        c_.pixel_units() * c_.unit;
    for (int count = 1; count == 1 || count * c_.chunk_groups * c_.channels <= kMostChannels; ++count) {
      tiling.planes = count * c_.chunk_groups;
      const int chunks = count * c_.column_chunks();
      tiling.chunk_workers = std::gcd(chunks, kWorkers / tiling.row_workers);
      const int64_t bytes = int64_t{2} * tiling.planes * tiling.plane_pitch;
      if (c_.groups % tiling.planes != 0 || bytes > std::min<int64_t>(kMostBytes, target_.shared_bytes)) continue;
      tiling.work = work_of(tiling, chunks, bytes);
      if (!best_ || cycles(tiling.work) < cycles(best_->work)) best_ = tiling;
    }
  }

  /// The bytes of the sectors that `pixels` touch, in lines of `width`. Each has `own` of the `all` channels, and those
  /// are contiguous if they `are_last`.
  static double sector_bytes(int pixels, int width, int own, int all, bool are_last) {
    constexpr double kSector = 32;
    const int run = !are_last ? width : own < all ? own : own * width;
    return 2.0 * pixels * own * (1 + (2 * run % 32 == 0 ? kSector / 4 : kSector) / (2 * run));
  }

  PatchWork work_of(const PatchTiling& tiling, int chunks, int64_t bytes) const {
    int64_t tiles = c_.groups / tiling.planes;
    for (size_t d = 0; d < extents_.size(); ++d) tiles *= divide_up(extents_[d], tiling.tile[d]);
    const int64_t load = divide_up(tiles, target_.compute_units);
    const int subgroups = tiling.row_workers * tiling.chunk_workers;
    const int fragments = c_.chunk_groups * c_.fragments;
    const int registers = 32 + 4 * tiling.blocks * fragments + c_.unit * (fragments + c_.chunk_groups * tiling.blocks);
    const int64_t resident = std::clamp<int64_t>(
        std::min<int64_t>(unit_shared_bytes(target_) / (bytes + 1024), kUnitRegisters / (32 * registers * subgroups)),
        1, 32);
    const bool is_contiguous = c_.image.strides[0].as_int() == 1;
    const double units = 1.0 * tiling.pixels() * tiling.planes * c_.pixel_units();
    return {.load = static_cast<double>(load),
            .waves = static_cast<double>(divide_up(load, resident)),
            .subgroups = 1.0 * subgroups,
            .units = units,
            .patch_bytes = sector_bytes(tiling.pixels(), tiling.patch.back(), tiling.planes * c_.channels,
                                        c_.groups * c_.channels, is_contiguous),
            .gathers = is_contiguous && c_.channels % c_.unit == 0 ? 0 : units * c_.unit,
            .chunks = 1.0 * chunks / tiling.chunk_workers,
            .steps = 1.0 * c_.steps(),
            .input_bytes = 128.0 * c_.unit * c_.chunk_groups * tiling.blocks,
            .filter_bytes = 64.0 * c_.unit * fragments,
            .products = 0.25 * c_.unit * tiling.blocks * fragments,
            .row_workers = 1.0 * tiling.row_workers,
            .sums = 4.0 * tiling.blocks * fragments / c_.sharers(),
            .result_bytes = sector_bytes(tiling.rows(), tiling.tile.back(), tiling.planes * c_.columns,
                                         c_.groups * c_.columns, c_.stores_columns_last)};
  }

  const NarrowConvolution& c_;
  const Target& target_;
  /// Typical ones of the result, with the outermost first.
  std::vector<int64_t> extents_;
  int pixel_pitch_ = 0;
  std::optional<PatchTiling> best_;
};

}  // namespace

std::optional<NarrowConvolution> as_narrow_convolution(const Contraction& group, const Target& target) {
  constexpr int64_t kMostOfAny = 1 << 14;
  const DType type = half_type_of(group.lhs, group.rhs);
  const Expr given = narrowest(group.lhs);
  const ContractAxes axes = classify_axes(group);
  const auto is_small = [](const Exprs& list) {
    const int64_t count = product(extents_of(list)).as_int().value_or(0);
    return count > 0 && count <= kMostOfAny;
  };
  if (!is_half(type) || !find_matrix_instruction(target, MatrixUnit::Warp, type, type) ||
      given.kind() != ExprKind::Load || group.accumulator.type() != DType::F32 || axes.batch.size() > 1 ||
      axes.columns.empty() || !is_small(axes.batch) || !is_small(axes.columns) || !is_small(group.inner) ||
      !is_packable(group.buffers, group.rhs))
    return std::nullopt;

  NarrowConvolution c{.places = axes.rows, .column_axes = axes.columns};
  Expr address = given.position()[0];
  if (!axes.batch.empty()) {
    const std::optional<Affine> affine = split_affine(address, c.group_axis = axes.batch[0]);
    if (!affine || !affine->stride.is_host_value()) return std::nullopt;
    address = affine->base;
    c.group_stride = affine->stride;
  }
  const std::optional<TensorSource> image =
      find_image(load(given.id(), type, {&address, 1}, given.predicate()), axes.rows, group.inner);
  if (!image) return std::nullopt;
  c.image = *image;
  if (c.places.size() < image->places.size()) c.places.insert(c.places.begin(), 0);
  const auto count = [](const Exprs& list) { return static_cast<int>(*product(extents_of(list)).as_int()); };
  c.groups = count(axes.batch);
  c.channels = count({image->summed.back()});
  c.columns = count(axes.columns);
  c.taps = count(group.inner) / c.channels;
  c.stores_columns_last = typical_stride(group.epilogue.at(0).address, axes.columns.back()) == 1;
  choose_chunks(c);
  return c;
}

std::string PatchTiling::name() const {
  return format("patch_{}_planes{}_workers{}x{}_blocks{}", join(tile, "x"), planes, row_workers, chunk_workers, blocks);
}

int PatchTiling::rows() const { return product_of(tile); }

int PatchTiling::pixels() const { return product_of(patch); }

std::vector<PatchTiling> list_patch_tilings(const NarrowConvolution& convolution, const Target& target) {
  return Search(convolution, target).run();
}

// The bounds are where the two ways took equal times on an H100.
bool suits_patches(const NarrowConvolution& c, const Target& target) {
  // A subgroup takes a whole sum, and a group all the columns, so long ones need many rows to fill the device.
  const int64_t unit_rows = likely_rows(product(c.image.places)) / target.compute_units;
  const bool has_many_rows = unit_rows >= 256;
  if (c.taps == 1) {
    return has_many_rows && target.has(feature::kAsyncCopy) && c.groups == 1 && c.channels <= 40 &&
           c.channels % 8 == 0 && c.image.strides[0].as_int() == 1 && c.columns <= 256;
  }
  int64_t spacing = 1;
  for (const TensorMap::Window& window : c.image.windows) spacing *= window.step;
  if (c.taps < 2 * spacing || c.columns > 128 || (c.groups > 1 && c.channels == 1)) return false;
  if (c.channels < 16) return c.steps() <= 64 || has_many_rows;
  // Warpgroups multiply faster, and tensor copies fetch many channels well enough.
  const bool has_warpgroups = target.has(feature::kWgmma);
  if (c.groups > 1) return c.columns <= 64 && (unit_rows >= 16 || !has_warpgroups);
  const int most = has_warpgroups ? 32 : 64;
  return has_many_rows && c.taps >= 3 * spacing && (c.channels <= most || (c.channels <= 2 * most && c.columns <= 32));
}

}  // namespace isorun::compiler::schedule
