#include "compiler/ops/forest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::ops {
namespace {

/// Bounds the table of votes, which has a column for each target.
constexpr int64_t kMostVotes = int64_t{1} << 28;
constexpr int64_t kTreesInBlock = 8;

void require_within(int64_t place, int64_t count, std::string_view what) {
  if (place < 0 || place >= count) user_error("{} {} does not exist: there are {}", what, place, count);
}

/// For each node, the most branches on a path from it. Refuses references that lead nowhere or round in a circle.
std::vector<int64_t> heights_of(const Forest& forest) {
  const int64_t count = std::ssize(forest.nodes);
  std::vector<int64_t> parents(count);
  for (const int64_t root : forest.roots) require_within(root, count, "tree node");
  for (const Forest::Node& node : forest.nodes) {
    if (node.is_leaf) continue;
    require_within(node.feature, INT32_MAX, "feature");
    for (const int64_t child : {node.yes, node.no}) {
      require_within(child, count, "tree node");
      ++parents[child];
    }
  }
  std::vector<int64_t> order;
  for (int64_t place = 0; place < count; ++place) {
    if (parents[place] == 0) order.push_back(place);
  }
  for (size_t next = 0; next < order.size(); ++next) {
    const Forest::Node& node = forest.nodes[order[next]];
    if (node.is_leaf) continue;
    for (const int64_t child : {node.yes, node.no}) {
      if (--parents[child] == 0) order.push_back(child);
    }
  }
  if (std::ssize(order) != count) user_error("the tree nodes form a cycle");
  std::vector<int64_t> heights(count);
  for (const int64_t place : std::views::reverse(order)) {
    const Forest::Node& node = forest.nodes[place];
    if (!node.is_leaf) heights[place] = std::max(heights[node.yes], heights[node.no]) + 1;
  }
  return heights;
}

/// A constant of `shape`, from its elements by row-major offset.
Tensor table(Builder& b, DType type, const Shape& shape, FunctionRef<Bits(int64_t)> element) {
  const int64_t count = *product(shape).as_int();
  std::vector<std::byte> bytes(count * byte_size(type));
  for (int64_t i = 0; i < count; ++i) store_scalar(type, element(i), &bytes[i * byte_size(type)]);
  return b.constant(type, shape, Bytes(std::move(bytes)));
}

/// A forest laid out for walks without branches. Features become keys, which are ordered integers, and each test asks
/// whether a key lies in a range. The two children of a node are neighbouring slots, and a leaf leads to itself.
class FlatForest {
 public:
  /// Slot 0 is a leaf without votes.
  FlatForest(const Forest& forest, DType type)
      : forest_(forest),
        type_(type),
        key_type_(ordered_integer(constant(type, 0)).type()),
        lowest_(*tensor::identity_of(ScalarOp::Max, key_type_).as_int()),
        highest_(*tensor::identity_of(ScalarOp::Min, key_type_).as_int()),
        children_(forest.nodes.size()),
        slots_{{.low = lowest_, .high = highest_}} {}

  /// Gives the slot of the tree's root. The tree's other slots follow it, level by level.
  int64_t add_tree(int64_t root) {
    const int64_t first = std::ssize(slots_);
    slots_.push_back({&forest_.nodes[root]});
    for (int64_t slot = first; slot < std::ssize(slots_); ++slot) fill_slot(slot);
    return first;
  }

  /// Whether the last tree, whose root is the slot `first`, leads into an earlier one.
  bool shares_nodes(int64_t first) const {
    return std::ranges::any_of(std::span(slots_).subspan(first), [&](const Slot& slot) { return slot.inside < first; });
  }

  int64_t size() const { return std::ssize(slots_); }

  std::span<const Forest::Vote> votes_at(int64_t slot) const {
    const Forest::Node* node = slots_[slot].node;
    return node != nullptr && node->is_leaf ? std::span(node->votes) : std::span<const Forest::Vote>();
  }

