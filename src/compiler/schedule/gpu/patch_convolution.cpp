// Direct convolution on the matrix unit, for few channels or few columns. An implicit GEMM would fetch each pixel once
// for each tap. Here a group brings its tile's patch of the input into shared memory once, with the channels last, and
// threads read their fragments from that. Filters come straight from memory, where they lie in the order of fragments.
#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/gpu/fragment_epilogue.h"
#include "compiler/schedule/gpu/patch_tiling.h"
#include "compiler/schedule/variants.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;
using kernel::Values;

constexpr int kSubgroup = 32;

Exprs as_exprs(const std::vector<int>& extents) { return {extents.begin(), extents.end()}; }

class PatchConvolution {
 public:
  PatchConvolution(const Contraction& group, const NarrowConvolution& convolution, const PatchTiling& tiling,
                   const Target& target, Plan& plan)
      : group_(group),
        c_(convolution),
        tiling_(tiling),
        writer_(plan, target, tiling.name(), product(grid()), kSubgroup * tiling.row_workers * tiling.chunk_workers),
        patch_(writer_.add_memory(kernel::Space::Shared, c_.image.type, int64_t{tiling.planes} * tiling.plane_pitch)),
        lane_(floor_mod(writer_.thread_id(), kSubgroup)) {
    corner_ = writer_.compute_position(writer_.group_id(), grid());
    first_group_ = corner_.back() * tiling.planes;
    corner_.pop_back();
    for (size_t d = 0; d < corner_.size(); ++d) corner_[d] = corner_[d] * tiling.tile[d];
  }

  void write() {
    const Exprs worker = writer_.compute_position(floor_div(writer_.thread_id(), kSubgroup),
                                                  {tiling_.chunk_workers, tiling_.row_workers});
    for (int block = 0; block < tiling_.blocks; ++block) {
      first_rows_.push_back((worker[1] * tiling_.blocks + block) * 16);
      for (const int half : {0, 8}) windows_.push_back(window_of(first_rows_.back() + floor_div(lane_, 4) + half));
    }
    writer_.wait_for_inputs();
    fill_patch();
    writer_.barrier();
    const int chunks = tiling_.planes / c_.chunk_groups * c_.column_chunks();
    writer_.loop(chunks / tiling_.chunk_workers,
                 [&](const Expr& turn) { write_chunk(turn * tiling_.chunk_workers + worker[0]); });
    writer_.finish();
  }

 private:
  Exprs grid() const {
    Exprs shape;
    for (size_t d = 0; d < tiling_.tile.size(); ++d) shape.push_back(ceil_div(c_.image.places[d], tiling_.tile[d]));
    return appended(shape, c_.groups / tiling_.planes);
  }

  int chunk_fragments() const { return c_.chunk_groups * c_.fragments; }
  int chunk_columns() const { return 8 * chunk_fragments() / c_.sharers(); }
  /// The dimension of the image that lies along dimension `d` of the tile.
  size_t dimension_of(size_t d) const { return tiling_.tile.size() - d; }

  Expr pixel_address(const Exprs& position) const {
    return linearize(position, as_exprs(tiling_.patch)) * tiling_.pixel_pitch;
  }

  /// Where in a plane the window of one of the tile's rows begins.
  Expr window_of(const Expr& row) {
    Exprs position = delinearize(min(row, tiling_.rows() - 1), as_exprs(tiling_.tile));
    for (size_t d = 1; d < position.size(); ++d) position[d] = position[d] * c_.image.windows[dimension_of(d) - 1].step;
    const Expr address = floor_div(pixel_address(position), c_.unit);
    return writer_.compute_index(address, address.interval().high + 1) * c_.unit;
  }

