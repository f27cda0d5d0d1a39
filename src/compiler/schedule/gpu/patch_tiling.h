#pragma once

#include "compiler/schedule/gpu/cost_formulas.h"
#include "compiler/schedule/gpu/tensor_source.h"

/// How a convolution is cut into tiles whose patches of the input fit shared memory.
namespace isorun::compiler::schedule {

/// A convolution of 16-bit floats with constant filters, as a subgroup multiplies it.
///
/// A thread reads a *unit* at once: some channels of one tap. The four threads of a row take four units in a step. A
/// subgroup takes a *chunk* of columns at once: those of a few of the convolution's groups, or a part of one's.
struct NarrowConvolution {
  /// That of the first of the convolution's groups.
  TensorSource image;
  /// The axes of the result along TensorSource::places, and its columns within one of the convolution's groups.
  Exprs places;
  Exprs column_axes;
  /// The axis of those groups, or 0, and the distance between their images.
  Expr group_axis = 0;
  Expr group_stride = 0;
  int groups = 1;
  int channels = 1;
  int columns = 1;
  int taps = 1;
  bool stores_columns_last = true;

  /// The channels of a unit.
  int unit = 4;
  /// A chunk has so many of the convolution's groups, and of each so many fragments of 8 columns.
  int chunk_groups = 1;
  int fragments = 1;

  int pixel_units() const { return static_cast<int>(divide_up(channels, unit)); }
  int steps() const { return static_cast<int>(divide_up(int64_t{taps} * pixel_units(), 4)); }
  /// The chunks that one of the convolution's groups is cut into.
  int column_chunks() const { return static_cast<int>(divide_up(columns, int64_t{8} * fragments)); }
  /// How many of the convolution's groups fill 8 columns together.
  int sharers() const { return chunk_groups > 1 && columns < 8 ? 8 / columns : 1; }
};

/// Nothing, unless `group` is one, and the target can multiply it.
std::optional<NarrowConvolution> as_narrow_convolution(const Contraction& group, const Target& target);

struct PatchTiling {
  /// The extents of a tile of the result and of its patch, in the order of NarrowConvolution::places.
  std::vector<int> tile;
  std::vector<int> patch;
  /// The patch has a plane for each of so many of the convolution's groups.
  int planes = 1;
  /// In elements.
  int pixel_pitch = 0;
  int plane_pitch = 0;
  /// The subgroups that divide the tile's rows, each with so many blocks of 16, and those that divide its chunks.
  int row_workers = 1;
  int blocks = 1;
  int chunk_workers = 1;
  PatchWork work = {};

  std::string name() const;
  int rows() const;
  int pixels() const;
};

/// The best tiling for each number of blocks and of row workers, the fastest first.
std::vector<PatchTiling> list_patch_tilings(const NarrowConvolution& convolution, const Target& target);

/// Whether that is likely to be faster than an implicit GEMM.
bool suits_patches(const NarrowConvolution& convolution, const Target& target);

}  // namespace isorun::compiler::schedule
