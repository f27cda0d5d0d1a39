// Winograd convolution on CPUs, with fused transforms.
//
// A task transforms the inputs of a block of patches. Then, for each panel of columns, it multiplies them point by
// point with the transformed weights, and turns the products into outputs. Weights are transformed where they are used,
// a few at a time into L1: stored, they would be up to four times as large, and slower to fetch than to compute.
//
// The method spreads the rounding errors of a patch's inputs over all of its outputs. So each patch of floats is
// tested: if some window holds too small a share of the patch's magnitude, or one term is most of it, the patch is
// summed directly instead.
//
// Bytes are transformed into 16 bits, and multiplied two channels at a time.
#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/quantized.h"
#include "compiler/schedule/cpu/winograd_choice.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// Keeps arrays whose length is a power of two out of each other's cache sets.
constexpr int64_t kStaggerBytes = 64;

/// How much larger than a window's inputs, in total magnitude, those of its patch may be. With all inputs alike, a
/// patch of 4 by 4 outputs has 4 times a window's, and 9 times that of one in a padded corner.
constexpr double kMostImbalance = 32;
/// How many times a patch's largest term each window must hold. A lone term's own weight may happen to be near 0.
constexpr double kLeastTerms = 2;
/// Totals from here on may overflow in the transforms, and those below the inverse may have underflowed.
constexpr double kHugeMagnitude = 0x1p80;

/// As max, but takes no care over NaN, and so is one instruction.
Expr larger(const Expr& a, const Expr& b) { return select(gt(a, b), a, b); }

Exprs gathered(int count, FunctionRef<Expr(int)> element) {
  Exprs list;
  for (int i = 0; i < count; ++i) list.push_back(element(i));
  return list;
}

void store_all(Writer& writer, int buffer, const Exprs& values, FunctionRef<Expr(int)> address) {
  Stores stores;
  for (const Expr& value : values) stores.push_back({buffer, address(static_cast<int>(stores.size())), value});
  writer.store(stores);
}

/// Points are numbered by `line` along the first of two windows, and then along the last.
class WinogradConvolution {
 public:
  WinogradConvolution(const Contraction& group, const Winograd& choice, const Target& target, Plan& plan)
      : group_(group),
        choice_(choice),
        target_(target),
        plan_(plan),
        tile_(choice.tile),
        last_(choice.windows.back()),
        first_(choice.windows.size() == 2 ? &choice.windows.front() : nullptr),
        lines_(first_ != nullptr ? first_->maps.points() : 1),
        along_(last_.maps.points()),
        width_(tile_.columns()),
        channels_(choice.channels()),
        steps_(choice.steps()),
        lanes_(tile_.lanes * steps_),
        sum_type_(group.accumulator.type()),
        chunk_(even_part(divide_up(channels_, lanes_), target.l1_bytes * 3 / 4 / (along_ * width_ * 4) / tile_.lanes) *
               lanes_),
        chunks_(divide_up(channels_, chunk_)),
        panels_(divide_up(*choice.column.extent().as_int(), width_)),
        patches_(product(choice.patch_shape)),
        blocks_(ceil_div(patches_, choice.block_patches)),
        lane_(lane_axis(tile_.lanes)) {}

  void write() {
    plan_.allow_overwrites(group_);
    pack_weights();
    const std::string name = format("winograd_{}", join(choice_.windows, "x", [](const SlidingWindow& window) {
                                      return std::to_string(window.maps.outputs());
                                    }));
    if (choice_.shares_inputs) return write_shared(name);
    Writer writer(plan_, target_, name, blocks_ * choice_.groups());
    inputs_ = writer.add_memory(kernel::Space::Shared, choice_.type, block_elements());
    const Exprs task = writer.compute_position(writer.group_id(), {blocks_, choice_.groups()});
    const Block block = block_at(task[0], 0);
    own_group_ = task[1];
    writer.loop(block.padded, [&](const Expr& patch) { transform_inputs(writer, block, patch); });
    writer.loop(panels_, [&](const Expr& panel) { compute_panel(writer, block, panel); });
    writer.finish();
  }

