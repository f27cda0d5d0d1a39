// Layers fused through the cache. A task takes a band of lines through all of them, each by its usual generator, and
// what passes between them stays in its scratch. Lines that the windows of two bands share are computed by both.
#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/math/functions.h"
#include "compiler/schedule/cpu/bands.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/units.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/region.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

struct Banding {
  std::vector<BandLayer> layers;
  /// The lines of the last layer in a task. They divide its lines.
  int64_t height = 1;
  /// In the cycles of shared_cycles, against a launch for each layer.
  double saving = 0;
};

int64_t line_bytes(const BandLayer& layer) { return layer.pitch * byte_size(layer.store.value.type()); }

double line_cycles(const BandLayer& layer, const Target& target) {
  const auto* sum = std::get_if<Contraction>(&layer.group);
  const Exprs inner = sum != nullptr ? sum->inner : inner_axes(std::get<Rows>(layer.group));
  const double steps = static_cast<double>(estimate(product(extents_of(inner)))) / (sum != nullptr ? 2 : 1);
  const double epilogue = 2 + operation_count(Exprs{math::expand_math(layer.store.value)}) / 2.0;
  return static_cast<double>(layer.pitch) * (steps + epilogue) / natural_lanes(target);
}

/// The bytes of weights that each band reads again. Winograd's method and padding that a product tests for depend on
/// where the image ends, so such layers have none that would fit.
int64_t weight_bytes(const BandLayer& layer) {
  const auto* sum = std::get_if<Contraction>(&layer.group);
  if (sum == nullptr) return 0;
  const auto is_padded = [](const Expr& load) { return !load.predicate().is_true(); };
  if (sum->hints.weight_scale.defined() || std::ranges::any_of(collect(sum->lhs, ExprKind::Load), is_padded) ||
      !is_packable(sum->buffers, sum->rhs) || depends_on_any(sum->rhs, appended(layer.images, layer.line)))
    return kMaxExtent;
  return estimate(product(extents_of(collect(sum->rhs, ExprKind::Axis)))) * byte_size(sum->rhs.type());
}

/// What the layers save in bands of `height`; 0 if those do not fit in the cache.
double saving_of(const std::vector<BandLayer>& layers, int64_t height, const Target& target) {
  // To write a byte that leaves the core's cache, and to read it back.
  constexpr double kFarByteCycles = 2 * kWrittenByteCycles;
  const int64_t images = typical_size(product(extents_of(layers[0].images)));
  const int64_t bands = images * layers.back().lines / height;
  const std::vector<int64_t> heights = band_heights(layers, height);
  int64_t held = 0;
  double joined = 0;
  double apart = 0;
  double waiting = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    const BandLayer& layer = layers[i];
    const int64_t passed = i + 1 < layers.size() ? line_bytes(layer) : 0;
    const int64_t whole = images * layer.lines * passed;
    held += heights[i] * passed + std::min(weight_bytes(layer), target.l2_bytes);
    joined += static_cast<double>(bands * heights[i]) * line_cycles(layer, target);
    apart += static_cast<double>(images * layer.lines) * line_cycles(layer, target);
    waiting += whole > target.l2_bytes / 2 ? kFarByteCycles * static_cast<double>(whole) : 0;
  }
  if (waiting == 0 || held > target.l2_bytes * 3 / 5) return 0;
  constexpr int64_t kUsualTasks = 96;
  return shared_cycles(apart + waiting, {kUsualTasks, 1}, 1.0 / kUsualTasks, target) -
         shared_cycles(joined, {bands, 1}, 1 / static_cast<double>(bands), target);
}

/// Only a window that slides from line to line does so little with each element that it waits for memory.
bool slides(const BandLayer& layer) { return std::holds_alternative<Rows>(layer.group) && layer.last > layer.first; }

