#include "compiler/fusion/clusters.h"

#include <algorithm>
#include <unordered_set>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::fusion {
namespace {

constexpr size_t kMostMembers = 12;
constexpr int kMostOperations = 400;
constexpr size_t kMostInputs = 20;

Exprs moving(Exprs axes) {
  std::erase_if(axes, [](const Expr& axis) { return axis.is_constant(); });
  return axes;
}

const Member* find_member(const Cluster& cluster, int64_t value) {
  const auto found = std::ranges::find(cluster.members, value, &Member::value);
  return found == cluster.members.end() ? nullptr : &*found;
}

class Fuser {
 public:
  Fuser(const Function& function, std::string* refusals, bool joins, bool keeps_order = false)
      : function_(function), refusals_(refusals), joins_(joins), keeps_order_(keeps_order) {}

  std::vector<Cluster> run(const Block& block) {
    for (const Node& node : block.nodes) place(node);
    for (const ValueId id : block.results) mark_read(id, SIZE_MAX);
    std::ranges::sort(drafts_, {}, &Draft::time);
    std::vector<Cluster> clusters;
    for (Draft& draft : drafts_) clusters.push_back(std::move(draft.cluster));
    return clusters;
  }

 private:
  struct Draft {
    Cluster cluster;
    /// Clusters run in order of time.
    int64_t time = 0;
    /// Whether another cluster reads this one, which then cannot be moved later.
    bool is_read = false;
  };

  void mark_read(ValueId id, size_t reader) {
    const auto found = home_.find(id);
    if (found == home_.end() || found->second == reader) return;
    Draft& draft = drafts_[found->second];
    draft.is_read = true;
    const auto [last, is_first] = last_reader_.emplace(id, reader);
    if (!is_first && std::exchange(last->second, reader) == reader) return;
    for (Member& member : draft.cluster.members) member.readers += member.value != id ? 0 : reader == SIZE_MAX ? 2 : 1;
  }

  void place(const Node& node) {
    const std::vector<ValueId> uses = uses_of(node);
    const size_t home = join_any(node, uses).value_or(drafts_.size());
    if (home == drafts_.size()) drafts_.push_back({start(node), ++clock_});
    if (node.is<Check>() || !symbols_of(node).empty()) last_host_step_ = clock_;
    merge_origins(drafts_[home].cluster.origins, node.origins);
    for (const ValueId id : uses) mark_read(id, home);
    for (const ValueId id : node.results) home_[id] = home;
    if (node.is<Map>() && node.as<Map>()->is_stored) stored_.insert(node.results[0]);
  }

  /// Adds a member for each result of `node`, and gives the Variables that stand for them.
  Exprs add_results(Cluster& cluster, const Node& node, const Exprs& position) const {
    Exprs results;
    for (const ValueId id : node.results) {
      results.push_back(cluster.names.variable(function_.values[id].type));
      cluster.members.push_back({id, position, results.back()});
    }
    return results;
  }

  void add_fold(Cluster& cluster, const Node& node, const Exprs& values, const Exprs& position) const {
    const Reduce& reduce = *node.as<Reduce>();
    cluster.stages.push_back(
        {cluster.inner, values, reduce.init, reduce.combine, add_results(cluster, node, position)});
  }

  Cluster start(const Node& node) const {
    Cluster cluster{.anchor = &node, .axes = moving(axes_of(node)), .inner = moving(inner_axes_of(node))};
    if (const auto* map = node.as<Map>()) cluster.members = {{node.results[0], map->axes, map->element}};
    if (const auto* reduce = node.as<Reduce>()) add_fold(cluster, node, reduce->values, reduce->axes);
    if (const auto* scan = node.as<Scan>()) {
      Exprs position = scan->axes;
      position.push_back(scan->along);
      cluster.stages = {{{scan->along}, scan->values, scan->init, scan->combine, add_results(cluster, node, position)}};
      for (Member& member : cluster.members) member.per_step = true;
    }
    if (const auto* contract = node.as<Contract>()) {
      cluster.contraction = {.axes = cluster.axes,
                             .inner = cluster.inner,
                             .lhs = contract->lhs,
                             .rhs = contract->rhs,
                             .accumulator = add_results(cluster, node, contract->axes)[0],
                             .hints = contract->hints};
    }
    return cluster;
  }

  std::optional<size_t> join_any(const Node& node, const std::vector<ValueId>& uses) {
    if (!joins_ || !node.is<Map, Reduce>()) return std::nullopt;
    std::vector<size_t> sources;
    for (const ValueId id : uses) {
      if (home_.contains(id) && std::ranges::count(sources, home_[id]) == 0) sources.push_back(home_[id]);
    }
    std::ranges::sort(sources, std::greater{}, [&](size_t source) { return drafts_[source].time; });
    for (const size_t source : sources) {
      Draft& draft = drafts_[source];
      if (draft.cluster.members.empty()) continue;
      const bool is_ready = source == sources[0] && draft.time > last_host_step_;
      const std::string_view refusal = is_ready || !draft.is_read ? join(draft.cluster, node) : "it needs later work";
      if (refusal.empty()) {
        if (!is_ready) draft.time = ++clock_;
        return source;
      }
      if (refusals_ != nullptr) {
        *refusals_ +=
            format("%{} stays apart from %{}: {}\n", node.results[0], draft.cluster.members[0].value, refusal);
      }
    }
    return std::nullopt;
  }