 private:
  struct Block {
    Expr first;
    Expr count;
    /// The count in whole tiles. Patches past the end repeat the last one.
    Expr padded;
    /// Where its transformed inputs start.
    Expr start;
  };

  void write_shared(const std::string& name) {
    inputs_ = plan_.add_temporary(choice_.type, blocks_ * block_elements());
    const auto shared_block = [&](const Expr& number) { return block_at(number, number * block_elements()); };

    Writer before(plan_, target_, name + "_inputs", round_up(patches_, tile_.rows));
    const Exprs place = before.compute_position(before.group_id(), {blocks_, choice_.block_patches});
    transform_inputs(before, shared_block(place[0]), place[1]);
    before.finish();

    Writer writer(plan_, target_, name, blocks_ * panels_);
    const Exprs task = writer.compute_position(writer.group_id(), {blocks_, panels_});
    compute_panel(writer, shared_block(task[0]), task[1]);
    writer.finish();
  }

  Block block_at(const Expr& number, const Expr& start) const {
    const Expr first = number * choice_.block_patches;
    const Expr count = part_of(patches_, first, choice_.block_patches);
    return {first, count, round_up(count, tile_.rows), start};
  }

  int64_t point_elements() const { return choice_.block_patches * chunk_ + kStaggerBytes / byte_size(choice_.type); }
  /// From one point to the next in a line of transformed weights.
  int64_t weight_pitch() const { return chunk_ * width_ + kStaggerBytes / byte_size(choice_.type); }
  int64_t transformed_elements() const { return chunks_ * choice_.points() * point_elements(); }
  int64_t block_elements() const {
    const int64_t line = kStaggerBytes / byte_size(choice_.type);
    return transformed_elements() + (is_exact() ? 0 : divide_up(choice_.block_patches, line) * line);
  }
  bool is_exact() const { return is_integer(sum_type_); }

  /// After a block's transformed inputs comes a number for each patch, which is not 0 if it must be summed directly.
  Expr verdict_address(const Block& block, const Expr& patch) const {
    return block.start + transformed_elements() + patch;
  }

  Expr input_address(const Block& block, const Expr& chunk, const Expr& point, const Expr& patch) const {
    return block.start + (chunk * choice_.points() + point) * point_elements() + patch * chunk_;
  }

  Expr product_address(const Expr& point, const Expr& patch) const {
    return point * (choice_.block_patches * width_ + kStaggerBytes / byte_size(sum_type_)) + patch * width_;
  }

  int64_t taps() const { return int64_t{last_.maps.taps()} * line_taps(); }

  /// By group, panel, channel, tap and column, with the channels of one instruction side by side. Integers stay bytes.
  void pack_weights() {
    Expr stored = group_.rhs;
    if (choice_.type == DType::I16) {
      const Quantized parts = *match_quantized(stored);
      stored = parts.value;
      weight_zero_ = parts.zero_point_as(DType::I16);
    }
    const Exprs own = plan_.names.axes(Exprs{panels_, channels_ / steps_, width_, steps_});
    Exprs axes = {choice_.group, own[0], own[1]};
    for (const SlidingWindow& window : choice_.windows) axes.push_back(window.tap);
    axes.insert(axes.end(), own.begin() + 2, own.end());
    const Expr column = own[0] * width_ + own[2];
    const Expr element =
        substitute(stored, with_flat({{choice_.column, column}}, choice_.channel_axes, own[1] * steps_ + own[3]));
    weights_ = plan_.add_packing(axes, predicated(element, lt(column, choice_.column.extent())));
  }

  Expr weight_address(const Expr& panel, const Expr& channel) const {
    return ((own_group_ * panels_ + panel) * channels_ + channel) * taps() * width_;
  }

  /// The row axes at a patch's first output.
  ExprMap corner_of(Writer& writer, const Expr& patch) const {
    ExprMap at = with({}, choice_.rows, writer.compute_position(min(patch, patches_ - 1), choice_.patch_shape));
    for (const SlidingWindow& window : choice_.windows) at[window.output] = window.first_output(at[window.output]);
    return with(std::move(at), {choice_.group}, {own_group_});
  }

