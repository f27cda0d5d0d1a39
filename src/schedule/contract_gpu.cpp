// Contractions with workgroups: an implicit GEMM.
//
// A group owns a tile of the result. The factors' tiles pass through a ring of stages in shared memory, fetched some
// steps ahead of their use. The sums then pass through shared memory too, which adds up the slices and lets the
// epilogue run in whole vectors along the output, whatever layout the multiplier keeps them in.
#include <algorithm>

#include "base/format.h"
#include "expr/affine.h"
#include "math/functions.h"
#include "schedule/generators.h"
#include "schedule/gpu_multiplier.h"

namespace isorun::schedule {
namespace {

using kernel::Op;

/// Whether a contraction reuses its factors enough to repay tiling.
bool is_worth_tiling(const Group& group) {
  const ContractAxes axes = classify_axes(group);
  const auto at_least = [](const Exprs& list, int64_t least) {
    return product(extents_of(list)).interval().high >= least;
  };
  return at_least(axes.rows, 4) && at_least(axes.columns, 8) && at_least(group.stages[0].inner, 8) &&
         byte_size(group.stages[0].results[0].type()) == 4;
}

/// One thread's turn at a matrix that the group covers in vectors.
struct Share {
  Expr line;
  Expr place;
  Expr valid;
};

class Generator {
 public:
  /// `epilogue` sees the sum as the Variable `sum`, and its number among the splits as the Axis `split`.
  Generator(const MatrixProduct& product, const GpuTiling& tiling, const Stage& epilogue, const Expr& sum,
            const Expr& split, const Target& target, Plan& plan)
      : product_(product),
        tiling_(tiling),
        epilogue_(epilogue),
        sum_(sum),
        steps_(ceil_div(ceil_div(product.depth, tiling.depth), tiling.splits)),
        writer_(plan, target, name(), isorun::product(grid()), tiling.threads()),
        multiplier_(make_multiplier(writer_, product, tiling)) {
    const Exprs shape = grid();
    Exprs position = delinearize(writer_.group_id(), shape);
    for (size_t i = 0; i < shape.size(); ++i) position[i] = writer_.compute_index(position[i], shape[i]);
    const auto last = position.end();
    at_ = with(with({}, product.axes.batch, position), {split}, {last[-3]});
    first_step_ = last[-3] * steps_;
    corner_ = {last[-2] * tiling.tile(0), last[-1] * tiling.tile(1)};
    allocate_shared();
    shape_epilogue();
  }

  void write() {
    const int ahead = std::max(tiling_.stages - 1, 1);
    const bool starts_early = writer_.target().has(feature::kGridDependency);
    const auto is_early = [&](const Factor& factor) { return starts_early && factor.is_constant; };
    writer_.loop(ahead, [&](const Expr& step) { writer_.store(fetch(step, step, is_early)); });
    writer_.wait_for_inputs();

    // A short epilogue reads its own inputs now, so that their latency passes during the product.
    std::vector<Store> last_stores;
    if (epilogue_trips_ <= trips_at_once_) last_stores = preload(epilogue_stores(0, epilogue_trips_));
    writer_.loop(ahead, [&](const Expr& step) {
      writer_.store(fetch(step, step, [&](const Factor& factor) { return !is_early(factor); }));
      commit_copies();
    });

    const Exprs sums = writer_.fold(steps_, multiplier_->zeros(), 1,
                                    [&](const Expr& step, const Exprs& carried) { return run_step(step, carried); });
    wait_for_copies(0);
    writer_.barrier();
    multiplier_->store(sums, sums_);
    writer_.barrier();

    if (epilogue_trips_ <= trips_at_once_) {
      writer_.store(last_stores);
    } else {
      writer_.loop(divide_up(epilogue_trips_, trips_at_once_),
                   [&](const Expr& round) { writer_.store(epilogue_stores(round * trips_at_once_, trips_at_once_)); });
    }
    writer_.finish();
  }