  /// The node's axes in terms of the cluster's, taking `load` to read `member` where it is computed.
  std::optional<ExprMap> align(const Cluster& cluster, const Node& node, const Expr& load, const Member& member) const {
    auto solution = invert(load.position(), member.position, function_.values[member.value].shape);
    if (!solution) return std::nullopt;
    Exprs rest;
    for (const Exprs& axes : {axes_of(node), inner_axes_of(node)}) {
      std::ranges::copy_if(moving(axes), std::back_inserter(rest),
                           [&](const Expr& axis) { return !solution->contains(axis); });
    }
    if (rest.empty()) return solution;
    if (member.per_step || !cluster.anchor->is<Reduce>() || extents_of(rest) != extents_of(cluster.inner))
      return std::nullopt;
    for (size_t i = 0; i < rest.size(); ++i) (*solution)[rest[i]] = cluster.inner[i];
    return solution;
  }

  /// Adds `node` to `cluster`, or says why it cannot.
  std::string_view join(Cluster& cluster, const Node& node) const {
    if (node.is<Reduce>() && !cluster.anchor->is<Reduce>()) return "a reduction only joins a reduction";
    const Exprs elements = node.is<Map>() ? Exprs{node.as<Map>()->element} : node.as<Reduce>()->values;
    Exprs all = elements;
    for (const Member& member : cluster.members) all.push_back(member.element);
    if (cluster.members.size() >= kMostMembers || operation_count(all) > kMostOperations ||
        collect(all, ExprKind::Load).size() > kMostInputs) {
      return "the cluster is full";
    }
    std::optional<ExprMap> at;
    for (const Expr& load : collect(elements, ExprKind::Load)) {
      const Member* member = find_member(cluster, load.id());
      if (member != nullptr && !at) at = align(cluster, node, load, *member);
    }
    if (!at) return "it does not read each element once";

    const auto uses_any = [](const Exprs& exprs, const Exprs& axes) {
      return std::ranges::any_of(collect(exprs, ExprKind::Axis),
                                 [&](const Expr& e) { return std::ranges::count(axes, e) != 0; });
    };
    const auto placed = [&](Exprs exprs) {
      for (Expr& e : exprs) e = substitute(e, *at);
      return exprs;
    };
    const Exprs position = placed(axes_of(node));
    const bool per_step = uses_any(position, cluster.inner);
    const Exprs steps = placed(inner_axes_of(node));
    if (node.is<Reduce>() && (per_step || uses_any(steps, cluster.axes) || !uses_any(steps, cluster.inner))) {
      return "it reduces other axes";
    }
    if (keeps_order_ && node.is<Reduce>() &&
        linearize(steps, extents_of(inner_axes_of(node))) != linearize(cluster.inner, extents_of(cluster.inner))) {
      return "it takes its terms in another order";
    }

    bool is_local = true;
    bool reads_stored = false;
    Exprs values = placed(elements);
    for (Expr& value : values) {
      value = transform(value, ExprKind::Load, [&](const Expr& load) {
        const Member* member = find_member(cluster, load.id());
        if (member == nullptr) return load;
        reads_stored = reads_stored || stored_.contains(member->value);
        const tensor::Shape& shape = function_.values[member->value].shape;
        is_local = is_local && linearize(load.position(), shape) == linearize(member->position, shape);
        return select(load.predicate(), member->element, constant_bits(load.type(), 0));
      });
    }
    if (reads_stored) return "it reads a map that must be in memory";
    if (!is_local) return "it reads elements of other points";
    if (node.is<Reduce>()) {
      add_fold(cluster, node, values, position);
    } else {
      cluster.members.push_back({node.results[0], position, values[0], per_step});
    }
    return {};
  }

  const Function& function_;
  std::string* refusals_;
  bool joins_;
  bool keeps_order_;
  std::vector<Draft> drafts_;
  std::unordered_map<ValueId, size_t> home_;
  std::unordered_map<ValueId, size_t> last_reader_;
  std::unordered_set<ValueId> stored_;
  int64_t clock_ = 0;
  int64_t last_host_step_ = 0;
};

}  // namespace

std::optional<ExprMap> invert(std::span<const Expr> read, const Exprs& written, const tensor::Shape& shape) {
  ExprMap solution;
  bool is_permutation = true;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d].as_int() == 1) continue;
    is_permutation = is_permutation && read[d].kind() == ExprKind::Axis && read[d].extent() == shape[d] &&
                     solution.emplace(read[d], written[d]).second;
  }
  if (is_permutation) return solution;

  // Otherwise the flat offset must be a number whose digits are the axes.
  Expr offset = linearize(read, shape);
  Exprs unplaced = collect(offset, ExprKind::Axis);
  Exprs digits;
  Expr weight = 1;
  while (!unplaced.empty()) {
    const auto next = std::ranges::find_if(unplaced, [&](const Expr& axis) {
      const auto affine = split_affine(offset, axis);
      return affine && affine->stride == weight;
    });
    if (next == unplaced.end()) return std::nullopt;
    offset = offset - *next * weight;
    weight = weight * next->extent();
    digits.insert(digits.begin(), *next);
    unplaced.erase(next);
  }
  if (offset.as_int() != 0 || weight != product(shape)) return std::nullopt;
  const Exprs values = delinearize(linearize(written, shape), extents_of(digits));
  solution.clear();
  for (size_t i = 0; i < digits.size(); ++i) solution[digits[i]] = values[i];
  return solution;
}

std::vector<Cluster> fuse(const Function& function, const Block& block, std::string* refusals, bool keeps_order) {
  return Fuser(function, refusals, true, keeps_order).run(block);
}

std::vector<Cluster> leave_apart(const Function& function, const Block& block) {
  return Fuser(function, nullptr, false).run(block);
}

}  // namespace isorun::compiler::fusion
