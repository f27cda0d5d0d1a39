#pragma once

#include "compiler/ir/expr/fresh.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/group/ir.h"
#include "compiler/ir/tensor/editing.h"

namespace isorun::compiler::fusion {

using namespace tensor;
using group::Group;
using group::Stage;

/// A tensor that a cluster computes.
struct Member {
  ValueId value = -1;
  /// Which element, in terms of the cluster's axes. Each element has exactly one point.
  Exprs position;
  Expr element;
  /// Whether the position also depends on the inner axes.
  bool per_step = false;
  /// How many other clusters need it, or more. A block's result counts for two.
  int readers = 0;
};

/// Nodes that run as one, before layouts are chosen: Loads still name tensors, and there are no stores yet.
struct Cluster {
  /// The first node. If it is not a Map, Reduce, Contract or Scan, it is the only one.
  const Node* anchor = nullptr;
  Exprs axes;
  Exprs inner;
  /// The folds of a cluster of Maps and Reduces.
  std::vector<Stage> stages;
  /// Of one that begins with a Contract, at first the former.
  std::optional<group::Contraction> contraction;
  std::optional<group::Attention> attention;
  std::vector<Member> members;
  std::vector<int> origins;
  FreshNames names{FreshNames::Scope::Cluster};
};

/// Solves `read` = `written` for the axes that `read` uses, where it reads each element of `shape` exactly once.
std::optional<ExprMap> invert(std::span<const Expr> read, const Exprs& written, const tensor::Shape& shape);

/// Clusters the nodes of one block, in an order that runs each after those it reads. A Map joins the cluster that
/// computes its input element by element, which makes epilogues; reductions and Maps over the same rows join, which
/// makes softmax and the norms. `refusals`, if given, receives a line for each node that could not join a cluster it
/// reads. With `keeps_order`, a reduction joins only where its terms stay in their order.
std::vector<Cluster> fuse(const Function& function, const Block& block, std::string* refusals, bool keeps_order);

/// A cluster for each node of the block.
std::vector<Cluster> leave_apart(const Function& function, const Block& block);

}  // namespace isorun::compiler::fusion
