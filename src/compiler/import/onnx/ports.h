#pragma once

#include "compiler/import/common/input_shapes.h"
#include "compiler/import/onnx/node_context.h"

namespace isorun::compiler::import::onnx {

/// What sets one specialization of the entry point apart.
struct Specialization {
  /// Dimensions of one name are taken as equal, and operators may assume what is likely.
  bool speculate = false;
  /// Inputs that have an initializer can be given; otherwise they are constants.
  bool takes_defaults = false;
  /// The rank of the inputs that nothing gives one.
  int guessed_rank = -1;
};

/// Declares the inputs and outputs of one specialization of the main graph.
///
/// Ports are tensors. A sequence NAME is passed as NAME.values and NAME.shapes, the tensors of a PackedList; an
/// optional as the Bool NAME.present, followed by its content; a map as the vectors NAME.keys and NAME.values.
class Ports {
 public:
  Ports(const Graph& graph, const Options& options, Specialization specialization, Builder& builder);

  /// A value for each input of the graph; omitted for those that are constants in this specialization.
  Values declare_inputs();
  void declare_outputs(const Values& values);
  /// Zeros, for each output as the graph declares it.
  Values placeholder_outputs();

  /// Whether two dimensions were given one symbol because of their name.
  bool shares_sizes() const { return shapes_.shares_sizes(); }

 private:
  Value declare_input(const std::string& name, const Type& type);
  Value declare_tensor(const std::string& name, const Type& type);
  Value declare_default(const std::string& name, const Type& type, const StoredTensor& stored);
  Text declare_text(tensor::Port port, Shape shape, int64_t typical_width);
  PackedList declare_sequence(const std::string& name, const Type& item);
  Map declare_map(const std::string& name, const Type& type);
  Value placeholder(const Type& type);
  void declare_output(const std::string& name, const Type& type, const Value& value);

  const Graph& graph_;
  Specialization specialization_;
  Builder& builder_;
  InputShapes shapes_;
};

/// Whether some input of `graph` has an initializer.
bool has_default_inputs(const Graph& graph);

/// Whether neither `graph` nor `options` give the rank of some input.
bool has_unranked_inputs(const Graph& graph, const Options& options);

/// Refuses options that name a dimension or input that `graph` lacks.
void check_options(const Graph& graph, const Options& options);

}  // namespace isorun::compiler::import::onnx