 private:
  std::string name() const {
    return format("{}_{}x{}x{}{}", product_.uses_matrix_unit() ? "mma" : "contract", tiling_.tile(0), tiling_.tile(1),
                  tiling_.depth, tiling_.splits > 1 ? format("_split{}", tiling_.splits) : "");
  }

  Exprs grid() const {
    Exprs shape = extents_of(product_.axes.batch);
    shape.insert(shape.end(), {tiling_.splits, ceil_div(product_.rows, tiling_.tile(0)),
                               ceil_div(product_.columns, tiling_.tile(1))});
    return shape;
  }

  void allocate_shared() {
    layouts_ = {factor_layout(product_, tiling_, 0), factor_layout(product_, tiling_, 1)};
    sums_ = {.start = 0, .layout = sums_layout(product_, tiling_)};
    const int ring_elements = tiling_.stages * (layouts_[0].elements() + layouts_[1].elements());
    // Not every emitter can overlay two memories, so factors and sums of one type share one.
    if (product_.tile_type == product_.sum_type) {
      ring_ = sums_.buffer = writer_.add_memory(kernel::Space::Shared, product_.tile_type,
                                                std::max(ring_elements, sums_.layout.elements()));
      return;
    }
    ring_ = writer_.add_memory(kernel::Space::Shared, product_.tile_type, ring_elements);
    sums_.buffer = writer_.add_memory(kernel::Space::Shared, product_.sum_type, sums_.layout.elements());
    writer_.ir().kernel().memories[writer_.memory_of(sums_.buffer)].overlays = true;
  }

  SharedTile stage_tile(int which, const Expr& stage) const {
    const Expr start = stage * (layouts_[0].elements() + layouts_[1].elements());
    return {ring_, start + which * layouts_[0].elements(), layouts_[which]};
  }

  int trips_over(int lines, int length, int width) const {
    return static_cast<int>(divide_up(lines * length / width, tiling_.threads()));
  }

  Share share_of(int lines, int length, int width, const Expr& trip) const {
    const Expr number = trip * tiling_.threads() + writer_.thread_id();
    const Expr line = floor_div(number, length / width);
    return {line, floor_mod(number, length / width) * width, lt(line, lines)};
  }

  /// Starts to bring step `step` of the chosen factors into `stage`. Copies are under way when this returns; the rest
  /// is in registers, and the stores that it gives finish the job.
  std::vector<Store> fetch(const Expr& step, const Expr& stage, FunctionRef<bool(const Factor&)> chosen) {
    std::vector<Store> pending;
    for (const int which : {0, 1}) {
      const Factor& factor = product_.factors[which];
      if (!chosen(factor)) continue;
      const SharedTile tile = stage_tile(which, stage);
      for (int trip = 0; trip < trips_over(tile.layout.lines, tile.layout.length, factor.width); ++trip) {
        const Share share = share_of(tile.layout.lines, tile.layout.length, factor.width, trip);
        const Expr side = corner_[which] + (factor.along_depth ? share.line : share.place);
        const Expr depth = (first_step_ + step) * tiling_.depth + (factor.along_depth ? share.place : share.line);
        const Expr value =
            factor.read(at_, side, depth, lt(step, steps_) & (factor.is_copy ? boolean(true) : share.valid));
        const Expr address = tile.address(share.line, share.place);
        if (factor.is_copy && value.kind() == ExprKind::Load) {
          writer_.when(share.valid, [&] { start_copy(value, address, factor.width); });
        } else {
          pending.push_back({ring_, address + lane_axis(factor.width), writer_.compute({value})[0], share.valid});
        }
      }
    }
    return pending;
  }

  void start_copy(const Expr& source, const Expr& address, int width) {
    Exprs operands = {address, substitute(source.position()[0], with({}, {lane_axis(width)}, {0}))};
    if (!source.predicate().is_true()) operands.push_back(source.predicate());
    writer_.ir().append({.op = Op::AsyncCopy,
                         .memory = writer_.memory_of(ring_),
                         .source = writer_.memory_of(static_cast<int>(source.id())),
                         .number = width,
                         .operands = writer_.values(operands)});
  }

