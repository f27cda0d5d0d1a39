#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/dtype.h"

/// A program of torch.export, as its serialised form has it: see torch/_export/serde/schema.py in PyTorch.
namespace isorun::compiler::import::aten {

struct Graph;

struct Argument {
  enum class Kind : uint8_t { None, Name, Integer, Real, Flag, Text, List, Graph, Other };

  Kind kind = Kind::None;
  /// The name of a value, a string, or what an argument of another kind is.
  std::string text;
  /// Also a flag, and the number of an element type, a layout or a memory format.
  int64_t integer = 0;
  double real = 0;
  std::vector<Argument> items;
  std::shared_ptr<const Graph> graph;
};

/// A size, a stride or another integer, which may be symbolic.
struct Size {
  /// Its value when the model was traced; negative if that depends on data.
  int64_t example = 0;
  /// As SymPy prints it; empty if the value is fixed.
  std::string expression;
};

struct TensorType {
  /// Empty for a tensor that isorun cannot hold, and then `obstacle` says what it is.
  std::optional<DType> element;
  std::string obstacle;
  /// See complex.h.
  bool is_complex = false;
  std::vector<Size> sizes;
  std::vector<Size> strides;
  Size offset;
  /// The kind of device that PyTorch had it on.
  std::string device;

  /// Throws a UserError if there is none.
  DType type() const;
};

struct Node {
  std::string name;
  /// Without "torch.ops.", as in "aten.add.Tensor".
  std::string target;
  /// The positional arguments of a higher-order operator have no names. Those that keep their default are left out.
  std::vector<std::pair<std::string, Argument>> inputs;
  /// With lists flattened.
  std::vector<Argument> outputs;
  /// "FILE:LINE" of the code that made it, or "".
  std::string source;
  /// A place in the program's `nodes`.
  int origin = 0;
};

struct Graph {
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  std::vector<Node> nodes;
  std::unordered_map<std::string, TensorType> tensors;
  std::unordered_map<std::string, Size> integers;

  const TensorType& type_of(const std::string& name) const;
};

/// What an input or output of the main graph stands for.
struct Role {
  enum class Kind : uint8_t {
    User,
    Weight,    ///< A parameter or a buffer. As an output, its new value.
    Constant,  ///< A tensor that the model's code holds or makes.
    Update,    ///< The new value of one of the user's inputs.
  };

  Kind kind = Kind::User;
  /// Of the weight, the constant or the updated input; for the user's outputs, what isorun calls them.
  std::string name;
};

struct Range {
  std::optional<int64_t> low;
  std::optional<int64_t> high;
};

struct Program {
  std::unique_ptr<Graph> graph;
  /// One for each input and output of `graph`.
  std::vector<Role> inputs;
  std::vector<Role> outputs;
  std::map<std::string, Range> ranges;
  /// What tracing assumed of the inputs' sizes, in Python.
  std::vector<std::string> guards;
  std::string torch_version;
  /// Of all the graphs.
  std::vector<const Node*> nodes;
};

/// Where an archive holds a weight or a constant.
struct Payload {
  std::string file;
  bool is_pickled = false;
  TensorType type;
};

// Both read JSON, and throw a UserError for what is damaged or of a schema that they do not know.

Program parse_program(std::string_view text);
std::map<std::string, Payload> parse_payloads(std::string_view text);

}  // namespace isorun::compiler::import::aten
