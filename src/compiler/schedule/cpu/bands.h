#pragma once

#include <optional>

#include "compiler/schedule/plan.h"

/// Which lines of its layers a cascade needs for a band of lines of the last.
namespace isorun::compiler::schedule {

/// A link of a cascade. Its axes are those that number the images, then `line`, and then those within a line.
struct BandLayer {
  Group group;
  Store store;
  Exprs images;
  Expr line;
  int64_t lines = 1;
  /// The elements in a line.
  int64_t pitch = 1;
  /// Line y reads those of the layer before from y * stride + first to y * stride + last, as far as they exist.
  int64_t stride = 1;
  int64_t first = 0;
  int64_t last = 0;

  /// Where the present image starts in the buffer that `source` stores to.
  Expr image_start(const BandLayer& source) const;
};

/// The links as layers whose lines go along axis number `depth`. None unless they all have such lines, of fixed sizes,
/// and each line reads only a few of the layer before.
std::optional<std::vector<BandLayer>> find_layers(const Cascade& cascade, size_t depth);

/// How many lines of each layer go into `height` lines of the last.
std::vector<int64_t> band_heights(const std::vector<BandLayer>& layers, int64_t height);

}  // namespace isorun::compiler::schedule