  bool has_copies() const { return product_.factors[0].is_copy || product_.factors[1].is_copy; }

  void commit_copies() {
    if (has_copies()) writer_.ir().append({.op = Op::AsyncCommit});
  }

  void wait_for_copies(int unfinished) {
    if (has_copies()) writer_.ir().append({.op = Op::AsyncWait, .number = unfinished});
  }

  /// One barrier serves twice: this step's stage is now complete, and the previous step's is free to be refilled.
  Exprs run_step(const Expr& step, const Exprs& sums) {
    const int stages = tiling_.stages;
    wait_for_copies(std::max(stages - 2, 0));
    writer_.barrier();
    std::vector<Store> pending;
    if (stages > 1) {
      const Expr later = step + (stages - 1);
      pending =
          fetch(later, writer_.compute_index(floor_mod(later, stages), stages), [](const Factor&) { return true; });
      commit_copies();
    }
    const Expr stage = writer_.compute_index(floor_mod(step, stages), stages);
    Exprs next = multiplier_->add_product({stage_tile(0, stage), stage_tile(1, stage)}, sums);
    writer_.store(pending);
    return next;
  }

  /// Chooses the direction and the width of the epilogue's vectors from its first store.
  void shape_epilogue() {
    const Store& store = epilogue_.stores.at(0);
    const auto stride = [&](const Exprs& axes) { return typical_stride(store.address, axes.back()); };
    along_rows_ = stride(product_.axes.rows) == 1 && stride(product_.axes.columns) != 1;
    const int elements = tiling_.tile(0) * tiling_.tile(1);
    epilogue_width_ = along_rows_ ? 1 : std::clamp(16 / byte_size(store.value.type()), 1, 8);
    const int64_t divisor = known_divisor(product_.axes.columns.back().extent());
    while (epilogue_width_ > 1 && (divisor % epilogue_width_ != 0 || elements / epilogue_width_ < tiling_.threads())) {
      epilogue_width_ /= 2;
    }
    epilogue_trips_ = trips_over(tiling_.tile(0), tiling_.tile(1), epilogue_width_);

    // Code that runs once is slow to fetch, so a long epilogue is a loop.
    constexpr int kMostOperations = 700;
    const int weight = 1 + passes::weight_of(Exprs{math::expand_math(store.value)});
    trips_at_once_ = std::clamp(kMostOperations / (weight * epilogue_width_), 1, 6);
    trips_at_once_ = static_cast<int>(divide_up(epilogue_trips_, divide_up(epilogue_trips_, trips_at_once_)));
  }

  std::vector<Store> epilogue_stores(const Expr& first_trip, int trips) {
    const int inner = along_rows_ ? 0 : 1;
    const int width = epilogue_width_;
    const std::array<Expr, 2> extents = {product_.rows, product_.columns};
    const std::array<const Exprs*, 2> axes = {&product_.axes.rows, &product_.axes.columns};
    std::vector<Store> stores;
    for (int trip = 0; trip < trips; ++trip) {
      const Share share = share_of(tiling_.tile(1 - inner), tiling_.tile(inner), width, first_trip + trip);
      std::array<Expr, 2> local;
      local[inner] = share.place;
      local[1 - inner] = min(share.line, tiling_.tile(1 - inner) - 1);

      // Places past the edge read the last one, so that no load needs a predicate and equal loads merge.
      ExprMap at = at_;
      Expr valid = share.valid;
      for (const int which : {0, 1}) {
        const int lanes = which == inner ? width : 1;
        const Expr count = floor_div(extents[which], lanes);
        const Expr vector = floor_div(corner_[which] + local[which], lanes);
        const bool is_whole = known_divisor(extents[which]) % tiling_.tile(which) == 0;
        if (!is_whole) valid = valid & lt(vector, count);
        const Expr index = (is_whole ? vector : min(vector, count - 1)) * lanes + lane_axis(lanes);
        at = with(std::move(at), *axes[which], delinearize(index, extents_of(*axes[which])));
      }
      at[sum_] = total_at(local[0], local[1] + lane_axis(width));
      for (Store store : instantiate(epilogue_, at).stores) {
        store.condition = store.condition & valid;
        stores.push_back(std::move(store));
      }
    }
    return stores;
  }

