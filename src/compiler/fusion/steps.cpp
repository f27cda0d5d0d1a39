#include "compiler/fusion/steps.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "base/fault_flag.h"
#include "compiler/fusion/clusters.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::fusion {
namespace {

/// Reorders `items` by rising key, keeping the order of equals.
template <typename Item>
void sort_by(std::vector<Item>& items, FunctionRef<int64_t(const Item&)> key) {
  std::vector<std::pair<int64_t, size_t>> keyed;
  for (const Item& item : items) keyed.emplace_back(key(item), keyed.size());
  std::ranges::sort(keyed);
  std::vector<Item> sorted;
  for (const auto& [unused, place] : keyed) sorted.push_back(items[place]);
  items = std::move(sorted);
}

/// Axes that `address` ignores come first.
void sort_by_stride(Exprs& axes, const Expr& address) {
  sort_by<Expr>(axes, [&](const Expr& axis) {
    const int64_t stride = typical_stride(address, axis);
    return stride == 0 ? Interval{}.low : -stride;
  });
}

/// Raises each tensor's entry in `reach` to how far along its last dimension `block` may load it.
void note_reach(const Block& block, std::vector<int64_t>& reach) {
  for (const Node& node : block.nodes) {
    for (const Expr& load : collect(element_exprs(node), ExprKind::Load)) {
      if (load.position().empty()) continue;
      reach[load.id()] = std::max(reach[load.id()], std::min(load.position().back().interval().high, kMaxExtent) + 1);
    }
    for (const Block& inner : node.blocks) note_reach(inner, reach);
  }
}

/// Where a gather enlarges another gather into a row-major result, as in resizing, the smaller one changes the order.
void spread_row_major(const Function& function, const Block& block, std::vector<bool>& row_major) {
  constexpr int64_t kMuchLarger = 2;
  const auto size_of = [&](ValueId id) { return estimate(product(function.values[id].shape)); };
  std::unordered_set<ValueId> wanted;
  for (const Node& node : std::views::reverse(block.nodes)) {
    for (const Block& inner : node.blocks) spread_row_major(function, inner, row_major);
    if (node.op != Op::Map) continue;
    const ValueId result = node.results[0];
    const bool is_whole = row_major[result];
    const bool gathers = std::ranges::any_of(collect(node.values, ExprKind::Load), [](const Expr& load) {
      return std::ranges::any_of(load.position(), [](const Expr& e) { return e.contains(ExprKind::Load); });
    });
    if (!gathers) continue;
    row_major[result] = is_whole || wanted.contains(result);
    for (const ValueId id : is_whole ? uses_of(node) : std::vector<ValueId>{}) {
      if (size_of(id) <= size_of(result) / kMuchLarger) wanted.insert(id);
    }
  }
}

class StepFormer {
 public:
  StepFormer(const Function& function, std::string* refusals, AttentionFilter fuses_attention, bool is_plain)
      : function_(function),
        refusals_(refusals),
        fuses_attention_(fuses_attention),
        is_plain_(is_plain),
        whole_(find_whole_uses(function)),
        row_major_(is_plain ? std::vector<bool>(whole_.size(), true) : whole_),
        orders_(function.values.size()),
        reach_(function.values.size()) {
    note_reach(function.body, reach_);
    spread_row_major(function, function.body, row_major_);
  }

  std::vector<Step> form(const Block& block) {
    std::vector<Step> steps;
    std::vector<Cluster> clusters = is_plain_ ? leave_apart(function_, block) : fuse(function_, block, refusals_);
    if (fuses_attention_) fuse_attention(function_, clusters, fuses_attention_);
    for (Cluster& cluster : clusters) {
      const Node& node = *cluster.anchor;
      Step& step = steps.emplace_back(Step{.node = &node, .origins = cluster.origins});
      if (node.op <= Op::Contract) {
        form_fused(cluster, step);
        continue;
      }
      step.defines = node.results;
      if (node.op <= Op::Serial) form_alone(cluster, step);
      for (const Block& inner : node.blocks) step.blocks.push_back(form(inner));
    }
    return steps;
  }

 private:
  Expr address_of(int64_t id, std::span<const Expr> position) const {
    const tensor::Shape& shape = function_.values[id].shape;
    if (orders_[id].empty()) return linearize(position, shape);
    Expr address = 0;
    for (const int d : orders_[id]) address = address * shape[d] + position[d];
    return address;
  }

