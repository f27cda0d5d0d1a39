#pragma once

#include <variant>

#include "base/function_ref.h"
#include "compiler/ir/expr/contraction_hints.h"
#include "compiler/ir/expr/expr.h"

/// Group IR: the work of one dispatch, fused, over flat buffers. A group knows neither its graph nor its target, so
/// equal groups, such as the layers of a transformer, are scheduled and compiled once.
///
/// Each kind of group has `buffers`, and `axes` whose points are independent. Lists of axes run from the outermost in
/// memory to the innermost, and leave out those of extent 1. For `combine` and `before`, see expr/combiner.h.
namespace isorun::compiler::group {

/// A flat array. Each Load in a group has one coordinate, and its id is a place in the group's buffers.
struct Buffer {
  DType type = DType::F32;
  Expr elements;
  /// A weight, which a schedule may have laid out anew.
  bool constant = false;
};

using Buffers = std::vector<Buffer>;

struct Store {
  int buffer = 0;
  Expr address;
  Expr value;
  Expr condition = boolean(true);
};

using Stores = std::vector<Store>;

/// One pass over `inner`, at one point of the group's axes. It folds the tuple `values` from `init` by `combine`, if
/// there are any, and does its stores at each step.
struct Stage {
  Exprs inner;
  Exprs values;
  Exprs init;
  Exprs combine;
  /// The Variables that stand for the folded tuple.
  Exprs results;
  Stores stores;
};

/// Elementwise work, pooling, softmax and the norms. At each point the stages run in order, and later ones may use the
/// results of earlier ones. Stages have the same `inner` or none, and nothing that is stored is loaded.
struct Rows {
  Buffers buffers;
  Exprs axes;
  std::vector<Stage> stages;
};

/// A matrix product or convolution. At each point, `accumulator` is the sum over `inner` of lhs * rhs, both cast to its
/// type, and then the epilogue stores. `rhs` has an axis that `lhs` lacks, and is the constant operand if just one is.
struct Contraction {
  Buffers buffers;
  Exprs axes;
  Exprs inner;
  Expr lhs;
  Expr rhs;
  /// A Variable.
  Expr accumulator;
  Stores epilogue;
  ContractionHints hints;
};

/// At each point, `output` is the sum over `key_axis` of softmax(score) * value, and then the epilogue stores.
struct Attention {
  Buffers buffers;
  Exprs axes;
  Expr key_axis;
  /// The axes of a query or key.
  Exprs head_axes;
  /// Does not depend on `key_axis`.
  Expr query;
  Expr key;
  /// The Variable for the sum over `head_axes` of query * key.
  Expr dot;
  /// An F32, made from `dot` by scaling and masking.
  Expr score;
  Expr value;
  /// The Variable for a row's sum of exponentials, and the output of a row where that is not positive.
  Expr row_sum;
  Expr masked_output;
  /// A Variable.
  Expr output;
  Stores epilogue;
  bool may_round_to_tf32 = false;
};

/// An inclusive scan. The stage has one inner axis, which may be the constant 0, and its stores see in `results` the
/// fold up to their place.
struct Scan {
  Buffers buffers;
  Exprs axes;
  Stage stage;
};

/// A stable sort of the tuples `values` along one axis, which may be the constant 0.
struct Sort {
  Buffers buffers;
  Exprs axes;
  Expr along;
  Exprs values;
  Expr before;
  /// The Variables in which `stores` see the sorted tuple at their place.
  Exprs results;
  Stores stores;
  /// Only this many places at the start of each row are stored. A host value.
  Expr kept = kMaxExtent;
};

/// As tensor::Scatter, into a buffer that already holds the base.
struct Scatter {
  Buffers buffers;
  Exprs axes;
  Exprs inner;
  Store update;
  Expr combine;
};

/// As tensor::Serial, into buffers that already hold the initial tensors.
struct Serial {
  Buffers buffers;
  Exprs axes;
  Exprs inner;
  Stores stores;
};

/// A product of a few rows, with the short work on either side of it, such as a norm before it and a gate after it. A
/// schedule may run the links one by one, or do the others in the product's kernel.
///
/// The links name the chain's buffers, and have none of their own. Only `operand` and `result` pass from one link to
/// another, and nothing outside the chain needs them. A chain that has a reader and no `result` is a product and a norm
/// of what that stores, which stays in memory.
struct Chain {
  /// A map, a Serial with no inner axes, or that norm.
  using Reader = std::variant<Rows, Serial>;