  /// [rows, columns]
  Tensor keys_of(Builder& b, const Tensor& x) const {
    if (columns_.empty()) return zeros(b, key_type_, {x.shape[0], 1});
    const int64_t needed = std::ranges::max(columns_).first + 1;
    b.check(le(needed, x.shape[1]), "the trees use {} features, but there are {}", {needed, x.shape[1]});
    const Shape list{columns_.size()};
    const Tensor features = table(b, DType::I32, list, [&](int64_t i) { return columns_[i].first; });
    const Tensor stand_ins = table(b, key_type_, list, [&](int64_t i) { return columns_[i].second; });
    return b.stored_map({x.shape[0], list[0]}, [&](const Position& p) {
      const Expr key = ordered_integer(x.at({p[0], place_at(features, {p[1]})}));
      return select(eq(key, highest_), stand_ins.at({p[1]}), key);
    });
  }

  /// Takes `steps` steps from `start`, slots times kFields, whose dimension `row` is that of the keys' rows.
  Tensor walk(Builder& b, const Tensor& keys, const Tensor& start, int row, int64_t steps) const {
    if (size() > INT32_MAX / kFields) user_error("{} tree nodes are too many", forest_.nodes.size());
    const Tensor fields = table(b, key_type_, {size() * kFields}, [&](int64_t i) {
      const Slot& slot = slots_[i / kFields];
      return std::array{slot.column, slot.low, slot.high, slot.inside * kFields}[i % kFields];
    });
    const bool tests_both_ends = std::ranges::any_of(slots_, [&](const Slot& slot) { return slot.low != lowest_; });
    return b.serial({start}, start.shape, {steps}, [&](const Tensors& now, const Position& p, const Position&) {
      const auto field = [&](int which) { return fields.at({place_at(now[0], p) + which}); };
      const Expr key = keys.at({p[row], cast(DType::Index, field(0))});
      const Expr is_outside = gt(key, field(2)) | (tests_both_ends ? lt(key, field(1)) : boolean(false));
      const Expr next = cast(DType::I32, field(3)) + cast(DType::I32, is_outside) * kFields;
      return std::vector<tensor::Write>{{0, p, next, boolean(true)}};
    })[0];
  }

  static constexpr int kFields = 4;

 private:
  struct Slot {
    const Forest::Node* node = nullptr;
    int64_t column = 0;
    int64_t low = 0;
    int64_t high = 0;
    /// Where keys from `low` to `high` lead. The others lead to the slot after that.
    int64_t inside = 0;
  };

  /// A feature, and the key that stands for it where it is missing.
  using Column = std::pair<int64_t, int64_t>;

  int64_t key_of(double value) const { return *ordered_integer(constant(type_, value)).as_int(); }

  void fill_slot(int64_t place) {
    Slot slot{slots_[place].node, 0, lowest_, highest_, place};
    const Forest::Node& node = *slot.node;
    if (!node.is_leaf) {
      // The range is that of the side which greater numbers do not take, or all numbers if none takes another.
      const auto says_yes = [&](int outcome) {
        return (node.outcomes & outcome) != 0 && (outcome == Forest::kMissing || !std::isnan(node.threshold));
      };
      const bool has_less = says_yes(Forest::kLess) != says_yes(Forest::kGreater);
      const bool has_equal = says_yes(Forest::kEqual) != says_yes(Forest::kGreater);
      const bool is_yes_inside = says_yes(Forest::kGreater) != (has_less || has_equal);
      slot.low = has_equal && !has_less ? key_of(node.threshold) : lowest_;
      slot.high = has_equal ? key_of(node.threshold) : has_less ? key_of(node.threshold) - 1 : highest_ - 1;

      const Column column{node.feature, says_yes(Forest::kMissing) == is_yes_inside ? slot.low : highest_};
      const auto [entry, is_new] = column_places_.try_emplace(column, std::ssize(columns_));
      if (is_new) columns_.push_back(column);
      slot.column = entry->second;

      // A node that several others lead to has one pair of children.
      int64_t& children = children_[&node - forest_.nodes.data()];
      if (children == 0) {
        children = size();
        slots_.push_back({&forest_.nodes[is_yes_inside ? node.yes : node.no]});
        slots_.push_back({&forest_.nodes[is_yes_inside ? node.no : node.yes]});
      }
      slot.inside = children;
    }
    slots_[place] = slot;
  }

