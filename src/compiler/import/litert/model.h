#pragma once

#include <optional>
#include <string>

#include "compiler/import/litert/settings.h"
#include "compiler/ir/tensor/constant.h"

/// The parts of a LiteRT file that the importer uses. Names and weights are views of the file's bytes.
namespace isorun::compiler::import::litert {

using Ints = std::vector<int64_t>;

/// A stored element q stands for (q - zero point) * scale. There is one of each, or one for each place along `axis`.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;
};

/// A place in Subgraph::tensors.
using TensorIndex = int32_t;
inline constexpr TensorIndex kOmitted = -1;

/// Quantisation with no zero point, and a scale for each run of `size` elements along the last dimension.
struct Blocks {
  TensorIndex scales = kOmitted;
  int32_t size = 0;
};

struct TensorInfo {
  enum class Kind : uint8_t {
    Numbers,
    /// Pairs of F32, each held as one U64, so that the operators which only move elements serve them too.
    Complex,
    /// The name of a variable.
    Resource,
    /// Held as an ops::Text. An operator that only moves elements gets I32 numbers in their place.
    Strings,
  };

  std::string_view name;
  Kind kind = Kind::Numbers;
  /// Integers of under 8 bits are widened to 8.
  DType type = DType::F32;
  /// Of a tensor that is computed, this is only what the converter saw.
  Ints shape;
  /// As `shape`, with -1 for the sizes that are open.
  Ints dynamic_shape;
  /// Without scales if the tensor is not quantised, or is quantised in blocks.
  Quantization quantization;
  std::optional<Blocks> blocks;
  tensor::ConstantPtr data;
  /// Those of a constant of strings, which has no `data`.
  std::optional<std::vector<std::string_view>> strings;
  /// Its contents last from one run to the next.
  bool is_state = false;
  /// If not empty, why the tensor cannot be used.
  std::string refusal;

  bool is_quantized() const { return !quantization.scales.empty(); }
  bool is_text() const { return kind == Kind::Strings; }
};

struct Node {
  /// A builtin's name, or a custom operator's.
  std::string op_type;
  /// LiteRT's nodes have no names, so this is that of the first output, or else the node's number.
  std::string name;
  /// May be kOmitted.
  std::vector<TensorIndex> inputs;
  std::vector<TensorIndex> outputs;
  /// Tensors that only give the quantisation of values inside the operator.
  std::vector<TensorIndex> intermediates;
  Settings settings;
  Bytes custom_options;
  /// Its place in Program::origins.
  int origin = -1;
};

struct Subgraph {
  std::vector<TensorInfo> tensors;
  std::vector<TensorIndex> inputs;
  std::vector<TensorIndex> outputs;
  /// In the order they run in.
  std::vector<Node> nodes;
};

struct NamedTensor {
  std::string_view name;
  TensorIndex tensor = 0;
};

/// An entry point. It names all inputs of its subgraph.
struct Signature {
  std::string_view name;
  int subgraph = 0;
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> outputs;
};

struct Model {
  std::string_view description;
  /// There is at least one.
  std::vector<Subgraph> subgraphs;
  std::vector<Signature> signatures;
};

/// Reads and verifies a whole file: offsets, the indices of tensors, buffers and operator codes, and the sizes of
/// buffers. Throws a UserError that names the place and the cause. The result must not outlive `file`.
Model parse_model(const Bytes& file);

}  // namespace isorun::compiler::import::litert
