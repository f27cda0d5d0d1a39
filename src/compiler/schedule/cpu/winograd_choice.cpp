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

/// Pairs of an output axis and a tap axis.
using Slides = std::vector<std::pair<Expr, Expr>>;

int64_t typical_product(const Exprs& extents) { return typical_size(product(extents)); }

/// Fills in all of a choice but its windows and tile, and gives the windows' axes.
std::optional<Slides> find_roles(const Exprs& axes, const Exprs& inner, const Expr& input, const Expr& weights,
                                 Winograd& roles) {
  for (const Expr& axis : axes) {
    if (axis.is_constant()) continue;
    if (!depends_on(weights, axis)) {
      roles.rows.push_back(axis);
    } else if (depends_on(input, axis) || std::exchange(roles.column, axis).defined()) {
      return std::nullopt;
    }
  }
  Slides slides;
  for (const Expr& tap : inner) {
    if (tap.is_constant()) continue;
    if (!tap.extent().is_constant()) return std::nullopt;
    const auto output = std::ranges::find_if(roles.rows, [&](const Expr& axis) {
      return std::ranges::count(slides, axis, &Slides::value_type::first) == 0 && depends_on(input, axis) &&
             substitute(input, {{axis, axis + tap}, {tap, 0}}) == input;
    });
    if (output != roles.rows.end()) {
      slides.emplace_back(*output, tap);
    } else if (std::exchange(roles.channel, tap).defined()) {
      return std::nullopt;
    }
  }
  const bool fits = roles.column.defined() && roles.column.extent().is_constant() && roles.channel.defined();
  return fits && !slides.empty() && slides.size() <= 2 ? std::optional(slides) : std::nullopt;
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

RegisterTile tile_for(const Winograd& choice, int64_t rows, Target target) {
  // A product of integers needs a register until it is added.
  target.vector_registers -= choice.type == DType::I16 ? 2 : 0;
  return choose_tile(rows, *choice.column.extent().as_int(), DType::F32, target);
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
  const int64_t channels = *choice.channel.extent().as_int();
  const int64_t columns = divide_up(*choice.column.extent().as_int(), tile.columns()) * tile.columns();
  const double products =
      1.1 * relative_cost(choice) * tile.step_cycles(patches, columns) * static_cast<double>(channels);
  const auto weights = static_cast<double>(divide_up(patches, choice.block_patches) * channels * columns);
  const auto outputs = static_cast<double>(patches * columns);
  const auto points = static_cast<double>(choice.points());
  return {points * 4 * static_cast<double>(patches * channels) / (tile.lanes * choice.steps()),
          points * (products + (1.5 * weights + 4 * outputs) / tile.lanes)};
}

/// Completes a choice that has its windows, and gives its cycles.
double complete(Winograd& choice, const Target& target) {
  choice.patch_shape = extents_of(choice.rows);
  for (const SlidingWindow& window : choice.windows) {
    Expr& extent = choice.patch_shape[std::ranges::find(choice.rows, window.output) - choice.rows.begin()];
    extent = ceil_div(extent, window.maps.outputs());
  }
  const int64_t patches = typical_product(choice.patch_shape);
  const int64_t channels = *choice.channel.extent().as_int();
  choice.tile = tile_for(choice, patches, target);
  const RegisterTile& tile = choice.tile;
  // A block's inputs should stay in L2, but each block transforms the weights anew.
  const int64_t fitting =
      std::clamp<int64_t>(target.l2_bytes / 2 / (choice.points() * channels * byte_size(choice.type)), 30, 96);
  choice.block_patches = even_part(divide_up(patches, tile.rows), fitting / tile.rows) * tile.rows;

  const Cycles cycles = count_cycles(choice);
  return cycles.inputs + cycles.rest;
}

/// Chooses the size of a block, and whether threads share out its panels too.
void cut_into_tasks(Winograd& choice, const Target& target) {
  // So many panels repay transforming the inputs beforehand, even if an open image turns out to be large.
  constexpr int64_t kManyPanels = 9;
  constexpr int64_t kManyBlocks = 16;
  const int64_t tiles = divide_up(typical_product(choice.patch_shape), choice.tile.rows);
  const int64_t panels = divide_up(*choice.column.extent().as_int(), choice.tile.columns());
  const bool may_grow = std::ranges::any_of(
      choice.windows, [](const SlidingWindow& window) { return !window.output.extent().is_constant(); });
  const int64_t most = choice.block_patches / choice.tile.rows;
  const bool may_share = divide_up(tiles, most) < kManyBlocks && (!may_grow || panels >= kManyPanels);
  const int64_t input_bytes =
      tiles * choice.tile.rows * choice.points() * *choice.channel.extent().as_int() * byte_size(choice.type);
  // Shared inputs go out to a farther cache and come back.
  const double detour = input_bytes > target.l2_bytes / 2 ? 1.7 : 1.2;

  Winograd trial = choice;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t size = most; size > 0; --size) {
    trial.block_patches = size * choice.tile.rows;
    const auto [inputs, rest] = count_cycles(trial);
    const int64_t blocks = divide_up(tiles, size);
    const double share = static_cast<double>(size) / static_cast<double>(tiles);
    const double alone = shared_cycles(inputs + rest, blocks, share, target);
    const double shared = shared_cycles(inputs * detour, tiles, 1 / static_cast<double>(tiles), target) +
                          shared_cycles(rest, blocks * panels, share / static_cast<double>(panels), target);
    const bool shares = may_share && shared < alone;
    if ((shares ? shared : alone) >= least) continue;
    least = shares ? shared : alone;
    choice.block_patches = trial.block_patches;
    choice.shares_inputs = shares;
  }
}

}  // namespace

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
  if (std::getenv("X_NOWINO")) return std::nullopt;
  Winograd roles{.type = sums_integers ? DType::I16 : DType::F32};
  const std::optional<Slides> slides = find_roles(axes, inner, input, weights, roles);
  if (!slides) return std::nullopt;
  const int64_t rows = typical_product(extents_of(roles.rows));
  const int64_t columns = *roles.column.extent().as_int();
  const int64_t steps = typical_product(extents_of(inner));
  const double work = static_cast<double>(rows) * static_cast<double>(columns * steps);
  const int64_t channels = *roles.channel.extent().as_int();
  if (std::min(channels, columns) < kLeastChannels || work < kLeastWork) return std::nullopt;
  if (sums_integers && !suits_integers(input, weights, channels, steps, target)) return std::nullopt;

  std::optional<Winograd> best;
  double least = kMostShare * relative_cost(roles) * tile_for(roles, rows, target).step_cycles(rows, columns) *
                 static_cast<double>(steps);
  // Errors multiply across windows, so two of them get fewer points each.
  const std::vector<std::vector<int>> options = slides->size() == 1
                                                    ? std::vector<std::vector<int>>{{4}, {6}, {8}}
                                                    : std::vector<std::vector<int>>{{4, 4}, {4, 6}, {6, 4}, {6, 6}};
  for (const std::vector<int>& points : options) {
    if (sums_integers && std::ranges::max(points) > 4) continue;
    Winograd choice = roles;
    for (size_t i = 0; i < points.size(); ++i) {
      const auto& [output, tap] = (*slides)[i];
      const auto taps = static_cast<int>(std::min<int64_t>(*tap.extent().as_int(), points[i]));
      if (taps < points[i]) choice.windows.push_back({output, tap, ToomCook(points[i] - taps + 1, taps)});
    }
    if (choice.windows.size() < points.size()) continue;
    if (const double cycles = complete(choice, target); cycles < least) {
      least = cycles;
      best = std::move(choice);
    }
  }
  if (best) cut_into_tasks(*best, target);
  return best;
}

