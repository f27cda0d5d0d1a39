#include "compiler/import/onnx/tree_attributes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace isorun::compiler::import::onnx {
namespace {

using ops::Forest;

struct Mode {
  std::string_view name;
  int outcomes;
};

/// In the order that TreeEnsemble numbers them.
constexpr Mode kModes[] = {{"BRANCH_LEQ", Forest::kLess | Forest::kEqual},
                           {"BRANCH_LT", Forest::kLess},
                           {"BRANCH_GTE", Forest::kGreater | Forest::kEqual},
                           {"BRANCH_GT", Forest::kGreater},
                           {"BRANCH_EQ", Forest::kEqual},
                           {"BRANCH_NEQ", Forest::kLess | Forest::kGreater | Forest::kMissing},
                           {"BRANCH_MEMBER", Forest::kEqual}};
constexpr int kMemberMode = 6;

template <typename List>
List with_length(List list, size_t count, std::string_view name) {
  if (list.size() != count) user_error("attribute \"{}\" must have {} values, not {}", name, count, list.size());
  return list;
}

Ints integers(const NodeContext& node, const std::string& name, size_t count) {
  return with_length(node.integers(name, {}), count, name);
}

std::vector<double> numbers(const NodeContext& node, const std::string& name, size_t count) {
  return with_length(read_numbers(node, name), count, name);
}

/// A branch for each of `count` nodes, whose `yes` and `no` are as the file has them.
std::vector<Forest::Node> read_branches(const NodeContext& node, const std::string& thresholds_name, size_t count) {
  const Ints features = integers(node, "nodes_featureids", count);
  const std::vector<double> thresholds = numbers(node, thresholds_name, count);
  const Ints missing_is_yes = node.per_axis("nodes_missing_value_tracks_true", count, 0);
  const Ints yes = integers(node, "nodes_truenodeids", count);
  const Ints no = integers(node, "nodes_falsenodeids", count);
  std::vector<Forest::Node> branches;
  for (size_t i = 0; i < count; ++i) {
    branches.push_back(
        {false, {}, features[i], thresholds[i], missing_is_yes[i] ? Forest::kMissing : 0, yes[i], no[i]});
  }
  return branches;
}

/// Turns the test at `place` into a chain of tests for equality, one for each of `members`.
void chain_members(Forest& forest, size_t place, std::span<const double> members) {
  if (members.empty()) forest.nodes[place].outcomes &= Forest::kMissing;
  for (size_t k = 0; k < members.size(); ++k) {
    forest.nodes[place].threshold = members[k];
    if (k + 1 == members.size()) break;
    forest.nodes.push_back(Forest::Node(forest.nodes[place]));
    forest.nodes[place].no = std::ssize(forest.nodes) - 1;
    place = forest.nodes.size() - 1;
  }
}

}  // namespace

std::vector<double> read_numbers(const NodeContext& node, const std::string& name) {
  const std::string holder = node.has(name + "_as_tensor") ? name + "_as_tensor" : name;
  const Attribute* attribute = node.find(holder);
  if (!attribute) return {};
  if (attribute->tensors.empty()) {
    const std::vector<float> values = node.reals(holder);
    return {values.begin(), values.end()};
  }
  const StoredTensor& stored = node.stored(holder);
  const DType type = element_type(stored.type_code);
  std::vector<double> values;
  for (int64_t i = 0; i < stored.data->elements(); ++i) values.push_back(to_double(type, stored.data->at(i)));
  return values;
}

