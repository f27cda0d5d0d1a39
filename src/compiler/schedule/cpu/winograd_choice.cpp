#include "compiler/schedule/cpu/winograd_choice.h"

#include <algorithm>
#include <limits>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/quantized.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/winograd_weights.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::schedule {
namespace {

struct Slide {
  Expr output;
  Expr tap;
  int64_t dilation = 1;
};

using Slides = std::vector<Slide>;

int64_t typical_product(const Exprs& extents) { return typical_size(product(extents)); }

std::optional<Slide> match_slide(const Expr& input, const Expr& output, const Expr& tap) {
  // Over an open size, a tap would otherwise pass for the steps of a long window.
  constexpr int64_t kMostDilation = 64;
  for (const Expr& load : collect(input, ExprKind::Load)) {
    for (const Expr& place : load.position()) {
      if (!depends_on(place, output) || !depends_on(place, tap)) continue;
      const int64_t dilation = typical_stride(place, tap) / std::max<int64_t>(typical_stride(place, output), 1);
      const bool is_near = dilation == 1 || dilation < std::min(output.extent().interval().high, kMostDilation);
      if (dilation > 0 && is_near && substitute(input, {{output, output + tap * dilation}, {tap, 0}}) == input)
        return Slide{output, tap, dilation};
    }
  }
  return std::nullopt;
}

/// Fills in all of a choice but its windows and tile, and gives the windows' axes.
std::optional<Slides> find_roles(const Exprs& axes, const Exprs& inner, const Expr& input, const Expr& weights,
                                 Winograd& roles) {
  for (const Expr& axis : axes) {
    if (axis.is_constant()) continue;
    if (!depends_on(weights, axis)) {
      roles.rows.push_back(axis);
    } else if (depends_on(input, axis)) {
      if (!axis.extent().is_constant() || !std::exchange(roles.group, axis).is_constant()) return std::nullopt;
    } else if (std::exchange(roles.column, axis).defined()) {
      return std::nullopt;
    }
  }
  Slides slides;
  for (const Expr& tap : inner) {
    if (tap.is_constant()) continue;
    if (!tap.extent().is_constant()) return std::nullopt;
    std::optional<Slide> slide;
    for (const Expr& axis : roles.rows) {
      const auto found =
          std::ranges::count(slides, axis, &Slide::output) == 0 ? match_slide(input, axis, tap) : std::nullopt;
      if (found && (!slide || found->dilation < slide->dilation)) slide = found;
    }
    if (slide) {
      slides.push_back(*slide);
    } else {
      roles.channel_axes.push_back(tap);
    }
  }
  while (slides.size() > 2) {
    const auto shortest = std::ranges::min_element(
        slides, {}, [](const Slide& slide) { return std::pair(estimate(slide.output.extent()), slide.output.id()); });
    roles.channel_axes.push_back(shortest->tap);
    slides.erase(shortest);
  }
  std::ranges::stable_sort(roles.channel_axes, {}, [](const Expr& axis) { return estimate(axis.extent()); });
  const bool fits = roles.column.defined() && roles.column.extent().is_constant() && !roles.channel_axes.empty();
  return fits && !slides.empty() ? std::optional(slides) : std::nullopt;
}

/// The share of a plain sum's taps that meet the input. Those of a widely dilated window are often skipped.
double share_inside(const Slides& slides) {
  double share = 1;
  for (const auto& [output, tap, dilation] : slides) {
    const auto reach = static_cast<double>(dilation * (estimate(tap.extent()) - 1));
    if (dilation > 1) share *= std::max(1 - reach / 3 / static_cast<double>(typical_size(output.extent())), 0.4);
  }
  return share;
}

/// Whether a sum of `k` products of these integers can be found exactly, and the target has no faster way.
bool suits_integers(const Expr& input, const Expr& weights, int64_t channels, int64_t k, const Target& target) {
  using enum DType;
  // Each of two windows doubles the sum.
  constexpr int64_t kMostK = INT32_MAX / 4 / (UINT8_MAX * UINT8_MAX);
  const int lanes = natural_lanes(target);
  const bool multiplies_bytes = dot_product_lanes(target, U8, I8) > 0 || dot_product_lanes(target, I8, I8) > 0;
  if (multiplies_bytes || dot_product_lanes(target, I16, I16) != lanes || channels % (2 * lanes) != 0 || k > kMostK) {
    return false;
  }
  const auto inputs = match_quantized(input);
  const auto stored = match_quantized(weights);
  return inputs && stored && inputs->has_plain_zero_point() && !inputs->scale.defined() &&
         stored->has_plain_zero_point() && !stored->scale.defined() && stored->zero_point_as(I16).is_constant() &&
         bit_width(stored->value.type()) == 8;
}

RegisterTile tile_for(const Winograd& choice, int64_t rows, Target target, int64_t most_columns = INT64_MAX) {
  // A product of integers needs a register until it is added.
  target.vector_registers -= choice.type == DType::I16 ? 2 : 0;
  return choose_tile(rows, std::min(*choice.column.extent().as_int(), most_columns), DType::F32, target);
}

/// Of one multiply-add, against F32's.
double relative_cost(const Winograd& choice) { return choice.type == DType::I16 ? 0.66 : 1; }

struct Cycles {
  /// To transform the inputs.
  double inputs = 0;
  double rest = 0;
};

Cycles count_cycles(const Winograd& choice) {
  const RegisterTile& tile = choice.tile;
  const int64_t patches = typical_product(choice.patch_shape);
  const int64_t channels = choice.channels();
  const int64_t columns = divide_up(*choice.column.extent().as_int(), tile.columns()) * tile.columns();
  const double products =
      1.1 * relative_cost(choice) * tile.step_cycles(patches, columns) * static_cast<double>(channels);
  const auto weights = static_cast<double>(divide_up(patches, choice.block_patches) * channels * columns);
  const auto outputs = static_cast<double>(patches * columns);
  const auto points = static_cast<double>(choice.points());
  // With vectors of 64 bytes, the weights and their transforms do not stay in L1 together.
  const double weight_cycles = tile.lanes != 16 ? 1.5 : tile.vectors > 1 ? 6 : 4;
  return {points * 4 * static_cast<double>(patches * channels) / (tile.lanes * choice.steps()),
          points * (products + (weight_cycles * weights + 4 * outputs) / tile.lanes)};
}

/// Completes a choice that has its windows, and gives its cycles.
double complete(Winograd& choice, const Target& target, int64_t most_columns) {
  choice.patch_shape = extents_of(choice.rows);
  for (const SlidingWindow& window : choice.windows) {
    Expr& extent = choice.patch_shape[std::ranges::find(choice.rows, window.output) - choice.rows.begin()];
    extent = window.patches();
  }
  const int64_t patches = typical_product(choice.patch_shape);
  const int64_t channels = choice.channels();
  choice.tile = tile_for(choice, patches, target, most_columns);
  const RegisterTile& tile = choice.tile;
  // A block's inputs should stay in L2, but each block transforms the weights anew.
  const int64_t fitting =
      std::clamp<int64_t>(target.l2_bytes / 2 / (choice.points() * channels * byte_size(choice.type)), 30, 96);
  choice.block_patches = even_part(divide_up(patches, tile.rows), fitting / tile.rows) * tile.rows;

  const Cycles cycles = count_cycles(choice);
  return cycles.inputs + cycles.rest;
}

/// Chooses the size of a block, and whether threads share out its panels too. Gives the cycles of all threads.
double cut_into_tasks(Winograd& choice, const Target& target) {
  // So many panels repay transforming the inputs beforehand, even if an open image turns out to be large.
  constexpr int64_t kManyPanels = 9;
  constexpr int64_t kManyBlocks = 16;
  const int64_t tiles = divide_up(typical_product(choice.patch_shape), choice.tile.rows);
  const int64_t panels = divide_up(*choice.column.extent().as_int(), choice.tile.columns());
  const bool may_grow = std::ranges::any_of(
      choice.windows, [](const SlidingWindow& window) { return !window.output.extent().is_constant(); });
  const int64_t most = choice.block_patches / choice.tile.rows;
  const bool may_share =
      choice.groups() == 1 && divide_up(tiles, most) < kManyBlocks && (!may_grow || panels >= kManyPanels);
  const int64_t input_bytes = tiles * choice.tile.rows * choice.points() * choice.channels() * byte_size(choice.type);
  // Shared inputs go out to a farther cache and come back.
  const double detour = input_bytes > target.l2_bytes / 2 ? 1.7 : 1.2;

  int64_t weights = choice.channels() * choice.tile.columns();
  for (const SlidingWindow& window : choice.windows) weights *= window.maps.taps();
  const auto panel_bytes = static_cast<double>(weights * byte_size(choice.type));

  Winograd trial = choice;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t size = most; size > 0; --size) {
    trial.block_patches = size * choice.tile.rows;
    const auto [inputs, rest] = count_cycles(trial);
    const int64_t blocks = divide_up(tiles, size);
    const double share = static_cast<double>(size) / static_cast<double>(tiles);
    const Fetches far{kWrittenByteCycles * share * static_cast<double>(input_bytes), kStreamedByteCycles * panel_bytes};
    const auto groups = static_cast<double>(choice.groups());
    const double alone = shared_cycles((inputs + rest) * groups, {blocks, choice.groups()}, share / groups, target,
                                       {0, far.column * static_cast<double>(panels)});
    const int64_t patches = tiles * choice.tile.rows;
    const double shared = shared_cycles(inputs * detour, {patches, 1}, 1 / static_cast<double>(patches), target) +
                          shared_cycles(rest, {blocks, panels}, share / static_cast<double>(panels), target, far);
    const bool shares = may_share && shared < alone;
    if ((shares ? shared : alone) >= least) continue;
    least = shares ? shared : alone;
    choice.block_patches = trial.block_patches;
    choice.shares_inputs = shares;
  }
  return least;
}

}  // namespace