Banding choose_banding(const Cascade& cascade, const Target& target) {
  constexpr int64_t kTallest = 1024;
  Banding best;
  for (const size_t depth : {0, 1}) {
    const auto layers = find_layers(cascade, depth);
    if (!layers || std::ranges::none_of(*layers, slides)) continue;
    for (int64_t height = 1; height <= std::min(layers->back().lines, kTallest); ++height) {
      const double saving = layers->back().lines % height == 0 ? saving_of(*layers, height, target) : 0;
      if (saving > best.saving) best = {*layers, height, saving};
    }
  }
  return best;
}

/// The lines of a layer that a task computes, and the scratch that holds them, if they do not go to its buffer.
struct Band {
  Expr start;
  int64_t height = 1;
  int scratch = -1;
};

std::vector<Band> place_bands(Writer& writer, const Banding& banding, const Expr& number) {
  const std::vector<BandLayer>& layers = banding.layers;
  std::vector<Band> bands;
  for (const int64_t height : band_heights(layers, banding.height)) bands.push_back({number * height, height});
  for (size_t i = layers.size() - 1; i > 0; --i) {
    const BandLayer& source = layers[i - 1];
    Band& band = bands[i - 1];
    // At the edges of the image the band moves inwards, so that all bands have the same code.
    const int64_t latest = source.lines - band.height;
    band.start =
        writer.compute_index(clamp(bands[i].start * layers[i].stride + layers[i].first, 0, latest), latest + 1);
    band.scratch = writer.add_memory(kernel::Space::Shared, source.store.value.type(), band.height * source.pitch);
  }
  return bands;
}

/// Layer number `i` over its band of the image at `unit`.
Group cut_out(Writer& writer, const std::vector<BandLayer>& layers, const std::vector<Band>& bands, size_t i,
              const Exprs& unit) {
  const BandLayer& layer = layers[i];
  const auto within = [&](const Expr& address, size_t owner) {
    return address - layer.image_start(layers[owner]) - bands[owner].start * layers[owner].pitch;
  };
  Group group = layer.group;
  for_each_store(group, [&](Store& store) {
    if (bands[i].scratch >= 0) store = {bands[i].scratch, within(store.address, i), store.value};
  });
  const Expr line = axis(layer.line.id(), bands[i].height);
  const ExprMap at = with(with({}, layer.images, unit), {layer.line}, {bands[i].start + line});
  change_exprs(group, [&](const Expr& e) {
    const auto from_scratch = [&](const Expr& load) {
      if (i == 0 || load.id() != layers[i - 1].store.buffer) return load;
      return writer.load(bands[i - 1].scratch, within(load.position()[0], i - 1), load.predicate());
    };
    return substitute(transform(e, ExprKind::Load, from_scratch), at);
  });
  Exprs& axes = std::holds_alternative<Rows>(group) ? std::get<Rows>(group).axes : std::get<Contraction>(group).axes;
  axes.erase(axes.begin(), axes.begin() + std::ssize(layer.images) + 1);
  if (!line.is_constant()) axes.insert(axes.begin(), line);
  return group;
}

}  // namespace

double cascade_saving_cpu(const Cascade& cascade, const Target& target) {
  // Elsewhere the shared cache keeps up with a core, and bands that fit a smaller cache mostly overlap.
  constexpr int64_t kLeastCache = 1 << 20;
  return is_server(target) && target.l2_bytes >= kLeastCache ? choose_banding(cascade, target).saving : 0;
}

void cascade_cpu(const Cascade& group, const Target& target, Plan& plan) {
  const Banding banding = choose_banding(group, target);
  const std::vector<BandLayer>& layers = banding.layers;
  ISORUN_ASSERT(!layers.empty());
  Target one_core = target;
  one_core.compute_units = 1;
  const Units units{format("cascade_{}x{}", layers.size(), banding.height),
                    appended(extents_of(layers[0].images), layers.back().lines / banding.height)};
  for_each_unit(plan, one_core, units, [&](Writer& writer, const Exprs& unit) {
    const std::vector<Band> bands = place_bands(writer, banding, unit.back());
    for (size_t i = 0; i < layers.size(); ++i) {
      const bool is_written = write_region(writer, cut_out(writer, layers, bands, i, unit));
      ISORUN_ASSERT(is_written);
    }
  });
}

}  // namespace isorun::compiler::schedule