  Buffers buffers;
  /// It stores `operand` alone, which only the product's first operand loads.
  std::optional<Rows> producer;
  /// If there are readers, its epilogue has one store.
  Contraction product;
  std::vector<Reader> readers;
  int operand = -1;
  int result = -1;
};

/// Layers of which each reads what the one before it stores, such as a depthwise convolution between pointwise ones. A
/// schedule may take a band of lines through all of them, and leave the buffers between them untouched.
///
/// The links name the cascade's buffers, and have none of their own. Each has one store. But for the last link's, only
/// the next link reads it.
struct Cascade {
  using Link = std::variant<Rows, Contraction>;

  Buffers buffers;
  std::vector<Link> links;
};

using Group = std::variant<Rows, Contraction, Attention, Scan, Sort, Scatter, Serial, Chain, Cascade>;

/// The links of a chain or cascade in order, each with all the buffers. Other kinds have none.
std::vector<Group> links_of(const Group& group);

using ExprVisitor = FunctionRef<void(Expr&)>;

/// Calls `see` for each value, address and condition.
void for_each_expr(Rows& group, ExprVisitor see);
void for_each_expr(Contraction& group, ExprVisitor see);
void for_each_expr(Attention& group, ExprVisitor see);
void for_each_expr(Scan& group, ExprVisitor see);
void for_each_expr(Sort& group, ExprVisitor see);
void for_each_expr(Scatter& group, ExprVisitor see);
void for_each_expr(Serial& group, ExprVisitor see);
void for_each_expr(Chain& group, ExprVisitor see);
void for_each_expr(Cascade& group, ExprVisitor see);
void for_each_expr(Group& group, ExprVisitor see);

/// These two take a Group, or any one kind of it.
template <typename Kind>
Exprs exprs_of(const Kind& group) {
  Exprs exprs;
  for_each_expr(const_cast<Kind&>(group), [&](Expr& e) { exprs.push_back(e); });
  return exprs;
}

template <typename Kind>
void change_exprs(Kind& group, FunctionRef<Expr(const Expr&)> change) {
  for_each_expr(group, [&](Expr& e) { e = change(e); });
}

Buffers& buffers_of(Group& group);
const Buffers& buffers_of(const Group& group);
/// Those of a Chain are its product's, and those of a Cascade its last link's.
const Exprs& axes_of(const Group& group);
/// Calls `see` for each of the group's `axes`, and then for each inner one.
void for_each_axis(Group& group, ExprVisitor see);
void for_each_store(Group& group, FunctionRef<void(Store&)> see);

/// Gives each buffer that is loaded or stored another number.
void renumber_buffers(Group& group, FunctionRef<int(int)> number_of);

/// The inner axes that the stages share.
Exprs inner_axes(const Rows& group);

/// The axes that run along a value: those that only `value` depends on.
Exprs value_axes(const Attention& group);

/// The stage that folds `value` over `inner` with `op` into the Variable `result`.
Stage fold_stage(ScalarOp op, const Exprs& inner, const Expr& value, const Expr& init, const Expr& result);

/// A contraction as a plain sum and a stage of stores.
Rows as_rows(const Contraction& group);

/// The floating-point operations that a group does, and the bytes it must move, as host values.
Expr count_flops(const Group& group);
Expr count_bytes(const Group& group);

Hash hash_of(const Group& group);
std::string to_string(const Group& group);

/// Throws an InternalError if `group` breaks a rule stated here.
void verify(const Group& group);

}  // namespace isorun::compiler::group