Expr SlidingWindow::patches() const {
  const int64_t span = dilation * maps.outputs();
  if (dilation == 1) return ceil_div(output.extent(), span);
  return floor_div(output.extent(), span) * dilation + min(floor_mod(output.extent(), span), dilation);
}

Expr SlidingWindow::first_output(const Expr& patch) const {
  return floor_div(patch, dilation) * dilation * maps.outputs() + floor_mod(patch, dilation);
}

Expr SlidingWindow::outputs_from(const Expr& first) const {
  if (known_divisor(output.extent()) % (dilation * maps.outputs()) == 0) return maps.outputs();
  return min(ceil_div(output.extent() - first, dilation), maps.outputs());
}

int64_t Winograd::channels() const { return *product(extents_of(channel_axes)).as_int(); }

int64_t Winograd::points() const {
  int64_t count = 1;
  for (const SlidingWindow& window : windows) count *= window.maps.points();
  return count;
}

std::optional<Winograd> choose_winograd(const Exprs& axes, const Exprs& inner, const Expr& input, const Expr& weights,
                                        DType type, const Target& target) {
  // Below these there is too little to gain.
  constexpr int64_t kLeastChannels = 16;
  constexpr int64_t kLeastWork = 1 << 20;
  constexpr double kMostShare = 0.85;
  const auto is_real = [](const Expr& operand) { return compute_type(operand.type()) == DType::F32; };
  const bool sums_integers = type == DType::I32;
  if (target.has_workgroups() || !(sums_integers || (type == DType::F32 && is_real(input) && is_real(weights)))) {
    return std::nullopt;
  }
  // Tile registers make the plain sum faster still.
  const DType narrow = sums_integers ? DType::I8 : input.type();
  if (find_matrix_instruction(target, MatrixUnit::Tile, narrow, narrow)) return std::nullopt;
  Winograd roles{.type = sums_integers ? DType::I16 : DType::F32};
  const std::optional<Slides> slides = find_roles(axes, inner, input, weights, roles);
  if (!slides) return std::nullopt;
  const int64_t rows = typical_product(extents_of(roles.rows));
  const int64_t columns = *roles.column.extent().as_int();
  const int64_t steps = typical_product(extents_of(inner));
  const double work = static_cast<double>(rows) * static_cast<double>(columns * steps * roles.groups());
  const int64_t channels = *roles.channel_axes.back().extent().as_int();
  // A vector must not straddle two taps.
  if (roles.channel_axes.size() > 1 && channels % natural_lanes(target) != 0) return std::nullopt;
  if (std::min(channels, columns) < kLeastChannels || work < kLeastWork) return std::nullopt;
  if (sums_integers && !suits_integers(input, weights, channels, steps, target)) return std::nullopt;

  // Wider panels would leave room in L1 for so few channels that the sums were mostly loaded and stored.
  const int64_t widest = target.kind == DeviceKind::Vm ? columns : 32;
  std::optional<Winograd> best;
  double least = kMostShare * share_inside(*slides) * relative_cost(roles) *
                 tile_for(roles, rows, target).step_cycles(rows, columns) * static_cast<double>(steps);
  // Errors multiply across windows, so two of them get fewer points each.
  const std::vector<std::vector<int>> options = slides->size() == 1
                                                    ? std::vector<std::vector<int>>{{4}, {6}, {8}}
                                                    : std::vector<std::vector<int>>{{4, 4}, {4, 6}, {6, 4}, {6, 6}};
  for (const std::vector<int>& points : options) {
    if (sums_integers && std::ranges::max(points) > 4) continue;
    Winograd choice = roles;
    for (size_t i = 0; i < points.size(); ++i) {
      const auto& [output, tap, dilation] = (*slides)[i];
      const auto taps = static_cast<int>(std::min<int64_t>(*tap.extent().as_int(), points[i]));
      if (taps < points[i]) choice.windows.push_back({output, tap, dilation, ToomCook(points[i] - taps + 1, taps)});
    }
    if (choice.windows.size() < points.size()) continue;
    if (const double cycles = complete(choice, target, widest); cycles < least) {
      least = cycles;
      best = std::move(choice);
    }
  }
  if (!best) return std::nullopt;
  double cycles = cut_into_tasks(*best, target);
  if (!is_server(target)) return best;

  // Many threads need many panels, and even then the plain sum may share out better.
  Winograd slim = *best;
  complete(slim, target, natural_lanes(target));
  if (const double other = cut_into_tasks(slim, target); other < cycles) {
    cycles = other;
    best = std::move(slim);
  }
  const double plain =
      list_tilings({.batch = roles.groups(), .rows = rows, .columns = columns, .summed = {steps}}, target, 1)[0].cycles;
  return cycles < relative_cost(roles) * plain ? best : std::nullopt;
}