Forest read_listed_trees(const NodeContext& node) {
  const std::vector<double> modes = read_numbers(node, "nodes_modes");
  const size_t count = modes.size();
  Forest forest{read_branches(node, "nodes_splits", count), node.integers("tree_roots"), node.integer("n_targets")};
  const Ints& targets = node.integers("leaf_targetids");
  const std::vector<double> weights = numbers(node, "leaf_weights", targets.size());
  for (size_t i = 0; i < targets.size(); ++i) forest.nodes.push_back({.votes = {{targets[i], weights[i]}}});

  const auto place_of = [&](int64_t place, bool is_leaf) {
    if (place < 0 || std::cmp_greater_equal(place, is_leaf ? targets.size() : count)) {
      user_error("tree {} {} does not exist", is_leaf ? "leaf" : "node", place);
    }
    return is_leaf ? place + static_cast<int64_t>(count) : place;
  };
  const Ints yes_is_leaf = integers(node, "nodes_trueleafs", count);
  const Ints no_is_leaf = integers(node, "nodes_falseleafs", count);
  const std::vector<double> sets = read_numbers(node, "membership_values");
  auto set = sets.begin();
  for (size_t i = 0; i < count; ++i) {
    if (!(modes[i] >= 0 && modes[i] < std::size(kModes))) user_error("{} is not a mode of a tree node", modes[i]);
    Forest::Node& branch = forest.nodes[i];
    branch.outcomes |= kModes[static_cast<int>(modes[i])].outcomes;
    branch.yes = place_of(branch.yes, yes_is_leaf[i] != 0);
    branch.no = place_of(branch.no, no_is_leaf[i] != 0);
    if (modes[i] != kMemberMode) continue;
    const auto end = std::find_if(set, sets.end(), [](double value) { return std::isnan(value); });
    chain_members(forest, i, {set, end});
    set = end == sets.end() ? end : end + 1;
  }
  return forest;
}

Forest read_numbered_trees(const NodeContext& node, const std::string& prefix, int64_t targets) {
  const std::vector<std::string_view> modes = node.texts("nodes_modes");
  const Ints trees = integers(node, "nodes_treeids", modes.size());
  const Ints ids = integers(node, "nodes_nodeids", modes.size());
  Forest forest{read_branches(node, "nodes_values", modes.size()), {}, targets};
  std::map<std::pair<int64_t, int64_t>, int64_t> places;
  for (size_t i = 0; i < modes.size(); ++i) places.emplace(std::pair(trees[i], ids[i]), i);
  const auto place_of = [&](int64_t tree, int64_t id) {
    const auto found = places.find({tree, id});
    if (found == places.end()) user_error("tree {} has no node {}", tree, id);
    return found->second;
  };

  std::vector<bool> is_child(modes.size());
  for (size_t i = 0; i < modes.size(); ++i) {
    Forest::Node& branch = forest.nodes[i];
    branch.is_leaf = modes[i] == "LEAF";
    if (branch.is_leaf) continue;
    const Mode* mode = std::ranges::find(kModes, modes[i], &Mode::name);
    if (mode == std::end(kModes)) user_error("\"{}\" is not a mode of a tree node", modes[i]);
    branch.outcomes |= mode->outcomes;
    for (int64_t* child : {&branch.yes, &branch.no}) {
      *child = place_of(trees[i], *child);
      is_child[*child] = true;
    }
  }
  // A tree has one root. Any later node without a parent is left over from pruning.
  std::set<int64_t> rooted;
  for (int64_t i = 0; i < std::ssize(modes); ++i) {
    if (!is_child[i] && rooted.insert(trees[i]).second) forest.roots.push_back(i);
  }

  const Ints voted = node.integers(prefix + "_ids", {});
  const Ints voting_trees = integers(node, prefix + "_treeids", voted.size());
  const Ints voting_nodes = integers(node, prefix + "_nodeids", voted.size());
  const std::vector<double> weights = numbers(node, prefix + "_weights", voted.size());
  for (size_t i = 0; i < voted.size(); ++i) {
    std::vector<Forest::Vote>& votes = forest.nodes[place_of(voting_trees[i], voting_nodes[i])].votes;
    // To give a leaf's number, skl2onnx repeats it for each class, and counts on ONNX Runtime to read only the first.
    if (targets == 1 && !votes.empty() && votes[0].weight == weights[i]) continue;
    votes.push_back({voted[i], weights[i]});
  }
  return forest;
}

}  // namespace isorun::compiler::import::onnx