  int buffer_of(int64_t id, Step& step) const {
    const auto place = std::ranges::find(step.buffers, id) - step.buffers.begin();
    if (place == std::ssize(step.buffers)) {
      const tensor::Value& value = function_.values[id];
      step.buffers.push_back(static_cast<ValueId>(id));
      step.group->buffers.push_back({value.type, product(value.shape), value.constant != nullptr});
    }
    return static_cast<int>(place);
  }

  Expr flatten(const Expr& e, Step& step) const {
    return transform(e, ExprKind::Load, [&](const Expr& source) {
      if (product(function_.values[source.id()].shape).as_int() == 0) return constant_bits(source.type(), 0);
      const Expr address = address_of(source.id(), source.position());
      return load(buffer_of(source.id(), step), source.type(), {&address, 1}, source.predicate());
    });
  }

  void form_alone(const Cluster& cluster, Step& step) const {
    const Node& node = *cluster.anchor;
    constexpr GroupKind kKinds[] = {GroupKind::Scan, GroupKind::Sort, GroupKind::Scatter, GroupKind::Serial};
    step.group = {.kind = kKinds[static_cast<int>(node.op) - static_cast<int>(Op::Scan)], .axes = cluster.axes};
    Stage stage{.inner = cluster.inner, .values = node.values, .init = node.init, .combine = node.combine};
    if (node.op <= Op::Sort) {
      stage.inner = node.inner;
      Exprs position = node.axes;
      position.push_back(node.inner[0]);
      for (const ValueId id : node.results) {
        stage.results.push_back(
            variable(2 * std::ssize(node.results) + std::ssize(stage.results), function_.values[id].type));
        stage.stores.push_back({buffer_of(id, step), address_of(id, position), stage.results.back()});
      }
    }
    if (node.op == Op::Sort) {
      stage.kept = 1;
      for (const ValueId id : node.results) stage.kept = std::max(stage.kept, whole_[id] ? kMaxExtent : reach_[id]);
    }
    for (const tensor::Write& write : node.writes) {
      const ValueId id = node.results[write.result];
      stage.stores.push_back({buffer_of(id, step), address_of(id, write.position), write.value, write.condition});
    }
    step.group->stages = {std::move(stage)};
    change_exprs(*step.group, [&](const Expr& e) { return flatten(e, step); });
  }

  /// Orders the axes of a contraction, columns last, and its factors. False if it has no columns.
  static bool order_contraction(Group& group, Exprs& order, Exprs& inner, bool has_free_layout) {
    Exprs& factors = group.stages[0].values;
    const auto is_weight = [&](const Expr& factor) {
      return factor.contains(ExprKind::Load) &&
             std::ranges::all_of(collect(factor, ExprKind::Load),
                                 [&](const Expr& e) { return group.buffers[e.id()].constant; });
    };
    const auto owns = [&](size_t which, const Expr& axis) {
      return depends_on(factors[which], axis) && !depends_on(factors[1 - which], axis);
    };
    const auto last_owned =
        std::find_if(order.rbegin(), order.rend(), [&](const Expr& e) { return owns(0, e) || owns(1, e); });
    if (last_owned == order.rend()) return false;
    if (is_weight(factors[0]) != is_weight(factors[1]) ? is_weight(factors[0]) : owns(0, *last_owned)) {
      std::swap(factors[0], factors[1]);
    }
    if (std::ranges::none_of(order, [&](const Expr& axis) { return owns(1, axis); })) return false;

    // The groups of a convolution stay beside its channels.
    const bool has_weights = is_weight(factors[1]);
    sort_by<Expr>(order,
                  [&](const Expr& axis) { return owns(1, axis) ? 2 : has_weights && depends_on(factors[1], axis); });
    // Columns too short to fill a vector, such as the phases of a transposed convolution, go outside the others.
    constexpr int64_t kShortest = 8;
    if (has_free_layout && has_weights) {
      sort_by<Expr>(order, [&](const Expr& axis) {
        return !owns(1, axis) ? 0 : estimate(axis.extent()) < kShortest ? 1 : 2;
      });
    }
    const Exprs loads = collect(factors[0], ExprKind::Load);
    if (!loads.empty()) sort_by_stride(inner, loads[0].position()[0]);
    return true;
  }

  /// Orders the axes of attention as its queries lie, with the axes of a value last. That undoes a split into heads.
  static void order_attention(Group& group) {
    const Exprs loads = collect(group.stages[0].values[0], ExprKind::Load);
    for (Exprs* axes : {&group.axes, &group.stages[0].inner}) {
      if (!loads.empty()) sort_by_stride(*axes, loads[0].position()[0]);
    }
    const Exprs columns = value_axes(group.axes, group.stages);
    sort_by<Expr>(group.axes, [&](const Expr& axis) { return std::ranges::count(columns, axis); });
  }

