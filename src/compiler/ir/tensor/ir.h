#pragma once

#include <string>
#include <vector>

#include <optional>
#include "base/function_ref.h"
#include "compiler/ir/expr/expr.h"
#include "compiler/ir/tensor/constant.h"

/// Tensor IR: what a model computes, for any device and any size.
///
/// A node describes its result element by element, in expressions whose Loads name other tensors by ValueId. Reshapes,
/// transposes, slices, pads, broadcasts and gathers are all Maps, so fusing is substituting one expression in another.
namespace isorun::compiler::tensor {

using ValueId = int32_t;
/// Index expressions over symbols.
using Shape = Exprs;

/// Why a tensor that outgrows its room gets more than it needs. As host values, these are Index constants.
enum class Growth : uint8_t {
  Exact,  ///< It does not.
  State,  ///< Later runs will grow it, as they do a KV cache.
  Loop,   ///< Later trips of a loop will.
};

/// Spare room along one dimension. The elements lie as in a row-major tensor that is `capacity` long there, and the
/// spare ones are zeros.
struct Room {
  int dimension = 0;
  Expr capacity;
  /// A Growth.
  Expr growth;
};

/// A tensor, defined once: by a node, as a parameter of a block, or as a constant, which is visible everywhere.
struct Value {
  DType type = DType::F32;
  Shape shape;
  ConstantPtr constant;
  /// Set by the last pass, for the tensors that a Grow takes or gives, and those that take over their memory.
  std::optional<Room> room;

  Shape storage_shape() const {
    Shape stored = shape;
    if (room) stored[room->dimension] = room->capacity;
    return stored;
  }
};

/// One conditional store of a Scatter or Serial node. `position` is in bounds wherever `condition` holds.
struct Write {
  /// A place in the node's results.
  int result = 0;
  Exprs position;
  Expr value;
  Expr condition;
};

/// In nodes.h, which those who only use the Builder do not need.
struct Node;

/// Nodes in an order that defines each value before its uses. A block sees the values and symbols around it.
struct Block {
  Block();
  Block(const Block&);
  Block(Block&&) noexcept;
  Block& operator=(const Block&);
  Block& operator=(Block&&) noexcept;
  ~Block();

  std::vector<ValueId> parameters;
  std::vector<Node> nodes;
  std::vector<ValueId> results;
  Exprs sizes;
};

/// An input or output as the user sees it.
struct Port {
  std::string name;
  /// What the model calls each dimension; "" where it has no name.
  std::vector<std::string> dimension_names;
  /// An input that the user may leave out.
  ConstantPtr default_value;
  std::vector<int64_t> default_shape;
  /// Whether it holds strings, whose bytes lie along its last dimension. See base/text.h.
  bool is_text = false;
  /// At most one is not empty. See module::Port.
  std::vector<int64_t> integer_keys;
  std::vector<std::string> string_keys;
  bool has_open_rank = false;
};

/// One specialization of an entry point. Each dimension of a parameter is a constant or a Symbol, which that defines.
struct Function {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Conditions on the input sizes under which this specialization is right.
  Exprs assumptions;
  std::vector<Value> values;
  int64_t symbol_count = 0;
  Block body;
};

/// State that lasts between runs. Its shape is fixed.
struct Variable {
  std::string name;
  Value initial;
  /// Whether it starts as the session's seed, in two U32, and not as `initial`.
  bool is_seed = false;
};

/// A weight that is given when the module is loaded. See Constant::parameter.
struct Parameter {
  std::string name;
  DType type = DType::F32;
  std::vector<int64_t> shape;
  /// The model's own.
  Bytes value;
  /// Whether the program holds that value after all, and serves no other.
  bool is_built_in = false;
};

/// A node of the model file, for messages and profiles.
struct Origin {
  std::string name;
  std::string op_type;
};

/// Functions of one name are specializations of one entry point, the most specialised first. A run takes the first
/// specialization that has all the inputs given and whose assumptions hold.
struct Program {
  std::vector<Function> functions;
  std::vector<Variable> variables;
  std::vector<Origin> origins;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<Parameter> parameters;
};

/// Whether `e` rests on no symbol numbered `first_symbol` or later.
bool is_older_than(const Expr& e, int64_t first_symbol);

std::string to_string(const Function& function);

/// Throws an InternalError if `function` breaks a rule stated here or in nodes.h.
void verify(const Function& function);

}  // namespace isorun::compiler::tensor