  /// The store of one unit of the patch. Neighbours in memory have neighbouring numbers.
  Store patch_store(const Expr& number) {
    const Exprs own = {tiling_.planes, c_.pixel_units()};
    const Exprs shape = as_exprs(tiling_.patch);
    const Expr count = product(own) * tiling_.pixels();
    const bool is_contiguous = c_.image.strides[0].as_int() == 1;
    Exprs position =
        writer_.compute_position(min(number, count - 1), is_contiguous ? joined(shape, own) : joined(own, shape));
    if (!is_contiguous) std::ranges::rotate(position, position.begin() + 2);
    const Expr channel = position.back() * c_.unit + lane_axis(c_.unit);
    const Expr plane = position.end()[-2];
    position.resize(shape.size());

    const Exprs origin = c_.image.window_corner(0, corner_);
    Expr address = c_.image.offset + (first_group_ + plane) * c_.group_stride + channel * c_.image.strides[0];
    Expr exists = lt(channel, c_.channels);
    for (size_t d = 0; d < position.size(); ++d) {
      const Expr place = origin[dimension_of(d)] + position[d];
      address = address + place * c_.image.strides[dimension_of(d)];
      exists = exists & in_range(place, c_.image.sizes[dimension_of(d)]);
    }
    return {patch_, plane * tiling_.plane_pitch + pixel_address(position) + channel,
            writer_.plan().load(c_.image.buffer, address, exists), lt(number, count)};
  }

  bool can_copy() const {
    const auto is_aligned = [&](const Expr& elements) { return known_divisor(elements) % c_.unit == 0; };
    return writer_.target().has(feature::kAsyncCopy) && c_.image.strides[0].as_int() == 1 &&
           std::ranges::all_of(std::span(c_.image.strides).subspan(1), is_aligned) &&
           std::ranges::all_of(Exprs{c_.image.offset, c_.group_stride, c_.channels}, is_aligned);
  }

  void fill_patch() {
    const int threads = writer_.ir().kernel().threads;
    const int64_t trips = divide_up(int64_t{tiling_.pixels()} * tiling_.planes * c_.pixel_units(), threads);
    const auto store_of = [&](const Expr& trip) { return patch_store(trip * threads + writer_.thread_id()); };
    if (can_copy()) {
      writer_.loop(trips, [&](const Expr& trip) {
        const Store store = store_of(trip);
        const Expr first = substitute(store.address, {{lane_axis(c_.unit), 0}});
        if (store.value.kind() != ExprKind::Load) return writer_.store({store});
        writer_.when(store.condition, [&] { start_copy(writer_, store.value, patch_, first, c_.unit); });
      });
      writer_.ir().append({.op = kernel::Op::AsyncCommit});
      writer_.ir().append({.op = kernel::Op::AsyncWait, .attribute = kernel::InFlight{0}});
      return;
    }
    constexpr int64_t kMostInFlight = 6;
    const int64_t rounds = divide_up(trips, kMostInFlight);
    const int64_t at_once = divide_up(trips, rounds);
    writer_.loop(rounds, [&](const Expr& round) {
      Stores stores;
      for (int64_t i = 0; i < at_once; ++i) stores.push_back(store_of(round * at_once + i));
      writer_.store(stores);
    });
  }

  /// The taps, and the first channel, of a thread's unit in a step; and whether there is one.
  std::pair<ExprMap, Expr> unit_of(const Expr& step, const Expr& lane) const {
    const Expr unit = step * 4 + floor_mod(lane, 4);
    const int count = c_.taps * c_.pixel_units();
    const Exprs taps(c_.image.summed.begin(), c_.image.summed.end() - 1);
    return {with_flat({}, taps, floor_div(min(unit, count - 1), c_.pixel_units())), lt(unit, count)};
  }

  Expr first_channel(const Expr& step, const Expr& lane) const {
    return floor_mod(step * 4 + floor_mod(lane, 4), c_.pixel_units()) * c_.unit;
  }