  /// The address whose order a Rows group follows: that of its largest input that varies with every axis.
  static Expr leading_address(const Group& group, const Exprs& exprs, const Exprs& axes) {
    Expr leader;
    int64_t largest = -1;
    for (const Expr& load : collect(exprs, ExprKind::Load)) {
      const Buffer& buffer = group.buffers[load.id()];
      const Expr& address = load.position()[0];
      const int64_t size = buffer.constant ? 0 : estimate(buffer.elements);
      if (size > largest && std::ranges::all_of(axes, [&](const Expr& axis) { return depends_on(address, axis); })) {
        leader = address;
        largest = size;
      }
    }
    return leader;
  }

  /// Lays a tensor out so that it is written in order when the axes run in `order`.
  void choose_layout(const Member& member, const Exprs& order) {
    if (row_major_[member.value]) return;
    std::vector<int>& dimensions = orders_[member.value];
    dimensions.resize(member.position.size());
    std::iota(dimensions.begin(), dimensions.end(), 0);
    sort_by<int>(dimensions, [&](const int& d) {
      return std::find_if(order.rbegin(), order.rend(),
                          [&](const Expr& axis) { return depends_on(member.position[d], axis); })
                 .base() -
             order.begin();
    });
  }

  void form_fused(Cluster& cluster, Step& step) {
    Group& group = step.group.emplace(Group{.axes = cluster.axes, .stages = cluster.stages});
    std::erase_if(cluster.members, [](const Member& member) { return member.readers == 0; });
    change_exprs(group, [&](const Expr& e) { return flatten(e, step); });
    Exprs exprs = exprs_of(group);
    for (Member& member : cluster.members) exprs.push_back(member.element = flatten(member.element, step));

    Exprs order = group.axes;
    const auto fixed =
        std::ranges::find_if(cluster.members, [&](const Member& member) { return row_major_[member.value]; });
    if (cluster.anchor->op == Op::Contract && group.stages.size() == 2) {
      group.kind = GroupKind::Attention;
      order_attention(group);
      order = group.axes;
    } else if (cluster.anchor->op == Op::Contract && !is_plain_ &&
               order_contraction(group, order, cluster.inner, fixed == cluster.members.end())) {
      group.kind = GroupKind::Contract;
      group.axes = order;
    } else {
      if (cluster.anchor->op == Op::Contract) group = contraction_as_rows(std::move(group));
      order.insert(order.end(), cluster.inner.begin(), cluster.inner.end());
      // Gathering is cheaper than scattering, so a plain map follows a result whose layout is fixed.
      const Expr leader = fixed != cluster.members.end() && cluster.inner.empty()
                              ? address_of(fixed->value, fixed->position)
                              : leading_address(group, exprs, order);
      if (leader.defined()) {
        for (Exprs* axes : {&order, &group.axes, &cluster.inner}) sort_by_stride(*axes, leader);
      }
    }
    for (Stage& stage : group.stages) stage.inner = group.kind == GroupKind::Attention ? stage.inner : cluster.inner;

    Stage per_point;
    Stage per_step{.inner = cluster.inner};
    for (const Member& member : cluster.members) {
      choose_layout(member, order);
      step.defines.push_back(member.value);
      // A flag is only ever raised, so that it outlasts the later trips of a loop.
      const Expr is_stored = flags_.contains(member.value) ? ne(member.element, kNoFault) : boolean(true);
      (member.per_step ? per_step : per_point)
          .stores.push_back(
              {buffer_of(member.value, step), address_of(member.value, member.position), member.element, is_stored});
    }
    if (!per_point.stores.empty() || group.kind != GroupKind::Rows) group.stages.push_back(std::move(per_point));
    if (!per_step.stores.empty()) group.stages.push_back(std::move(per_step));
  }

  const Function& function_;
  std::string* refusals_;
  AttentionFilter fuses_attention_;
  bool is_plain_;
  std::vector<bool> whole_;
  std::vector<bool> row_major_;
  /// Each tensor's dimensions from the outermost in memory; empty for row-major.
  std::vector<std::vector<int>> orders_;
  std::vector<int64_t> reach_;
  std::unordered_map<ValueId, const Node*> flags_ = find_flag_checks(function_);
};

}  // namespace

std::vector<Step> form_steps(const Function& function, std::string* refusals, AttentionFilter fuses_attention) {
  return StepFormer(function, refusals, fuses_attention, false).form(function.body);
}

std::vector<Step> form_plain_steps(const Function& function) {
  return StepFormer(function, nullptr, {}, true).form(function.body);
}

}  // namespace isorun::compiler::fusion