  /// `at` with the channel axes at `flat`, which has so many lanes.
  ExprMap at_channels(Writer& writer, const ExprMap& at, const Expr& flat, int lanes) const {
    const Exprs& axes = choice_.channel_axes;
    if (axes.size() == 1) return with(at, axes, {flat});
    Exprs shape = extents_of(axes);
    shape.back() = floor_div(shape.back(), lanes);
    Exprs position = writer.compute_position(floor_div(flat - lane_axis(lanes), lanes), shape);
    position.back() = position.back() * lanes + lane_axis(lanes);
    return with(at, axes, position);
  }

  /// An input of a patch; zero where only outputs past the end would use it.
  Expr input_at(ExprMap at, const Expr& line, const Expr& place, Expr valid) const {
    for (const SlidingWindow& window : choice_.windows) {
      Expr& position = at[window.output];
      position = position + (&window == first_ ? line : place) * window.dilation;
      valid = valid & lt(position, window.output.extent() + (window.maps.taps() - 1) * window.dilation);
      at[window.tap] = 0;
    }
    return cast(choice_.type, predicated(substitute(group_.lhs, at), valid));
  }

  void transform_inputs(Writer& writer, const Block& block, const Expr& patch) {
    const ExprMap corner = corner_of(writer, block.first + patch);
    const int halfway =
        first_ != nullptr ? writer.add_memory(kernel::Space::Shared, choice_.type, choice_.points() * chunk_) : -1;
    const int magnitudes = is_exact() ? -1 : start_magnitudes(writer);
    writer.loop(chunks_, [&](const Expr& chunk) {
      const Expr count = part_of(channels_, chunk * chunk_, chunk_);
      const auto result = [&](const Expr& point) { return input_address(block, chunk, point, patch); };
      writer.loop(lines_, [&](const Expr& line) {
        vector_loop(writer, count, lanes_, [&](const VectorTrip& trip) {
          const ExprMap at = at_channels(writer, corner, chunk * chunk_ + trip.position, trip.lanes);
          const Exprs inputs =
              writer.compute(gathered(along_, [&](int i) { return input_at(at, line, i, trip.valid); }));
          if (!is_exact()) add_magnitudes(writer, magnitudes, line, inputs, at, trip);
          const Exprs values = last_.maps.inputs(inputs);
          store_all(writer, first_ != nullptr ? halfway : inputs_, values, [&](int i) {
            return (first_ != nullptr ? (line * along_ + i) * chunk_ : result(i)) + trip.position;
          });
        });
      });
      if (first_ == nullptr) return;
      writer.loop(along_, [&](const Expr& place) {
        vector_loop(writer, count, lanes_, [&](const VectorTrip& trip) {
          const Expr& channel = trip.position;
          const Exprs values = first_->maps.inputs(
              gathered(lines_, [&](int i) { return writer.load(halfway, (i * along_ + place) * chunk_ + channel); }));
          store_all(writer, inputs_, values, [&](int i) { return result(i * along_ + place) + channel; });
        });
      });
    });
    if (!is_exact())
      writer.store(inputs_, verdict_address(block, patch), cast(DType::F32, !is_even(writer, magnitudes, corner)));
  }

  /// Memory with a vector for each input of a patch, whose lanes add up to its magnitude: the sum over the channels of
  /// |input| * the typical weight. A last vector holds the largest of those terms.
  int start_magnitudes(Writer& writer) const {
    const int magnitudes = writer.add_memory(kernel::Space::Shared, DType::F32, (choice_.points() + 1) * lanes_);
    writer.loop(choice_.points() + 1,
                [&](const Expr& point) { writer.store(magnitudes, point * lanes_ + lane_, constant(DType::F32, 0)); });
    return magnitudes;
  }

  void add_magnitudes(Writer& writer, int magnitudes, const Expr& line, const Exprs& inputs, const ExprMap& at,
                      const VectorTrip& trip) const {
    const Expr scale = predicated(substitute(group_.hints.weight_scale, at), trip.valid);
    const auto address = [&](int i) {
      return (i < along_ ? line * along_ + i : Expr(choice_.points())) * lanes_ + lane_axis(trip.lanes);
    };
    const Exprs terms = gathered(along_, [&](int i) { return abs(inputs[i]) * scale; });
    Exprs accumulators = gathered(along_ + 1, [&](int i) { return writer.load(magnitudes, address(i)); });
    for (int i = 0; i < along_; ++i) {
      accumulators[i] = accumulators[i] + terms[i];
      accumulators.back() = larger(terms[i], accumulators.back());
    }
    store_all(writer, magnitudes, accumulators, address);
  }

