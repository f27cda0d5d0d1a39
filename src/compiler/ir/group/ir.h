#pragma once

#include "base/function_ref.h"
#include "compiler/ir/expr/expr.h"

/// Fused groups: the work of one dispatch, over flat buffers. A group knows neither its graph nor its target, so equal
/// groups, such as the layers of a transformer, are scheduled and compiled once.
namespace isorun::compiler::group {

/// A flat array. Each Load in a group has one coordinate, and its id is a place in Group::buffers.
struct Buffer {
  DType type = DType::F32;
  Expr elements;
  /// A weight, which a schedule may have laid out anew.
  bool constant = false;
};

struct Store {
  int buffer = 0;
  Expr address;
  Expr value;
  Expr condition = boolean(true);
};

/// One pass over `inner`, at one point of the group's axes. The fields mean what they do in tensor::Node.
struct Stage {
  Exprs inner;
  Exprs values;
  Exprs init;
  Exprs combine;
  /// The Variables that stand for the outcome. Their ids are never those of `combine`.
  Exprs results;
  /// Done at each point of `inner`.
  std::vector<Store> stores;
  /// Of a Sort: only this many places at the start of each row are ever read, so the others need not be stored.
  int64_t kept = kMaxExtent;
  Expr weight_scale;
};

enum class GroupKind : uint8_t {
  /// At each point, the stages run in order. Each may fold `values` into `results`, which later stages use, and may
  /// store. Stages have the same `inner` or none, and nothing that is stored is loaded. This covers elementwise work,
  /// pooling, softmax and the norms.
  Rows,
  /// Stage 0 sums values[0] * values[1], cast to the type of results[0]. Stage 1 has no `inner`, and stores.
  /// values[1] has an axis that values[0] lacks, and is the constant factor if there is just one such.
  Contract,
  /// One stage with one inner axis. Its stores see in `results` the scanned or sorted tuple at each place.
  Scan,
  Sort,
  /// One stage, whose stores are the node's writes, to buffers that already hold the operands.
  Scatter,
  Serial,
  /// At each point and each key, which is the one inner axis of stage 1, stage 0 sums values[0] * values[1]: a query,
  /// which does not depend on the key, and a key. values[0] of stage 1 makes an F32 score of that sum. The stage's
  /// result is values[1] weighted by the softmax of the scores, or init[0] where their exponentials have no positive
  /// sum, which it sees as Variable 0. Stage 2 has no `inner`, and stores.
  Attention,
};

struct Group {
  GroupKind kind = GroupKind::Rows;
  std::vector<Buffer> buffers;
  /// Here and in `inner`, axes run from the outermost in memory to the innermost. Axes of extent 1 are left out, but
  /// for the inner axis of Scan and Sort, which is then the constant 0. Ids are below kFirstFreeId.
  Exprs axes;
  std::vector<Stage> stages;
};

/// Schedules number their own axes and variables from here.
inline constexpr int64_t kFirstFreeId = 1 << 20;

/// The values, addresses and conditions of a group.
Exprs exprs_of(const Group& group);
void change_exprs(Group& group, FunctionRef<Expr(const Expr&)> change);

/// Those of `axes` that only the values of attention's `stages` depend on.
Exprs value_axes(const Exprs& axes, const std::vector<Stage>& stages);

/// The Rows group that a contraction expands to.
Group contraction_as_rows(Group group);

/// The floating-point operations that a group does, and the bytes it must move, as host values.
Expr count_flops(const Group& group);
Expr count_bytes(const Group& group);

Hash hash_of(const Group& group);
std::string to_string(const Group& group);

/// How many distinct operations an expression has: a measure of both its cost and its size.
int weight_of(std::span<const Expr> exprs);

}  // namespace isorun::compiler::group