namespace {

std::optional<Winograd> choose_for(const tensor::Function& function, const tensor::Node& node, const Target& target) {
  const tensor::Contract& op = *node.as<tensor::Contract>();
  const Expr& weights = op.rhs;
  if (weights.kind() != ExprKind::Load || !function.values[weights.id()].constant) return std::nullopt;
  return choose_winograd(op.axes, op.inner, op.lhs, weights, function.values[node.results[0]].type, target);
}

Expr find_weight_scale(tensor::Function& function, const tensor::Contract& op, const Winograd& choice) {
  const Expr& channel = choice.channel_axes.back();
  Exprs taps(choice.channel_axes.begin(), choice.channel_axes.end() - 1);
  for (const SlidingWindow& window : choice.windows) taps.push_back(window.tap);
  Exprs axes = {choice.column, channel};
  if (choice.groups() > 1) axes.insert(axes.begin(), choice.group);
  axes.insert(axes.end(), taps.begin(), taps.end());
  const tensor::ConstantPtr ordered = tensor::constant_over(function, axes, cast(DType::F32, op.rhs));
  if (!ordered || !ordered->is_known()) return {};
  std::vector<float> weights(ordered->elements());
  ordered->write_to(std::as_writable_bytes(std::span(weights)));
  const Expr& channels = channel.extent();
  const size_t size = weights.size() / choice.groups();
  std::vector<float> scales;
  for (size_t first = 0; first < weights.size(); first += size) {
    const auto own = find_channel_scales(std::span(weights).subspan(first, size), *channels.as_int(),
                                         *product(extents_of(taps)).as_int());
    if (!own) return {};
    scales.insert(scales.end(), own->begin(), own->end());
  }
  const std::span<const std::byte> bytes = std::as_bytes(std::span(scales));
  const tensor::ValueId id = tensor::add_value(function, DType::F32, {choice.groups(), channels});
  function.values[id].constant = tensor::Constant::stored(DType::F32, Bytes(std::vector(bytes.begin(), bytes.end())));
  return tensor::load_of(function, id, {choice.group, channel});
}

}  // namespace

void admit_winograd(tensor::Function& function, const Target& target) {
  tensor::for_each_block(function.body, [&](tensor::Block& block) {
    for (tensor::Node& node : block.nodes) {
      auto* op = node.as<tensor::Contract>();
      if (op == nullptr || function.values[node.results[0]].type != DType::F32) continue;
      if (const auto choice = choose_for(function, node, target)) {
        op->hints.weight_scale = find_weight_scale(function, *op, *choice);
      }
    }
  });
}

bool takes_winograd(const tensor::Function& function, const tensor::Node& node, const Target& target) {
  if (is_float(function.values[node.results[0]].type)) return node.as<tensor::Contract>()->hints.weight_scale.defined();
  return choose_for(function, node, target).has_value();
}

}  // namespace isorun::compiler::schedule