  /// Lays the filters out by chunk, step, fragment and thread. A thread's sums are then in runs of `run` columns.
  int pack_filters(int run) {
    Exprs axes;
    for (const int extent :
         {c_.groups / c_.chunk_groups, c_.column_chunks(), c_.steps(), c_.chunk_groups, c_.fragments, 8, 4, c_.unit})
      axes.push_back(writer_.plan().names.axis(extent));
    const Expr &step = axes[2], &fragment = axes[4], &place = axes[5], &sharer = axes[6];
    Expr column = axes[1] * 8 * c_.fragments + floor_div(fragment, run / 2) * 4 * run + floor_div(place, 2) * run +
                  floor_mod(fragment, run / 2) * 2 + floor_mod(place, 2);
    if (c_.sharers() > 1) column = floor_mod(column, c_.columns);
    const Expr channel = first_channel(step, sharer) + axes[7];
    const auto [taps, exists] = unit_of(step, sharer);
    const ExprMap at = with(with_flat(taps, c_.column_axes, column), {c_.group_axis, c_.image.summed.back()},
                            {axes[0] * c_.chunk_groups + axes[3], channel});
    return writer_.plan().add_packing(axes, predicated(substitute(narrowest(group_.rhs), at),
                                                       exists & lt(channel, c_.channels) & lt(column, c_.columns)));
  }

  void write_chunk(const Expr& chunk) {
    FreshNames& names = writer_.plan().names;
    const Expr first_plane = floor_div(chunk, c_.column_chunks()) * c_.chunk_groups;
    const Expr column = names.axis(c_.chunk_groups * c_.columns);
    ResultTile tile{.axes = {Exprs{}, Exprs{column}},
                    .corner = {0, floor_mod(chunk, c_.column_chunks()) * chunk_columns()},
                    .size = {16 * tiling_.blocks * tiling_.row_workers, chunk_columns()}};
    ExprMap at = with(with_flat({}, c_.column_axes, floor_mod(column, c_.columns)), {c_.group_axis},
                      {first_group_ + first_plane + floor_div(column, c_.columns)});
    Expr is_inside = boolean(true);
    for (size_t d = 0; d < corner_.size(); ++d) {
      const Expr place = corner_[d] + tile.axes[0].emplace_back(names.axis(tiling_.tile[d]));
      at = with(std::move(at), {c_.places[d]}, {min(place, c_.image.places[d] - 1)});
      is_inside = is_inside & lt(place, c_.image.places[d]);
    }
    Stores stores = instantiate(group_.epilogue, at);
    for (Store& store : stores) store.condition = store.condition & is_inside;

    const int run =
        c_.chunk_groups > 1 ? 2 : std::max(FragmentEpilogue::longest_run(stores, tile, chunk_columns(), 16), 2);
    FragmentEpilogue epilogue(writer_, stores, group_.accumulator, tile, {first_rows_, chunk_columns(), lane_, run});
    const Expr number = floor_div(first_group_, c_.chunk_groups) * c_.column_chunks() + chunk;
    epilogue.write(by_block(multiply(pack_filters(run), number, first_plane)));
  }

  /// The fragments of each block in turn. A step's filters are loaded during the step before.
  Values multiply(int filters, const Expr& chunk, const Expr& first_plane) {
    const auto count = static_cast<size_t>(chunk_fragments());
    const auto filters_of = [&](const Expr& step) {
      Exprs loads;
      for (int fragment = 0; fragment < chunk_fragments(); ++fragment) {
        const Expr place = ((chunk * c_.steps() + step) * chunk_fragments() + fragment) * kSubgroup + lane_;
        loads.push_back(writer_.load(filters, place * c_.unit + lane_axis(c_.unit)));
      }
      return writer_.compute(loads);
    };
    const Exprs zeros = writer_.wrap(Values(count * tiling_.blocks, writer_.ir().constant({DType::F32, 4}, 0)));
    const auto take_step = [&](const Expr& step, const Exprs& carried) {
      const Exprs next = filters_of(min(step + 1, c_.steps() - 1));
      Values values = writer_.values(carried);
      add_products(step, first_plane, std::span(values).last(count), std::span(values).first(zeros.size()));
      values.resize(zeros.size());
      return joined(writer_.wrap(values), next);
    };
    Exprs carried = joined(zeros, filters_of(0));
    constexpr int kFewSteps = 5;
    if (c_.steps() > kFewSteps) carried = writer_.fold(c_.steps(), carried, 1, take_step, 2);
    for (int step = 0; c_.steps() <= kFewSteps && step < c_.steps(); ++step) carried = take_step(step, carried);
    carried.resize(zeros.size());
    return writer_.values(carried);
  }

