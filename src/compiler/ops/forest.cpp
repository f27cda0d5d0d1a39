#include "compiler/ops/forest.h"

#include <algorithm>

#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::ops {
namespace {

/// Bounds the table of votes, which has a column for each target.
constexpr int64_t kMostVotes = int64_t{1} << 28;

void require_within(int64_t place, int64_t count, std::string_view what) {
  if (place < 0 || place >= count) user_error("{} {} does not exist: there are {}", what, place, count);
}

/// The most branches on a path. Refuses references that lead nowhere or round in a circle.
int64_t depth_of(const Forest& forest) {
  const int64_t count = std::ssize(forest.nodes);
  std::vector<int64_t> parents(count);
  for (const int64_t root : forest.roots) require_within(root, count, "tree node");
  for (const Forest::Node& node : forest.nodes) {
    if (node.is_leaf) continue;
    for (const int64_t child : {node.yes, node.no}) {
      require_within(child, count, "tree node");
      ++parents[child];
    }
  }
  std::vector<int64_t> order;
  for (int64_t place = 0; place < count; ++place) {
    if (parents[place] == 0) order.push_back(place);
  }
  std::vector<int64_t> depths(count);
  for (size_t next = 0; next < order.size(); ++next) {
    const Forest::Node& node = forest.nodes[order[next]];
    if (node.is_leaf) continue;
    for (const int64_t child : {node.yes, node.no}) {
      depths[child] = std::max(depths[child], depths[order[next]] + 1);
      if (--parents[child] == 0) order.push_back(child);
    }
  }
  if (std::ssize(order) != count) user_error("the tree nodes form a cycle");
  return count == 0 ? 0 : std::ranges::max(depths);
}

/// A constant of `shape`, from its elements by row-major offset.
Tensor table(Builder& b, DType type, const Shape& shape, FunctionRef<double(int64_t)> element) {
  const int64_t count = *product(shape).as_int();
  std::vector<std::byte> bytes(count * byte_size(type));
  for (int64_t i = 0; i < count; ++i) store_scalar(type, from_double(type, element(i)), &bytes[i * byte_size(type)]);
  return b.constant(type, shape, Bytes(std::move(bytes)));
}

/// [rows, trees]: the leaves that are reached. A leaf leads to itself, so every walk takes the same number of steps.
Tensor find_leaves(Builder& b, const Tensor& x, const Forest& forest) {
  const int64_t depth = depth_of(forest);
  const auto& nodes = forest.nodes;
  int64_t features = 0;
  for (const Forest::Node& node : nodes) {
    if (node.is_leaf) continue;
    require_within(node.feature, INT32_MAX, "feature");
    features = std::max(features, node.feature + 1);
  }
  b.check(le(features, x.shape[1]), "the trees use {} features, but there are {}", {features, x.shape[1]});

  const Shape list{nodes.size()};
  const Tensor columns =
      table(b, DType::I32, list, [&](int64_t i) { return nodes[i].is_leaf ? 0.0 : nodes[i].feature; });
  const Tensor thresholds = table(b, compute_type(x.type), list, [&](int64_t i) { return nodes[i].threshold; });
  const Tensor outcomes = table(b, DType::I32, list, [&](int64_t i) -> double { return nodes[i].outcomes; });
  const Tensor children = table(b, DType::I32, joined(list, {2}), [&](int64_t i) -> double {
    const Forest::Node& node = nodes[i / 2];
    return node.is_leaf ? i / 2 : i % 2 == 1 ? node.yes : node.no;
  });
  const Tensor roots =
      table(b, DType::I32, {forest.roots.size()}, [&](int64_t i) -> double { return forest.roots[i]; });

  const Tensor start = broadcast_to(b, roots, {x.shape[0], roots.shape[0]});
  return b.serial({start}, start.shape, {depth}, [&](const Tensors& now, const Position& p, const Position&) {
    const Position node{place_at(now[0], p)};
    const Expr value = widen(x.at({p[0], place_at(columns, node)}));
    const Expr threshold = thresholds.at(node);
    const auto bit = [](const Expr& holds, int outcome) { return cast(DType::I32, holds) * outcome; };
    const Expr outcome = bit(lt(value, threshold), Forest::kLess) | bit(eq(value, threshold), Forest::kEqual) |
                         bit(gt(value, threshold), Forest::kGreater) | bit(math::is_nan(value), Forest::kMissing);
    const Expr side = cast(DType::Index, ne(outcome & outcomes.at(node), 0));
    return std::vector<tensor::Write>{{0, p, children.at({node[0], side}), boolean(true)}};
  })[0];
}

}  // namespace

Tensor evaluate_forest(Builder& b, const Tensor& x, const Forest& forest, Tally tally) {
  require_float(x, "the input");
  require_rank(x, 2, "the input");
  if (forest.targets < 1 || forest.targets > kMostVotes / std::max<int64_t>(std::ssize(forest.nodes), 1)) {
    user_error("{} targets are out of range for {} tree nodes", forest.targets, forest.nodes.size());
  }
  for (const Forest::Node& node : forest.nodes) {
    for (const Forest::Vote& vote : node.votes) require_within(vote.target, forest.targets, "target");
  }
  const DType type = compute_type(x.type);
  const ScalarOp op = tally == Tally::Min ? ScalarOp::Min : tally == Tally::Max ? ScalarOp::Max : ScalarOp::Add;
  const Expr none = tensor::identity_of(op, type);
  const Tensor votes = table(b, type, {forest.nodes.size(), forest.targets}, [&](int64_t i) {
    Bits total = none.bits();
    for (const Forest::Vote& vote : forest.nodes[i / forest.targets].votes) {
      if (vote.target == i % forest.targets) total = apply(op, type, type, total, from_double(type, vote.weight));
    }
    return to_double(type, total);
  });
  const Tensor leaves = find_leaves(b, x, forest);
  const Tensor totals = b.reduce(
      op, {x.shape[0], forest.targets}, {leaves.shape[1]},
      [&](const Position& p, const Position& tree) { return votes.at({place_at(leaves, {p[0], tree[0]}), p[1]}); });
  return unary(b, totals, [&](const Expr& total) {
    return select(eq(total, none), like(total, 0), tally == Tally::Mean ? total / leaves.shape[1] : total);
  });
}

}  // namespace isorun::compiler::ops
