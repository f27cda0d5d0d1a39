#pragma once

#include <string>
#include <vector>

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

/// A tensor, defined once: by a node, as a parameter of a block, or as a constant, which is visible everywhere.
struct Value {
  DType type = DType::F32;
  Shape shape;
  ConstantPtr constant;
};

enum class Op : uint8_t {
  /// results[0][axes] = values[0].
  Map,
  /// results[k][axes] = the tuple `values` folded over `inner`, from `init`, by `combine`. The fold may be reordered:
  /// `combine` is associative and commutative, and `init` is its identity.
  Reduce,
  /// results[0][axes] = the sum over `inner` of values[0] * values[1], both first cast to the result's type.
  Contract,
  /// results[k][axes, inner[0]] = the fold of `values` from the start of inner[0] up to and including that place.
  /// `combine` is associative, and `init` is its identity.
  Scan,
  /// results[k][axes, inner[0]] = the tuples `values`, stably sorted along inner[0]. combine[0] says whether the first
  /// tuple comes strictly before the second.
  Sort,
  /// results[0] = operands[0], then at each point of `axes` and `inner` where writes[0] applies, the element there
  /// becomes combine[0](old, new). Points that differ in `axes` never meet; those that meet apply in row-major order.
  Scatter,
  /// results = operands, then each point of `axes` steps through `inner` in row-major order. A step evaluates all of
  /// `writes`, which may load the results, and then stores them. A point touches no element that another one writes.
  Serial,
  /// results[0] = operands joined along dimension `dimension`.
  Concat,
  /// symbols[k] = values[k], an element of an integer or Bool tensor at a fixed position, read back by the host.
  Bind,
  /// Fails the run with `message` unless `condition`, a host value, holds. Each "{}" shows the next of `values`.
  Check,
  /// Runs blocks[0] if `condition`, a host value, holds, else blocks[1]. `results` and `symbols` become that block's
  /// `results` and `sizes`. A result that is only used where one of the blocks has run is empty in the other.
  If,
  /// `symbols` start as `values`, and the parameters of blocks[0] as `operands`. While `condition`, a host value,
  /// holds, the block runs and its `sizes` and `results` replace them. `symbols` and `results` then hold the last ones.
  While,
  /// results[0] = the present contents of variable number `dimension`.
  ReadVariable,
  /// Variable number `dimension` becomes operands[0].
  WriteVariable,
  /// results = the host function named `message`, given `attributes`, of `operands`. Each of `symbols` is a dimension
  /// of a result, which the function decides. It has no effects.
  HostCall,
  /// Fails the run with `message`, some time before it ends, unless the I32 scalar operands[0] is kNoFault. That is the
  /// result of a Reduce in the same block, and has no other use. Each "{}" shows it, and then the next of `values`.
  CheckFlag,
};

std::string_view to_string(Op op);

/// One conditional store of a Scatter or Serial node. `position` is in bounds wherever `condition` holds.
struct Write {
  int result = 0;
  Exprs position;
  Expr value;
  Expr condition;
};

struct Block;

/// Op says which fields a node uses.
struct Node {
  Op op = Op::Map;
  std::vector<ValueId> results;
  /// Tensors used whole. Those read element by element appear as Loads.
  std::vector<ValueId> operands;

  /// Numbered from 0, `inner` after `axes`. An axis of extent 1 is the constant 0.
  Exprs axes;
  Exprs inner;
  Exprs values;
  Exprs init;
  /// With n `values`, Variables 0 to n - 1 are the first tuple, and n to 2n - 1 the second.
  Exprs combine;
  std::vector<Write> writes;
  /// May be set for a Contract of floats by constant weights, and lets it be computed by a method whose rounding errors
  /// pass between neighbouring windows. It is an F32 over `inner`: the typical size of values[1] there.
  Expr weight_scale;

  Exprs symbols;
  Expr condition;
  std::vector<Block> blocks;
  int dimension = 0;
  std::string message;
  std::vector<std::string> attributes;

  /// The model nodes this one came from, as places in Program::origins. Sorted.
  std::vector<int> origins;
};

/// Nodes in an order that defines each value before its uses. A block sees the values and symbols around it.
struct Block {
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
};

/// One form of an entry point. Each dimension of a parameter is a constant or a Symbol, which that defines.
struct Function {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Conditions on the input sizes under which this form is right.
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

/// A node of the model file, for messages and profiles.
struct Origin {
  std::string name;
  std::string op_type;
};

/// Functions of one name are forms of one entry point, the most specialised first. A run takes the first form that has
/// all the inputs given and whose assumptions hold.
struct Program {
  std::vector<Function> functions;
  std::vector<Variable> variables;
  std::vector<Origin> origins;
  std::vector<std::pair<std::string, std::string>> metadata;
};

/// The expressions of a node that may load tensors. Those of nested blocks are not included.
Exprs element_exprs(const Node& node);
void change_element_exprs(Node& node, FunctionRef<Expr(const Expr&)> change);

/// The values that a node, or any block in it, uses. Sorted and distinct.
std::vector<ValueId> uses_of(const Node& node);

/// Whether `e` rests on no symbol numbered `first_symbol` or later.
bool is_older_than(const Expr& e, int64_t first_symbol);

std::string to_string(const Function& function);

/// Throws an InternalError if `function` breaks a rule stated here.
void verify(const Function& function);

}  // namespace isorun::compiler::tensor