  /// Whether each window of a patch that has an output holds its share of the patch's magnitude. NaN does not pass.
  Expr is_even(Writer& writer, int magnitudes, const ExprMap& corner) const {
    const Exprs adding = combiner_of(ScalarOp::Add, DType::F32);
    const Expr zero = constant(DType::F32, 0);
    const auto sum_of = [&](int count, FunctionRef<Expr(int)> term) {
      Expr sum = term(0);
      for (int i = 1; i < count; ++i) sum = sum + term(i);
      return sum;
    };
    const auto at = [&](const Expr& line, int place) {
      return writer.load(magnitudes, (line * along_ + place) * lanes_ + lane_);
    };
    const Exprs all = writer.fold(lines_, {zero}, lanes_, [&](const Expr& line, const Exprs& sum) {
      return Exprs{sum[0] + sum_of(along_, [&](int i) { return at(line, i); })};
    });
    const Expr total = combine_lanes(writer, adding, all)[0];
    const Expr least = writer.fold(output_lines(corner), {total}, 1, [&](const Expr& line, Exprs lowest) {
      const Exprs columns = writer.compute(gathered(
          along_, [&](int place) { return sum_of(line_taps(), [&](int tap) { return at(line + tap, place); }); }));
      for (int place = 0; place < last_.maps.outputs(); ++place) {
        const Expr lanes = sum_of(last_.maps.taps(), [&](int tap) { return columns[place + tap]; });
        const Expr window = combine_lanes(writer, adding, {lanes})[0];
        lowest[0] = select(lt(place, outputs_of(last_, corner)) & lt(window, lowest[0]), window, lowest[0]);
      }
      return lowest;
    })[0];
    const auto number = [](double value) { return constant(DType::F32, value); };
    const Expr is_moderate = lt(total, number(kHugeMagnitude)) & gt(total, number(1 / kHugeMagnitude));
    const auto [first, second] = combiner_parameters({DType::F32}, {DType::F32});
    const Exprs comparing = {larger(first[0], second[0])};
    const Expr largest = combine_lanes(writer, comparing, {at(lines_, 0)})[0];
    return eq(total, zero) |
           (is_moderate & ge(least * number(kMostImbalance), total) & ge(least, largest * number(kLeastTerms)));
  }

  int line_taps() const { return first_ != nullptr ? first_->maps.taps() : 1; }

  static Expr outputs_of(const SlidingWindow& window, const ExprMap& corner) {
    return window.outputs_from(corner.at(window.output));
  }

  Expr output_lines(const ExprMap& corner) const { return first_ != nullptr ? outputs_of(*first_, corner) : Expr(1); }

  void compute_panel(Writer& writer, const Block& block, const Expr& panel) {
    const int weights = writer.add_memory(kernel::Space::Shared, choice_.type, along_ * weight_pitch());
    products_ = writer.add_memory(kernel::Space::Shared, sum_type_, *product_address(choice_.points(), 0).as_int());
    writer.loop(chunks_, [&](const Expr& chunk) {
      const Expr count = part_of(channels_, chunk * chunk_, chunk_);
      const Expr source = weight_address(panel, chunk * chunk_);
      writer.loop(lines_, [&](const Expr& line) {
        transform_weights(writer, source, count, line, weights);
        writer.loop(along_, [&](const Expr& place) {
          writer.loop(floor_div(block.padded, tile_.rows), [&](const Expr& tile) {
            const Expr point = line * along_ + place;
            const int64_t tiles = choice_.block_patches / tile_.rows;
            add_tile(writer, {.inputs = input_address(block, chunk, point, tile * tile_.rows),
                              .weights = writer.load(weights, place * weight_pitch() + lane_axis(lanes_)),
                              .products = product_address(point, tile * tile_.rows),
                              .steps = floor_div(count, steps_),
                              .is_first = eq(chunk, 0),
                              .next_weights = source + chunk_ * taps() * width_,
                              .turn = point * tiles + tile});
          });
        });
      });
    });
    finish_panel(writer, block, panel);
  }