  Expr total_at(const Expr& row, const Expr& column) const {
    Expr total = writer_.load(sums_.buffer, sums_.address(row, column));
    for (int slice = 1; slice < tiling_.slices; ++slice) {
      total = total + writer_.load(sums_.buffer, sums_.address(row + slice * tiling_.tile(0), column));
    }
    return total;
  }

  /// Does now the loads of `stores` that depend on no other load, as far as registers can be spared.
  std::vector<Store> preload(std::vector<Store> stores) {
    constexpr size_t kMostLanes = 48;
    Exprs values;
    for (const Store& store : stores) values.push_back(store.value);
    Exprs loads = collect(values, ExprKind::Load);
    std::erase_if(loads, [&](const Expr& load) {
      return load.id() == sums_.buffer || load.position()[0].contains(ExprKind::Load) ||
             load.predicate().contains(ExprKind::Load);
    });
    loads.resize(std::min(loads.size(), kMostLanes / epilogue_width_));
    const ExprMap ready = make_substitution(loads, writer_.compute(loads));
    for (Store& store : stores) store.value = substitute(store.value, ready);
    return stores;
  }

  const MatrixProduct& product_;
  const GpuTiling& tiling_;
  const Stage& epilogue_;
  Expr sum_;
  /// The steps of one group.
  Expr steps_;
  Writer writer_;
  std::unique_ptr<TileMultiplier> multiplier_;

  /// The group's place: its batch and split, its first step, and its first row and column.
  ExprMap at_;
  Expr first_step_;
  std::array<Expr, 2> corner_;

  int ring_ = 0;
  std::array<TileLayout, 2> layouts_;
  SharedTile sums_;

  bool along_rows_ = false;
  int epilogue_width_ = 1;
  int epilogue_trips_ = 1;
  /// How many of the epilogue's vectors a thread has in flight.
  int trips_at_once_ = 1;
};

void add_launches(const Group& group, const MatrixProduct& matrices, const TilingChoice& choice, const Target& target,
                  Plan& plan) {
  const Expr& sum = group.stages[0].results[0];
  const Expr split = axis(passes::kFirstFreeId + 200, choice.tiling.splits);
  if (choice.tiling.splits == 1)
    return Generator(matrices, choice.tiling, group.stages[1], sum, split, target, plan).write();

  Exprs axes = {split};
  axes.insert(axes.end(), group.axes.begin(), group.axes.end());
  const int partials = plan.add_temporary(sum.type(), select(choice.applies, product(extents_of(axes)), 0));
  const Expr address = linearize(axes, extents_of(axes));
  Generator(matrices, choice.tiling, Stage{.stores = {{partials, address, sum}}}, sum, split, target, plan).write();

  const Stage total{.inner = {split},
                    .values = {plan.load(partials, address)},
                    .init = {constant(sum.type(), 0)},
                    .combine = {variable(0, sum.type()) + variable(1, sum.type())},
                    .results = {sum}};
  rows_gpu({.buffers = plan.buffers, .axes = group.axes, .stages = {total, group.stages[1]}}, target, plan);
}

}  // namespace

bool contract_gpu(const Group& group, const Target& target, Plan& plan) {
  if (!is_worth_tiling(group)) return false;
  Plan extended = plan;
  const MatrixProduct matrices = as_matrix_product(group, target, extended);
  const std::vector<TilingChoice> choices = choose_gpu_tilings(matrices, target);
  if (choices.empty()) return false;

  plan = std::move(extended);
  for (const TilingChoice& choice : choices) {
    const size_t first = plan.launches.size();
    add_launches(group, matrices, choice, target, plan);
    for (Launch& launch : std::span(plan.launches).subspan(first))
      launch.groups = select(choice.applies, launch.groups, 0);
  }
  return true;
}

}  // namespace isorun::schedule