namespace {

std::optional<Winograd> choose_for(const tensor::Function& function, const tensor::Node& node, const Target& target) {
  const tensor::Contract& op = *node.as<tensor::Contract>();
  const Expr& weights = op.rhs;
  if (weights.kind() != ExprKind::Load || !function.values[weights.id()].constant) return std::nullopt;
  return choose_winograd(op.axes, op.inner, op.lhs, weights, function.values[node.results[0]].type, target);
}

Expr find_weight_scale(tensor::Function& function, const tensor::Contract& op, const Winograd& choice) {
  Exprs taps;
  for (const SlidingWindow& window : choice.windows) taps.push_back(window.tap);
  Exprs axes = {choice.column, choice.channel};
  axes.insert(axes.end(), taps.begin(), taps.end());
  const tensor::ConstantPtr ordered = tensor::constant_over(function, axes, cast(DType::F32, op.rhs));
  if (!ordered || !ordered->is_known()) return {};
  std::vector<float> weights(ordered->elements());
  ordered->write_to(std::as_writable_bytes(std::span(weights)));
  const Expr& channels = choice.channel.extent();
  const auto scales = find_channel_scales(weights, *channels.as_int(), *product(extents_of(taps)).as_int());
  if (!scales) return {};
  const std::span<const std::byte> bytes = std::as_bytes(std::span(*scales));
  const tensor::ValueId id = tensor::add_value(function, DType::F32, {channels});
  function.values[id].constant = tensor::Constant::stored(DType::F32, Bytes(std::vector(bytes.begin(), bytes.end())));
  return tensor::load_of(function, id, {choice.channel});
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