  /// Fills `result` with one line of points, for `count` channels.
  void transform_weights(Writer& writer, const Expr& source, const Expr& count, const Expr& line, int result) {
    const int row = last_.maps.taps();
    const Exprs factors = first_ == nullptr ? Exprs{} : writer.compute(gathered(first_->maps.taps(), [&](int tap) {
      return first_->maps.weight_factor(line, tap, choice_.type);
    }));
    const int step_elements = width_ * steps_;
    writer.loop(floor_div(count, steps_), [&](const Expr& step) {
      for (int first = 0; first < step_elements; first += lanes_) {
        const Expr within = first + lane_axis(lanes_);
        const auto weight = [&](int64_t tap) {
          const Expr stored =
              cast(choice_.type, writer.load(weights_, source + (step * taps() + tap) * step_elements + within));
          return weight_zero_.defined() ? stored - weight_zero_ : stored;
        };
        const Exprs values = last_.maps.weights(gathered(row, [&](int tap) {
          Expr sum = factors.empty() ? weight(tap) : weight(tap) * factors[0];
          for (int64_t i = 1; i < std::ssize(factors); ++i) sum = mul_add(weight(i * row + tap), factors[i], sum);
          return sum;
        }));
        store_all(writer, result, values, [&](int i) { return i * weight_pitch() + step * step_elements + within; });
      }
    });
  }

  /// Where one tile's operands start.
  struct TileWork {
    Expr inputs;
    /// The Load of the first vector.
    Expr weights;
    Expr products;
    Expr steps;
    Expr is_first;
    /// The tiles of a chunk take turns to fetch the next chunk of weights.
    Expr next_weights;
    Expr turn;
  };

  void add_tile(Writer& writer, const TileWork& work) {
    const Exprs addresses =
        gathered(tile_.rows * tile_.vectors, [&](int i) { return work.products + i * tile_.lanes + lane_; });
    const int64_t unroll = known_divisor(work.steps) % 4 == 0 ? 4 : 1;
    const int64_t pace = divide_up(taps() * width_, choice_.points() * choice_.block_patches / tile_.rows);
    const Exprs start = tile_.resume(writer, work.is_first, products_, addresses, sum_type_);
    const Exprs accumulators = writer.fold(floor_div(work.steps, unroll), start, 1, [&](const Expr& i, Exprs carried) {
      writer.prefetch(weights_, work.next_weights + (work.turn * chunk_ + i * unroll * steps_) * pace);
      for (int u = 0; u < unroll; ++u) {
        const Expr step = (i * unroll + u) * steps_;
        const Exprs scalars = gathered(tile_.rows, [&](int r) {
          return writer.load(inputs_, work.inputs + r * chunk_ + step + lane_axis(steps_));
        });
        const Exprs vectors = gathered(tile_.vectors, [&](int v) {
          return writer.load(static_cast<int>(work.weights.id()),
                             work.weights.position()[0] + step * width_ + v * lanes_);
        });
        carried = steps_ == 1 ? RegisterTile::add_step(writer, scalars, vectors, std::move(carried))
                              : RegisterTile::add_dots(writer, scalars, vectors, carried);
      }
      return carried;
    });
    store_all(writer, products_, accumulators, [&](int i) { return addresses[i]; });
  }

  /// Replaces, in place, the first products along one window by its outputs. `point` numbers those along it.
  void finish_along(Writer& writer, const ToomCook& maps, const Expr& patch, FunctionRef<Expr(int)> point) {
    for (int first = 0; first < width_; first += tile_.lanes) {
      const auto address = [&](int i) { return product_address(point(i), patch) + first + lane_; };
      const Exprs products = gathered(maps.points(), [&](int i) { return writer.load(products_, address(i)); });
      store_all(writer, products_, maps.finish(products), address);
    }
  }

