#pragma once

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/kernel/builder.h"
#include "compiler/schedule/plan.h"

namespace isorun::compiler::schedule {

/// The axis whose `count` values are the lanes of a vector. An expression that depends on it becomes a vector, and a
/// load whose address grows with it by one becomes a vector load. An expression may use lanes of one count only.
Expr lane_axis(int count);
/// The count of the lane axis that `e` depends on, or 1.
int lanes_of(const Expr& e);

/// Writes one kernel of a plan in terms of expressions, so that the simplifier sees all of its index arithmetic.
///
/// Loop counters and thread numbers are Axes, computed values are Variables, and Loads name buffers of the plan or
/// memories added here. Host values become arguments. `ir`, `value` and `wrap` cross to Kernel IR and back.
class Writer {
 public:
  /// `groups` is a host value.
  Writer(Plan& plan, const Target& target, std::string name, const Expr& groups, int threads = 1);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  /// Adds the launch to the plan. Nothing may be written after it.
  void finish();

  kernel::Builder& ir() { return ir_; }
  Plan& plan() { return plan_; }
  const Target& target() const { return target_; }
  const Expr& group_id() const { return group_id_; }
  const Expr& thread_id() const { return thread_id_; }

  /// Where the target has grid dependencies, lets the kernel start early and wait here. Call it outside any loop or
  /// branch, before touching any buffer that is not constant.
  void wait_for_inputs();

  /// A Shared or Private array. The number serves wherever a buffer's does.
  int add_memory(kernel::Space space, DType type, int64_t elements);
  /// A buffer of the plan, or a memory added here.
  Buffer describe(int buffer) const;
  /// The place of a buffer in Kernel::memories.
  int memory_of(int buffer);

  /// Adds a map of a tensor in `buffer`, and gives its number. `scalars` are host values, in the order that TensorMap
  /// gives.
  int add_tensor_map(int buffer, TensorMap map, const Exprs& scalars);

  /// Computes expressions here and now. Loads are shared within one call only, so they see earlier stores.
  kernel::Values values(const Exprs& exprs);
  kernel::Value value(const Expr& e) { return values({e})[0]; }
  /// A function of F32 operands, lane by lane.
  kernel::Value native(kernel::NativeFunction::Kind kind, kernel::Values operands);
  /// A Variable for a scalar or vector.
  Expr wrap(kernel::Value value);
  Exprs wrap(const kernel::Values& values);
  /// An Axis for an index that lies in [0, extent).
  Expr bind(kernel::Value value, const Expr& extent);
  /// Computes expressions here and now, and gives Variables for them.
  Exprs compute(const Exprs& exprs);
  /// Computes an Index in [0, extent), and gives an Axis for it. Expressions built on that stay small.
  Expr compute_index(const Expr& e, const Expr& extent);
  /// The same for each coordinate of the place `flat` in `shape`.
  Exprs compute_position(const Expr& flat, const Exprs& shape);

  Expr load(int buffer, const Expr& address, const Expr& predicate = boolean(true)) const;
  /// Computes all the addresses, values and conditions, and then stores.
  void store(const Stores& stores);
  void store(int buffer, const Expr& address, const Expr& value, const Expr& condition = boolean(true));
  /// Asks for the line at `address`, which may be out of bounds, to be brought to the second-level cache.
  void prefetch(int buffer, const Expr& address, bool is_for_writing = false);

  /// Carries values with `lanes` lanes, or more if `initial` has more, through `count` trips.
  Exprs fold(const Expr& count, const Exprs& initial, int lanes, FunctionRef<Exprs(const Expr&, const Exprs&)> body,
             int unroll = 0);
  void loop(const Expr& count, FunctionRef<void(const Expr&)> body);
  /// Carries scalars through `body` for as long as `proceed` holds of them, which may be not at all.
  Exprs repeat(const Exprs& initial, FunctionRef<Expr(const Exprs&)> proceed, FunctionRef<Exprs(const Exprs&)> body);
  /// `condition` has one lane.
  void when(const Expr& condition, FunctionRef<void()> body);
  void barrier();

 private:
  using Cache = std::unordered_map<Expr, kernel::Value, ExprHasher>;

  /// The operands of a Load or Store.
  struct Access {
    kernel::Value position;
    kernel::Value mask;
    int lanes = 1;
    int alignment = 1;
  };

  DType kernel_type(DType type) const { return type == DType::Index ? kernel_.index_type : type; }
  /// As `wrap`, with Index where `like` has it.
  Exprs wrap_like(const Exprs& like, const kernel::Values& values);
  kernel::Value lower(const Expr& e);
  kernel::Value lower_new(const Expr& e);
  kernel::Value lower_native(const Expr& call);
  kernel::Value lower_argument(const Expr& e);
  kernel::Value lower_sum(const Expr& e);
  kernel::Value lower_term(const Expr& monomial, int64_t coefficient);
  kernel::Value lower_division(const Expr& e);
  kernel::Value lower_conjunction(const Expr& e);
  /// Undefined unless `e` compares a multiple of the lane axis with a scalar.
  kernel::Value lower_lane_test(const Expr& e);
  Access lower_access(const Expr& address, const Expr& predicate, int least_lanes);

  Plan& plan_;
  const Target& target_;
  Launch launch_;
  kernel::Kernel& kernel_ = launch_.kernel;
  kernel::Builder ir_{kernel_};
  Expr group_id_;
  Expr thread_id_;
  FreshNames names_{FreshNames::Scope::Kernel};
  std::unordered_map<int, int> memories_;
  /// Expressions without loads. Their instructions are hoisted as far as they can be, so they never go stale.
  Cache pure_;
  Cache loaded_;
};

}  // namespace isorun::compiler::schedule
