#pragma once

#include <array>
#include <variant>

#include "compiler/ir/expr/contraction_hints.h"
#include "compiler/ir/tensor/ir.h"

/// The operations of Tensor IR.
///
/// Those that compute elements have `axes`, which span their results, and most also have `inner` axes. These are
/// numbered from 0, `inner` after `axes`, and an axis of extent 1 is the constant 0. Tensors that are read element by
/// element appear as Loads; those in a field of type ValueId escape. For `combine`, see expr/combiner.h.
namespace isorun::compiler::tensor {

/// results[0][axes] = element.
struct Map {
  static constexpr std::string_view kName = "map";
  Exprs axes;
  Expr element;
  /// Whether the result escapes, and is read from memory even if it is a view.
  bool is_stored = false;
};

/// results[k][axes] = the tuple `values` folded over `inner`, from `init`, by `combine`. The fold may be reordered:
/// `combine` is associative and commutative, and `init` is its identity.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  Exprs axes;
  Exprs inner;
  Exprs values;
  Exprs init;
  Exprs combine;
};

/// results[0][axes] = the sum over `inner` of lhs * rhs, both first cast to the result's type.
struct Contract {
  static constexpr std::string_view kName = "contract";
  Exprs axes;
  Exprs inner;
  Expr lhs;
  Expr rhs;
  ContractionHints hints;
};

/// results[k][axes, along] = the fold of `values` from the start of `along` up to and including that place. `combine`
/// is associative, and `init` is its identity.
struct Scan {
  static constexpr std::string_view kName = "scan";
  Exprs axes;
  Expr along;
  Exprs values;
  Exprs init;
  Exprs combine;
};

/// results[k][axes, along] = the tuples `values`, stably sorted along `along`. The results' rows may end early.
struct Sort {
  static constexpr std::string_view kName = "sort";
  Exprs axes;
  Expr along;
  Exprs values;
  /// A combiner: whether the first tuple comes strictly before the second.
  Expr before;
};

/// results[0] = base, then at each point of `axes` and `inner` where `update` applies, the element there becomes
/// combine(old, new). Points that differ in `axes` never meet; those that meet apply in row-major order.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  ValueId base = -1;
  Exprs axes;
  Exprs inner;
  Write update;
  Expr combine;
};

/// results = initial, then each point of `axes` steps through `inner` in row-major order. A step evaluates all of
/// `writes`, which may load the results, and then stores them. A point touches no element that another one writes.
struct Serial {
  static constexpr std::string_view kName = "serial";
  std::vector<ValueId> initial;
  Exprs axes;
  Exprs inner;
  std::vector<Write> writes;
};

/// results[0] = `parts` joined along `dimension`.
struct Concat {
  static constexpr std::string_view kName = "concat";
  std::vector<ValueId> parts;
  int dimension = 0;
};

/// results[0] = `base`, made as long along `dimension` as the result is, with zeros. That costs nothing if the base's
/// memory has room and can be taken. Otherwise results[0][axes] = element, which may differ from the base only where
/// the model leaves the result unspecified. The other dimensions are the base's, unless that is empty.
struct Grow {
  static constexpr std::string_view kName = "grow";
  ValueId base = -1;
  int dimension = 0;
  Exprs axes;
  Expr element;
};

/// symbols[k] = values[k], an element of an integer or Bool tensor at a fixed position, read back by the host.
struct Bind {
  static constexpr std::string_view kName = "bind";
  Exprs symbols;
  Exprs values;
};

/// Fails the run with `message` unless `condition`, a host value, holds. Each "{}" shows the next of `shown`.
struct Check {
  static constexpr std::string_view kName = "check";
  Expr condition;
  std::string message;
  Exprs shown;
};

/// Fails the run with `message`, some time before it ends, unless the I32 scalar `flag` is kNoFault. That is the result
/// of a Reduce in the same block, and has no other use. Each "{}" shows it, and then the next of `shown`.
struct CheckFlag {
  static constexpr std::string_view kName = "check_flag";
  ValueId flag = -1;
  std::string message;
  Exprs shown;
};

/// Runs the first of `sides` if `condition`, a host value, holds, else the second. The results and `symbols` become
/// that block's `results` and `sizes`. A result that is only used where one of the blocks has run is empty in the
/// other.
struct If {
  static constexpr std::string_view kName = "if";
  Expr condition;
  std::array<Block, 2> sides;
  Exprs symbols;
};

/// `symbols` start as `initial_sizes`, and the parameters of `body` as `initial`. While `condition`, a host value,
/// holds, the body runs and its `sizes` and `results` replace them. `symbols` and the results then hold the last ones.
struct While {
  static constexpr std::string_view kName = "while";
  std::vector<ValueId> initial;
  Exprs initial_sizes;
  Exprs symbols;
  Expr condition;
  Block body;
};

/// results[0] = the present contents of a variable.
struct ReadVariable {
  static constexpr std::string_view kName = "read_variable";
  int variable = 0;
};

struct WriteVariable {
  static constexpr std::string_view kName = "write_variable";
  int variable = 0;
  ValueId value = -1;
};

/// results = a host function of `arguments`. Each of `symbols` is a dimension of a result, which the function decides.
/// It has no effects.
struct HostCall {
  static constexpr std::string_view kName = "host_call";
  std::string function;
  std::vector<std::string> attributes;
  std::vector<ValueId> arguments;
  Exprs symbols;
};

using Operation = std::variant<Map, Reduce, Contract, Scan, Sort, Scatter, Serial, Concat, Grow, Bind, Check, CheckFlag,
                               If, While, ReadVariable, WriteVariable, HostCall>;

struct Node {
  Operation op;
  std::vector<ValueId> results;
  /// The model nodes this one came from, as places in Program::origins. Sorted.
  std::vector<int> origins;

  template <typename... Ops>
  bool is() const {
    return (std::holds_alternative<Ops>(op) || ...);
  }

  /// Null for another operation.
  template <typename Op>
  Op* as() {
    return std::get_if<Op>(&op);
  }

  template <typename Op>
  const Op* as() const {
    return std::get_if<Op>(&op);
  }
};

// What passes ask of any node. Each is empty for an operation that has no such thing.

std::string_view name_of(const Node& node);
Exprs axes_of(const Node& node);
/// Includes the `along` of a Scan or Sort.
Exprs inner_axes_of(const Node& node);
/// The tensors that escape through it.
std::span<ValueId> operands_of(Node& node);
std::span<const ValueId> operands_of(const Node& node);
/// The symbols that it defines.
std::span<const Expr> symbols_of(const Node& node);
Expr condition_of(const Node& node);
std::span<Block> blocks_of(Node& node);
std::span<const Block> blocks_of(const Node& node);

/// The expressions of a node that may load tensors. Those of nested blocks are not included.
Exprs element_exprs(const Node& node);
void change_element_exprs(Node& node, FunctionRef<Expr(const Expr&)> change);

/// The values that something, or any block in it, uses. Sorted and distinct.
std::vector<ValueId> uses_of(const Node& node);
std::vector<ValueId> uses_of(const Block& block);
std::vector<ValueId> uses_of(const Expr& element);

}  // namespace isorun::compiler::tensor
