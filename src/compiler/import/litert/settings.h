#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace isorun::compiler::import::litert {

class FlatTable;

/// A function that an operator applies to its result.
enum class Activation : uint8_t { None, Relu, ReluN1To1, Relu6, Tanh };

/// The fields of LiteRT's many tables of options, side by side. Those that an operator's table lacks keep the values
/// given here.
struct Settings {
  Activation activation = Activation::None;
  /// For 8-bit weights and float inputs: the inputs are quantised with a zero point.
  bool asymmetric_inputs = false;

  // Windows. The lists are depth, height, width.
  bool is_unpadded = false;
  std::array<int32_t, 3> strides{};
  std::array<int32_t, 3> dilations{1, 1, 1};
  std::array<int32_t, 3> window{};

  // Products.
  bool has_shuffled_weights = false;
  /// Opaque bytes that ask for another scheme of quantisation than the tensors describe.
  std::string_view quantization_scheme;
  bool transposes_first = false;
  bool transposes_second = false;

  // Axes and sizes.
  int32_t axis = 0;
  int32_t batch_axis = 0;
  int32_t batch_rank = 0;
  /// Of parts or bits; or a block size, a radius, a rank, a table's number.
  int32_t count = 0;
  std::vector<int64_t> dimensions;
  bool keeps_dimensions = false;
  bool is_exclusive = false;
  bool is_backward = false;
  bool is_symmetric = false;
  bool aligns_corners = false;
  bool has_half_pixels = false;

  // Slices: a bit for each place in the lists of bounds.
  int32_t begin_mask = 0;
  int32_t end_mask = 0;
  int32_t ellipsis_mask = 0;
  int32_t new_axis_mask = 0;
  int32_t shrink_mask = 0;
  bool ends_are_offsets = false;

  // Constants of formulas.
  float alpha = 0;
  float beta = 0;
  float bias = 0;
  float low = 0;
  float high = 0;
  std::vector<float> boundaries;
  bool is_approximate = false;
  bool has_narrow_range = false;
  bool prefers_shifts = true;

  // Recurrent layers.
  float cell_clip = 0;
  float projection_clip = 0;
  bool is_time_major = false;
  bool merges_outputs = false;
  bool is_basic_cell = false;
  bool has_diagonal_recurrence = false;

  /// The lists of a StableHLO operator's table, in its order.
  std::vector<std::vector<int64_t>> lists;
  int64_t index_vector = 0;
  bool has_unique_indices = false;

  // Control flow and variables.
  std::array<int32_t, 2> subgraphs{};
  std::string_view container;
  std::string_view name;
};

/// From a table of the schema's type Operator.
Settings read_settings(const FlatTable& node);

}  // namespace isorun::compiler::import::litert
