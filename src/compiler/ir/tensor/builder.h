#pragma once

#include <unordered_map>

#include <map>
#include "compiler/ir/expr/contraction_hints.h"
#include "compiler/ir/tensor/facts.h"
#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler::tensor {

/// The coordinates of an element, one Index expression for each dimension.
using Position = Exprs;

/// A value under construction.
struct Tensor {
  ValueId id = -1;
  DType type = DType::F32;
  Shape shape;

  /// False for an optional operand that was left out.
  bool defined() const { return id >= 0; }
  int rank() const { return static_cast<int>(shape.size()); }
  Expr elements() const { return product(shape); }

  /// The element at `position`, which must be in bounds.
  Expr at(const Position& position) const { return at(position, boolean(true)); }
  /// The element at `position` where `predicate` holds, and there it must be in bounds; zero elsewhere.
  Expr at(const Position& position, const Expr& predicate) const;
};

using Tensors = std::vector<Tensor>;

/// An associative operation on tuples, with its identity.
struct Fold {
  Exprs init;
  FunctionRef<Exprs(const Exprs&, const Exprs&)> combine;
};

/// Integers that are read back from the device, or carried by a loop, are held within this of zero.
inline constexpr int64_t kMaxHostInt = int64_t{1} << 60;

/// What a loop carries from one trip to the next. The shapes of `tensors` may depend on `sizes`.
struct LoopState {
  Tensors tensors;
  Exprs sizes;
  /// Sets of bits, with a meaning of the caller's own, that the body is built for. They grow until it gives no others.
  std::vector<uint32_t> traits;
};

/// Nodes that run only where a condition holds, and are not yet part of the function.
struct Arm {
  Expr condition;
  Block block;
  /// Symbols and values from these numbers on may be the arm's own.
  int64_t first_symbol = 0;
  ValueId first_value = 0;
  /// A tensor is undefined where this arm gives none.
  Tensors results;
  /// Bool host values.
  Exprs flags;
};

/// Whether an element is valid, and the integer to show if it is not.
struct Verdict {
  Expr holds;
  Expr culprit = 0;
};

/// A result of a host call. A dimension that is undefined is for the function to decide.
struct HostResult {
  DType type = DType::U8;
  Shape shape;
};

/// Appends nodes to a function. Invalid models raise UserError; what cannot be known until run time becomes a Check.
///
/// Small tensors that follow from constants and sizes are tracked as expressions, so chains of shape arithmetic leave
/// no nodes behind once dead ones are removed.
class Builder {
 public:
  /// With `speculate`, `assume` may narrow the sizes that the function serves.
  explicit Builder(Function& function, bool speculate = false);

  /// Later nodes come from this place in Program::origins. `context` starts the messages of their run-time checks.
  void set_origin(int origin, std::string context);

  Tensor tensor(ValueId id) const;

  // Inputs, outputs and constants.

  /// A new symbol for a dimension of an input. `hint` is a typical value.
  Expr input_size(int64_t hint);
  Tensor input(Port port, DType type, Shape shape);
  void output(Port port, const Tensor& value);
  Tensor constant(ConstantPtr data, Shape shape);
  Tensor constant(DType type, Shape shape, Bytes bytes);
  /// A tensor of fixed shape from its elements in row-major order: host values, each cast to `type`.
  Tensor from_elements(DType type, Shape shape, const Exprs& elements);
  Tensor read_variable(int number, const Value& like);
  void write_variable(int number, const Tensor& value);

  // Computation. See nodes.h. Callbacks get the coordinates of `shape`, and then those of `inner`.

  Tensor map(const Shape& shape, FunctionRef<Expr(const Position&)> element);
  /// A map that its readers find in memory, row-major, for an algorithm whose speed rests on that order.
  Tensor stored_map(const Shape& shape, FunctionRef<Expr(const Position&)> element);
  Tensors reduce(const Shape& shape, const Shape& inner, const Fold& fold,
                 FunctionRef<Exprs(const Position&, const Position&)> elements);
  /// `op` is Add, Mul, Min, Max, And or Or.
  Tensor reduce(ScalarOp op, const Shape& shape, const Shape& inner,
                FunctionRef<Expr(const Position&, const Position&)> element);
  /// `operands` gives the two terms of each product. `type` is that of the sum, so it is not storage-only. Schedules
  /// find the batch, row and column axes by which operand depends on which: give groups an axis of their own.
  Tensor contract(DType type, const Shape& shape, const Shape& inner,
                  FunctionRef<Exprs(const Position&, const Position&)> operands, const ContractionHints& hints = {});
  /// Inclusive, along the last dimension of `shape`.
  Tensors scan(const Shape& shape, const Fold& fold, FunctionRef<Exprs(const Position&)> elements);
  /// Stable, along the last dimension of `shape`. With `kept`, gives only so many places from the start of each row.
  Tensors sort(const Shape& shape, FunctionRef<Expr(const Exprs&, const Exprs&)> before,
               FunctionRef<Exprs(const Position&)> elements, const Expr& kept = {});
  /// `combine` takes the old and the new element.
  Tensor scatter(const Tensor& base, const Shape& shape, const Shape& inner,
                 FunctionRef<Expr(const Expr&, const Expr&)> combine,
                 FunctionRef<Write(const Position&, const Position&)> write);
  /// `step` also gets the results, to read their present elements.
  Tensors serial(const Tensors& initial, const Shape& shape, const Shape& inner,
                 FunctionRef<std::vector<Write>(const Tensors&, const Position&, const Position&)> step);
  /// The other dimensions must already have been checked to agree; the first part's are used.
  Tensor concat(const Tensors& parts, int dimension);
  Tensor grow(const Tensor& base, int dimension, const Shape& shape, FunctionRef<Expr(const Position&)> element);
  /// For work that no kernel can do. docs/internals/module-format.md lists the functions.
  Tensors host_call(std::string function, std::vector<std::string> attributes, const Tensors& operands,
                    const std::vector<HostResult>& results);