  void add_products(const Expr& step, const Expr& first_plane, std::span<const Value> filters, std::span<Value> sums) {
    kernel::Builder& ir = writer_.ir();
    const DType type = c_.image.type;
    const MatrixInstruction instruction =
        find_matrix_instruction(writer_.target(), MatrixUnit::Warp, type, type).value();
    const auto [taps, exists] = unit_of(step, lane_);
    Exprs tap = {0};
    for (size_t d = 1; d < tiling_.tile.size(); ++d)
      tap.push_back(substitute(c_.image.taps[dimension_of(d) - 1], taps));
    const Expr units = floor_div(pixel_address(tap) + first_channel(step, lane_), c_.unit);
    const Expr offset = writer_.compute_index(units, units.interval().high + 1) * c_.unit + lane_axis(c_.unit);
    for (int plane = 0; plane < c_.chunk_groups; ++plane) {
      Exprs loads;
      for (const Expr& window : windows_)
        loads.push_back(writer_.load(patch_, (first_plane + plane) * tiling_.plane_pitch + window + offset, exists));
      const Values rows = writer_.values(loads);
      for (int term = 0; term < c_.unit; term += 4) {
        for (size_t block = 0; block < first_rows_.size(); ++block) {
          const auto pair = [&](size_t half, int place) { return ir.extract(rows[2 * block + half], term + place, 2); };
          const Value inputs = ir.build({pair(0, 0), pair(1, 0), pair(0, 2), pair(1, 2)});
          for (int fragment = plane * c_.fragments; fragment < (plane + 1) * c_.fragments; ++fragment) {
            Value& sum = sums[block * chunk_fragments() + fragment];
            sum = ir.multiply(instruction, inputs, ir.extract(filters[fragment], term, 4), sum);
          }
        }
      }
    }
  }

  /// A vector for each block. Groups with fewer than 8 columns have them several times over, and give one copy each.
  Values by_block(const Values& fragments) {
    const Expr own = floor_div(floor_mod(lane_, 4) * 2, c_.columns);
    Values blocks;
    for (auto next = fragments.begin(); next != fragments.end();) {
      Exprs parts;
      for (int fragment = 0; fragment < chunk_fragments(); ++fragment) {
        const Expr part = writer_.wrap(*next++);
        const int sharer = fragment % c_.sharers();
        if (sharer == 0) parts.push_back(part);
        parts.back() = select(eq(own, sharer), part, parts.back());
      }
      blocks.push_back(writer_.ir().build(writer_.values(parts)));
    }
    return blocks;
  }

  const Contraction& group_;
  const NarrowConvolution& c_;
  const PatchTiling& tiling_;
  Writer writer_;
  int patch_;
  Expr lane_;
  /// The tile's first place, and the first of the convolution's groups in its patch.
  Exprs corner_;
  Expr first_group_;
  /// Of the subgroup's blocks; and for the thread's two rows in each, where their windows begin.
  Exprs first_rows_;
  Exprs windows_;
};

}  // namespace

Candidates patch_convolution_gpu(const Contraction& group, const Target& target, size_t most) {
  constexpr size_t kMostTilings = 4;
  if (FragmentEpilogue::operations(group.epilogue) > FragmentEpilogue::kMostOperations) return {};
  const std::optional<NarrowConvolution> convolution = as_narrow_convolution(group, target);
  if (!convolution || !suits_patches(*convolution, target)) return {};
  Candidates candidates;
  for (const PatchTiling& tiling : list_patch_tilings(*convolution, target)) {
    if (candidates.size() == std::min(most, kMostTilings)) break;
    candidates.push_back(
        {tiling.name(),
         [=, &target](Plan& plan) { PatchConvolution(group, *convolution, tiling, target, plan).write(); },
         to_string(tiling.work)});
  }
  return candidates;
}

}  // namespace isorun::compiler::schedule