  /// Replaces one line of a patch's outputs by their plain sums.
  void sum_directly(Writer& writer, const ExprMap& corner, const Expr& panel, const Expr& patch, const Expr& line) {
    const int outputs = last_.maps.outputs();
    const Exprs zeros(static_cast<size_t>(outputs) * tile_.vectors, constant(DType::F32, 0));
    const Exprs accumulators = writer.fold(taps(), zeros, lanes_, [&](const Expr& tap, const Exprs& so_far) {
      const Exprs offset = writer.compute_position(tap, {line_taps(), last_.maps.taps()});
      return writer.fold(channels_, so_far, lanes_, [&](const Expr& channel, const Exprs& carried) {
        const ExprMap at = at_channels(writer, corner, channel, 1);
        const Expr source = weight_address(panel, channel) + tap * width_ + lane_;
        return RegisterTile::add_step(
            writer,
            gathered(outputs, [&](int i) { return input_at(at, line + offset[0], offset[1] + i, boolean(true)); }),
            gathered(tile_.vectors,
                     [&](int v) { return cast(DType::F32, writer.load(weights_, source + v * lanes_)); }),
            carried);
      });
    });
    store_all(writer, products_, accumulators, [&](int i) {
      return product_address(line * along_ + i / tile_.vectors, patch) + i % tile_.vectors * lanes_ + lane_;
    });
  }

  void finish_panel(Writer& writer, const Block& block, const Expr& panel) {
    const Expr columns = part_of(choice_.column.extent(), panel * width_, width_);
    writer.loop(block.count, [&](const Expr& patch) {
      const ExprMap corner = corner_of(writer, block.first + patch);
      const Expr is_direct =
          is_exact() ? boolean(false) : writer.compute({ne(writer.load(inputs_, verdict_address(block, patch)), 0)})[0];
      if (first_ != nullptr) {
        writer.loop(along_, [&](const Expr& place) {
          finish_along(writer, first_->maps, patch, [&](int i) { return i * along_ + place; });
        });
      }
      writer.loop(output_lines(corner), [&](const Expr& line) {
        finish_along(writer, last_.maps, patch, [&](int i) { return line * along_ + i; });
        writer.when(is_direct, [&] { sum_directly(writer, corner, panel, patch, line); });
        writer.loop(outputs_of(last_, corner), [&](const Expr& place) {
          vector_loop(writer, columns, choose_lanes(columns, target_, 4), [&](const VectorTrip& trip) {
            ExprMap at = with(corner, {choice_.column}, {panel * width_ + trip.position});
            if (first_ != nullptr) at[first_->output] = at[first_->output] + line * first_->dilation;
            at[last_.output] = at[last_.output] + place * last_.dilation;
            const Expr sum = writer.load(products_, product_address(line * along_ + place, patch) + trip.position);
            at[group_.accumulator] = is_integer(sum_type_) ? sum >> choice_.windows.size() : sum;
            writer.store(instantiate(group_.epilogue, at, trip.valid));
          });
        });
      });
    });
  }

  const Contraction& group_;
  const Winograd& choice_;
  const Target& target_;
  Plan& plan_;
  const RegisterTile& tile_;
  const SlidingWindow& last_;
  const SlidingWindow* first_;
  int lines_;
  int along_;
  int width_;
  int64_t channels_;
  int steps_;
  /// Of a vector of transformed inputs or weights.
  int lanes_;
  DType sum_type_;
  /// Channels are taken so many at a time.
  int64_t chunk_;
  int64_t chunks_;
  int64_t panels_;
  Expr patches_;
  Expr blocks_;
  Expr lane_;

  /// The task's place on the axis of groups.
  Expr own_group_ = 0;
  int weights_ = -1;
  /// Only of integers.
  Expr weight_zero_;
  int inputs_ = -1;
  int products_ = -1;
};

}  // namespace

Candidates winograd_cpu(const Contraction& group, const Target& target, size_t /*most*/) {
  const DType type = group.accumulator.type();
  if (!is_packable(group.buffers, group.rhs) || (is_float(type) && !group.hints.weight_scale.defined())) return {};
  const std::optional<Winograd> choice = choose_winograd(group.axes, group.inner, group.lhs, group.rhs, type, target);
  if (!choice) return {};
  return {{"winograd", [=, &target](Plan& plan) { WinogradConvolution(group, *choice, target, plan).write(); }}};
}

}  // namespace isorun::compiler::schedule