  // What is known before the run.

  /// The elements of a small tensor as host values of its type, if they follow from constants and sizes.
  std::optional<Exprs> known_elements(const Tensor& value);
  /// The elements of an integer or Bool tensor of fixed shape, as Index host values. Unknown ones are read back from
  /// the device at run time; the caller vouches that those lie in `range`.
  Exprs read_ints(const Tensor& value, Interval range = {});

  /// The value of a Bool host value, if it follows from ranges, enclosing branches and earlier checks.
  std::optional<bool> decide(const Expr& condition) const;
  /// Requires a Bool host value: at once, with a UserError, if that can be decided, else at run time. Each "{}" in
  /// `message` shows the next of `shown`.
  void check(const Expr& condition, const std::string& message, const Exprs& shown = {});
  /// The same for each element of `shape`. What only the device knows fails the run at its end, or when the host next
  /// waits, so the nodes that follow must still be safe. The first "{}" shows the culprit.
  void check_elements(const Shape& shape, FunctionRef<Verdict(const Position&)> judge, const std::string& message,
                      const Exprs& shown = {});
  /// Fails whenever a run gets here.
  void fail(const std::string& message);
  /// Whether the caller may take `condition` as true. When speculating, a likely condition on the input sizes becomes
  /// an assumption of the function, and the importer adds a general specialization for the other sizes.
  /// It counts as likely if it holds for the typical sizes, or with `trust_caller` whatever those are.
  bool assume(const Expr& condition, bool trust_caller = false);
  /// Narrows the function to the inputs for which `condition` holds, as a choice of rank must. Gives false, and does
  /// nothing, if the condition rests on more than the sizes of inputs.
  bool restrict_inputs(const Expr& condition);

  // Control flow. If a callback throws, the builder is left as it was before the call.

  /// Both sides give tensors of the same types and ranks, and sizes that differ become new symbols. Only one side is
  /// built if `condition` can be decided.
  Tensors branch(const Expr& condition, FunctionRef<Tensors()> then, FunctionRef<Tensors()> otherwise);
  /// The parts of a branch, for a caller who must see each side before it knows what they give.
  Arm start_arm(const Expr& condition) const;
  void extend(Arm& arm, FunctionRef<void()> build);
  /// Appends arms of whose conditions exactly one holds, and gives the results and flags of whichever runs. A result
  /// may be used only where an arm that gives it has run.
  Arm join(std::vector<Arm> arms);
  /// Runs `body` while `proceed`, given the carried sizes, holds. `body` keeps types and ranks. If it changes a
  /// dimension, that is carried too, and `body` is called again to build the more general loop.
  LoopState loop(const LoopState& initial, FunctionRef<Expr(const Exprs&)> proceed,
                 FunctionRef<LoopState(const LoopState&)> body);
  /// From within `body`: makes the loop carry one more tensor, which starts as zeros, and gives it as a trip finds it.
  /// `body` puts the next after its other tensors. `shape` is known outside, and `changes` marks what will not stay.
  Tensor carry_zeros(DType type, const Shape& shape, const std::vector<bool>& changes);
  /// Symbols made from now on have this number or a higher one.
  int64_t next_symbol() const { return function_.symbol_count; }

 private:
  struct LoopMemory;
  struct OpenLoop;

  Tensor new_value(DType type, Shape shape, ConstantPtr data = nullptr);
  Expr new_symbol(Interval range, int64_t hint);
  Tensors append(Node node, const std::vector<DType>& types, const Shape& shape);
  void append(Node node);
  std::string in_context(const std::string& message) const;
  Expr fold_known_loads(const Expr& e);
  Expr known_element(const Expr& load);
  Expr evaluate_element(const Node& node, Position position);
  std::optional<Exprs> evaluate_small(const Node& node, DType type, const Shape& shape);
  Tensor append_or_track(Node node, DType type, const Shape& shape);
  void build_in(Block& block, const Expr& fact, FunctionRef<void()> build);
  void splice(Block& block);
  Arm join_two(Arm first, Arm second);
  Tensor join_result(Node& node, const Arm& first, const Arm& second, size_t place);
  std::optional<Exprs> known_outside(const Arm& arm, const Tensor& value);

  Function& function_;
  bool speculate_;
  Block* block_;
  int origin_ = -1;
  std::string context_;
  /// How many of the first symbols are sizes of inputs.
  int64_t input_sizes_ = 0;
  Facts facts_;
  Facts assumptions_;
  /// The innermost loop whose body is being built.
  OpenLoop* loop_ = nullptr;
  std::unordered_map<ValueId, Exprs> known_;
  /// What read_ints has read outside all branches and loops, by tensor and range.
  std::map<std::tuple<ValueId, int64_t, int64_t>, Exprs> read_back_;
};

std::vector<ValueId> ids_of(const Tensors& tensors);
/// Throws a UserError, which starts with `what`, unless the tensors that both lists define agree in type and rank.
void require_alike(const Tensors& a, const Tensors& b, std::string_view what);

/// The identity of Add, Mul, Min, Max, And or Or.
Expr identity_of(ScalarOp op, DType type);

}  // namespace isorun::compiler::tensor