  const Forest& forest_;
  DType type_;
  DType key_type_;
  int64_t lowest_;
  int64_t highest_;
  /// For each node, the first slot of its children, or 0.
  std::vector<int64_t> children_;
  std::vector<Slot> slots_;
  std::vector<Column> columns_;
  std::map<Column, int64_t> column_places_;
};

/// The roots' slots. Boosted trees each vote for one target, and then there is a list for each; else there is one.
std::vector<std::vector<int64_t>> add_trees(FlatForest& flat, const Forest& forest, std::vector<int64_t> roots) {
  std::vector<std::vector<int64_t>> by_target(forest.targets);
  bool is_apart = true;
  for (int64_t& root : roots) {
    root = flat.add_tree(root);
    std::set<int64_t> targets;
    for (int64_t slot = root; slot < flat.size(); ++slot) {
      for (const Forest::Vote& vote : flat.votes_at(slot)) targets.insert(vote.target);
    }
    is_apart = is_apart && targets.size() <= 1 && !flat.shares_nodes(root);
    by_target[targets.empty() ? 0 : *targets.begin()].push_back(root);
  }
  // The lists are filled up to one length.
  const size_t longest = std::ranges::max_element(by_target, {}, [](const auto& list) { return list.size(); })->size();
  return is_apart && longest * by_target.size() < 2 * roots.size() ? by_target
                                                                   : std::vector<std::vector<int64_t>>{roots};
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

  // Trees of like depth are walked side by side.
  const std::vector<int64_t> heights = heights_of(forest);
  std::vector<int64_t> roots = forest.roots;
  std::ranges::stable_sort(roots, {}, [&](int64_t root) { return heights[root]; });
  FlatForest flat(forest, type);
  const std::vector<std::vector<int64_t>> lists = add_trees(flat, forest, roots);
  const bool is_by_target = lists.size() > 1;

  const int64_t columns = is_by_target ? 1 : forest.targets;
  const Tensor votes = table(b, type, {flat.size(), columns}, [&](int64_t i) {
    Bits total = none.bits();
    for (const Forest::Vote& vote : flat.votes_at(i / columns)) {
      if (is_by_target || vote.target == i % columns)
        total = apply(op, type, type, total, from_double(type, vote.weight));
    }
    return total;
  });

  // [lists, blocks, rows, trees]: all rows pass through one block of trees while that is in cache.
  int64_t longest = 1;
  for (const std::vector<int64_t>& list : lists) longest = std::max(longest, std::ssize(list));
  const int64_t blocks = (longest + kTreesInBlock - 1) / kTreesInBlock;
  const int64_t trees = (longest + blocks - 1) / blocks;
  const Tensor starts = table(b, DType::I32, {lists.size(), blocks, 1, trees}, [&](int64_t i) {
    const std::vector<int64_t>& list = lists[i / (blocks * trees)];
    return i % (blocks * trees) < std::ssize(list) ? list[i % (blocks * trees)] * FlatForest::kFields : 0;
  });
  const Tensor keys = flat.keys_of(b, x);
  const Tensor leaves = flat.walk(b, keys, broadcast_to(b, starts, replaced(starts.shape, 2, x.shape[0])), 2,
                                  roots.empty() ? 0 : heights[roots.back()]);
  const Tensor totals =
      b.reduce(op, {x.shape[0], forest.targets}, {blocks, trees}, [&](const Position& p, const Position& k) {
        const Expr slot =
            leaves.at({is_by_target ? p[1] : 0, k[0], p[0], k[1]}) >> std::countr_zero(unsigned{FlatForest::kFields});
        return votes.at({cast(DType::Index, slot), is_by_target ? 0 : p[1]});
      });
  return unary(b, totals, [&](const Expr& total) {
    return select(eq(total, none), like(total, 0), tally == Tally::Mean ? total / roots.size() : total);
  });
}

}  // namespace isorun::compiler::ops
