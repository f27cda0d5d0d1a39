#pragma once

#include "compiler/import/litert/model.h"
#include "compiler/ops/dimensions.h"

namespace isorun::compiler::import::litert {

using tensor::Builder;
using tensor::Position;
using tensor::Shape;
using tensor::Tensor;
using tensor::Tensors;

class GraphLowering;

/// What flows along an edge: a tensor, or the name of a variable.
struct Value {
  Tensor tensor;
  std::string variable;
};

using Values = std::vector<Value>;

/// What an operator gives.
struct Outputs {
  Outputs() = default;
  Outputs(const Tensor& tensor) : values{{tensor}} {}
  Outputs(const Tensors& tensors);
  Outputs(Values values) : values(std::move(values)) {}

  Values values;
};

/// The one scale and zero point of a tensor.
struct Affine {
  DType type = DType::I8;
  float scale = 1;
  int32_t zero_point = 0;

  bool operator==(const Affine&) const = default;
};

/// Refuses a tensor that has no scale, or several.
Affine affine_of(const TensorInfo& info);

/// One node as its operator sees it. Asking for something that is missing, or is of another kind, raises a UserError;
/// the caller puts the file's and the node's name in front of each.
class NodeContext {
 public:
  NodeContext(GraphLowering& lowering, const Subgraph& graph, const Node& node, Values inputs);

  GraphLowering& lowering;
  Builder& builder;
  const Settings& settings;
  const Bytes& custom_options;

  const std::string& op_type() const { return node_.op_type; }
  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t i) const { return i < inputs_.size() && node_.inputs[i] != kOmitted; }
  /// The elements as they are stored, whatever their quantisation.
  const Tensor& input(size_t i) const;
  /// Undefined if left out.
  Tensor optional_input(size_t i) const { return has_input(i) ? input(i) : Tensor(); }
  /// All of them; there is at least one.
  Tensors inputs() const;
  const Values& values() const;
  void replace_input(size_t i, const Tensor& tensor) { inputs_.at(i).tensor = tensor; }
  /// Refuses the node if `lower` leaves an input unread. Converters write an empty tensor for one that is left out.
  Outputs reading_all(FunctionRef<Outputs()> lower);
  /// Gives a new value to input `i`, which must last between runs.
  void update_state(size_t i, const Tensor& tensor) const;

  /// The elements of an integer input as Index host values, read back at run time if they are not known before.
  Exprs read_ints(size_t i) const;
  /// The same, for an input that must have `count` elements.
  Exprs read_ints(size_t i, size_t count) const;
  Expr read_int(size_t i) const { return read_ints(i, 1)[0]; }
  /// The same, for an input that must be known before the run.
  Ints fixed_ints(size_t i) const;
  /// Such an input of one element, as an axis of a tensor of `rank` dimensions.
  int axis(size_t i, int rank) const;
  /// The one element of input `i`, to be used in expressions.
  Expr scalar(size_t i) const;

  size_t output_count() const { return node_.outputs.size(); }

  // What the file declares.

  const TensorInfo& input_info(size_t i) const;
  const TensorInfo& output_info(size_t i = 0) const;
  const TensorInfo& intermediate_info(size_t i) const;
  /// For a matrix that is quantised in blocks: the scale of each element, as F32.
  Tensor block_scales(size_t i) const;
  DType output_type(size_t i = 0) const { return output_info(i).type; }
  /// Whether input `i` holds quantised integers of at most 16 bits.
  bool is_quantized(size_t i = 0) const;
  Affine input_affine(size_t i = 0) const { return affine_of(input_info(i)); }
  Affine output_affine() const { return affine_of(output_info()); }

 private:
  const Subgraph& graph_;
  const Node& node_;
  Values inputs_;
  mutable std::vector<bool> is_read_ = std::vector<bool>(inputs_.size());
};

inline Exprs to_exprs(const Ints& values) { return {values.begin(), values.end()}; }

}  // namespace isorun::compiler::import::litert
