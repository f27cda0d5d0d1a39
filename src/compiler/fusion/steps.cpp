#include "compiler/fusion/steps.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "base/fault_flag.h"
#include "compiler/fusion/axis_order.h"
#include "compiler/fusion/cascades.h"
#include "compiler/fusion/chains.h"
#include "compiler/fusion/clusters.h"
#include "compiler/fusion/placement.h"
#include "compiler/fusion/slice_writes.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/axis_splits.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::fusion {
namespace {

using group::Store;
using group::Stores;

/// Raises each tensor's entry in `reach` to how far along its last dimension `block` may load it.
void note_reach(const Block& block, std::vector<int64_t>& reach) {
  for (const Node& node : block.nodes) {
    for (const Expr& load : collect(element_exprs(node), ExprKind::Load)) {
      if (load.position().empty()) continue;
      reach[load.id()] = std::max(reach[load.id()], std::min(load.position().back().interval().high, kMaxExtent) + 1);
    }
    for (const Block& inner : blocks_of(node)) note_reach(inner, reach);
  }
}

/// Where a gather enlarges another gather into a row-major result, as in resizing, the smaller one changes the order.
void spread_row_major(const Function& function, const Block& block, std::vector<bool>& row_major) {
  constexpr int64_t kMuchLarger = 2;
  const auto size_of = [&](ValueId id) { return estimate(product(function.values[id].shape)); };
  std::unordered_set<ValueId> wanted;
  for (const Node& node : std::views::reverse(block.nodes)) {
    for (const Block& inner : blocks_of(node)) spread_row_major(function, inner, row_major);
    if (!node.is<Map>()) continue;
    const ValueId result = node.results[0];
    const bool is_row_major = row_major[result];
    const bool gathers = std::ranges::any_of(collect(node.as<Map>()->element, ExprKind::Load), [](const Expr& load) {
      return std::ranges::any_of(load.position(), [](const Expr& e) { return e.contains(ExprKind::Load); });
    });
    if (!gathers) continue;
    row_major[result] = is_row_major || wanted.contains(result);
    for (const ValueId id : is_row_major ? uses_of(node) : std::vector<ValueId>{}) {
      if (size_of(id) <= size_of(result) / kMuchLarger) wanted.insert(id);
    }
  }
}

/// Notes the dimension of each tensor that holds the channels of a convolution's windows, where there are several.
void note_channels(const Block& block, const Function& function, std::unordered_map<ValueId, size_t>& channels) {
  constexpr int64_t kFewest = 8;
  for (const Node& node : block.nodes) {
    const auto* op = node.as<Contract>();
    const Exprs loads = op != nullptr ? collect(op->lhs, ExprKind::Load) : Exprs();
    if (loads.size() != 1 || function.values[loads[0].id()].constant) continue;
    const std::span<const Expr> position = loads[0].position();
    const auto sums = [&](const Expr& place) { return depends_on_any(place, op->inner); };
    const auto holds_channels = [&](const Expr& place) {
      return depends_on(place, op->inner.back()) && estimate(op->inner.back().extent()) >= kFewest;
    };
    if (std::ranges::count_if(position, sums) > 1 && std::ranges::count_if(position, holds_channels) == 1)
      channels[static_cast<ValueId>(loads[0].id())] = std::ranges::find_if(position, holds_channels) - position.begin();
  }
}

/// Whether `node` is a convolution whose filters are an input of the model. Only a convolution's result has the axis of
/// its right operand, the channels, before one of its left.
bool has_given_filters(const Node& node, const Function& function) {
  const auto* op = node.as<Contract>();
  if (op == nullptr || op->rhs.kind() != ExprKind::Load ||
      std::ranges::count(function.body.parameters, op->rhs.id()) == 0)
    return false;
  const auto is_constant = [&](ValueId id) { return function.values[id].constant != nullptr; };
  if (std::ranges::all_of(uses_of(op->lhs), is_constant)) return false;
  const auto channels =
      std::ranges::find_if(op->axes, [&](const Expr& e) { return depends_on(op->rhs, e) && !depends_on(op->lhs, e); });
  return std::any_of(channels, op->axes.end(),
                     [&](const Expr& e) { return depends_on(op->lhs, e) && !depends_on(op->rhs, e); });
}

class StepFormer {
 public:
  StepFormer(const Function& function, const Options& options, bool is_plain)
      : function_(function),
        options_(options),
        is_plain_(is_plain),
        escapes_(find_escaping_uses(function)),
        row_major_(is_plain ? std::vector<bool>(escapes_.size(), true) : escapes_),
        orders_(function.values.size()),
        has_memory_(function.values.size()),
        reach_(function.values.size()) {
    note_reach(function.body, reach_);
    spread_row_major(function, function.body, row_major_);
  }

  std::vector<Step> form(const Block& block, bool is_loop_body = false) {
    std::vector<Step> steps;
    std::vector<Cluster> clusters =
        is_plain_ ? leave_apart(function_, block) : fuse(function_, block, options_.refusals, options_.keeps_order);
    if (options_.fuses_attention) fuse_attention(function_, clusters, options_.fuses_attention);
    if (options_.writes_for_readers) {
      place_parts(function_, row_major_, clusters, placements_);
      note_channels(block, function_, channels_);
    } else {
      keep_biases_row_major(clusters);
    }
    for (Cluster& cluster : clusters) {
      const Node& node = *cluster.anchor;
      Step& step = steps.emplace_back(Step{.node = &node, .origins = cluster.origins});
      if (node.is<Map, Reduce, Contract, Scan>()) {
        form_fused(cluster, step);
        continue;
      }
      step.defines = node.results;
      if (node.is<Sort, Scatter, Serial, Grow>()) form_alone(cluster, step);
      for (const Block& inner : blocks_of(node)) step.blocks.push_back(form(inner, node.is<While>()));
    }
    for (Step& step : steps) {
      for (ValueId& id : step.buffers) id = owner_of(id);
    }
    if (options_.writes_for_readers && is_loop_body) join_slice_writes(steps);
    if (options_.forms_chains) join_chains(escapes_, is_loop_body, steps);
    if (options_.judges_cascade) join_cascades(escapes_, options_.judges_cascade, steps);
    return steps;
  }

 private:
  /// Attention reads its bias or mask along the keys, whichever order would suit the step that makes it.
  void keep_biases_row_major(const std::vector<Cluster>& clusters) {
    for (const Cluster& cluster : clusters) {
      for (const Expr& load : cluster.attention ? collect(cluster.attention->score, ExprKind::Load) : Exprs{})
        row_major_[load.id()] = true;
    }
  }

  /// The tensor whose memory `id` lies in.
  ValueId owner_of(int64_t id) const {
    const auto found = placements_.find(static_cast<ValueId>(id));
    return found == placements_.end() ? static_cast<ValueId>(id) : owner_of(found->second.whole);
  }

  Expr address_of(int64_t id, std::span<const Expr> position) const {
    if (const auto found = placements_.find(static_cast<ValueId>(id)); found != placements_.end()) {
      const auto& [whole, dimension, start] = found->second;
      Exprs moved(position.begin(), position.end());
      moved[dimension] = moved[dimension] + start;
      return address_of(whole, moved);
    }
    const tensor::Shape& shape = function_.values[id].shape;
    if (function_.values[id].room) return linearize(position, function_.values[id].storage_shape());
    if (orders_[id].empty()) return linearize(position, shape);
    Expr address = 0;
    for (const int d : orders_[id]) address = address * shape[d] + position[d];
    return address;
  }

  int buffer_of(int64_t id, Step& step) const {
    const auto place = std::ranges::find(step.buffers, id) - step.buffers.begin();
    if (place == std::ssize(step.buffers)) {
      const tensor::Value& value = function_.values[owner_of(id)];
      step.buffers.push_back(static_cast<ValueId>(id));
      buffers_of(*step.group).push_back({value.type, product(value.storage_shape()), value.constant != nullptr});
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

  Store store_to(ValueId id, const Exprs& position, const Expr& value, const Expr& condition, Step& step) const {
    return {buffer_of(id, step), address_of(id, position), value, condition};
  }

  /// Gives a Sort the Variables for its results, and stores each at its place.
  void store_results(Cluster& cluster, Exprs& results, Stores& stores, Step& step) const {
    const Node& node = *cluster.anchor;
    Exprs position = axes_of(node);
    position.push_back(inner_axes_of(node)[0]);
    for (const ValueId id : node.results) {
      results.push_back(cluster.names.variable(function_.values[id].type));
      stores.push_back(store_to(id, position, results.back(), boolean(true), step));
    }
  }

  /// Forms the group of a node that nothing joins.
  void form_alone(Cluster& cluster, Step& step) const {
    const Node& node = *cluster.anchor;
    const auto start = [&]<typename Kind>(Kind kind) -> Kind& {
      return std::get<Kind>(step.group.emplace(std::move(kind)));
    };
    const auto store = [&](const Write& write) {
      return store_to(node.results[write.result], write.position, write.value, write.condition, step);
    };
    if (const auto* op = node.as<Sort>()) {
      auto& sort =
          start(group::Sort{.axes = cluster.axes, .along = op->along, .values = op->values, .before = op->before});
      store_results(cluster, sort.results, sort.stores, step);
      int64_t reach = 1;
      for (const ValueId id : node.results) reach = std::max(reach, escapes_[id] ? kMaxExtent : reach_[id]);
      sort.kept = min(function_.values[node.results[0]].shape.back(), reach);
    } else if (const auto* op = node.as<Grow>()) {
      // The copy that is made where the base has no room. It clears the spare elements too.
      const tensor::Value& grown = function_.values[node.results[0]];
      const Exprs all = make_axes(grown.storage_shape());
      const Expr element =
          predicated(substitute(op->element, op->axes, all), lt(all[op->dimension], grown.shape[op->dimension]));
      auto& copy = start(group::Rows{});
      std::ranges::copy_if(all, std::back_inserter(copy.axes), [](const Expr& axis) { return !axis.is_constant(); });
      copy.stages.push_back({.stores = {store_to(node.results[0], all, element, boolean(true), step)}});
    } else if (const auto* op = node.as<Scatter>()) {
      auto& scatter = start(group::Scatter{.axes = cluster.axes, .inner = cluster.inner, .combine = op->combine});
      scatter.update = store(op->update);
    } else {
      auto& serial = start(group::Serial{.axes = cluster.axes, .inner = cluster.inner});
      for (const Write& write : node.as<Serial>()->writes) serial.stores.push_back(store(write));
    }
    change_exprs(*step.group, [&](const Expr& e) { return flatten(e, step); });
  }

  bool has_layout(const Member& member) const {
    return row_major_[owner_of(member.value)] || has_memory_[owner_of(member.value)];
  }

  /// Lays a tensor out so that it is written in order when the axes run in `order`.
  void choose_layout(const Member& member, const Exprs& order) {
    if (has_layout(member)) return;
    std::vector<int>& dimensions = orders_[owner_of(member.value)];
    dimensions.resize(member.position.size());
    std::iota(dimensions.begin(), dimensions.end(), 0);
    sort_by<int>(dimensions, [&](const int& d) {
      return std::find_if(order.rbegin(), order.rend(),
                          [&](const Expr& axis) { return depends_on(member.position[d], axis); })
                 .base() -
             order.begin();
    });
  }

  /// Forms the group of a cluster. Its loads become flat, its axes get their order in memory, and each member that
  /// others read is laid out to be written in that order.
  void form_fused(Cluster& cluster, Step& step) {
    Group& group =
        step.group.emplace(cluster.attention     ? Group(*cluster.attention)
                           : cluster.contraction ? Group(*cluster.contraction)
                                                 : Group(group::Rows{.axes = cluster.axes, .stages = cluster.stages}));
    std::erase_if(cluster.members, [](const Member& member) { return member.readers == 0; });
    change_exprs(group, [&](const Expr& e) { return flatten(e, step); });
    Exprs exprs = exprs_of(group);
    for (Member& member : cluster.members) exprs.push_back(member.element = flatten(member.element, step));
    const auto fixed = std::ranges::find_if(cluster.members, [&](const Member& member) { return has_layout(member); });
    const bool has_free_layout = fixed == cluster.members.end();

    if (auto* attention = std::get_if<group::Attention>(&group)) {
      order_attention(*attention);
      attention->epilogue = store_members(cluster, attention->axes, step).per_point;
      return;
    }
    const auto is_sensitive = [](const Stage& stage) { return is_order_sensitive(stage.combine); };
    const bool keeps_inner =
        options_.keeps_order && (cluster.contraction ? is_float(cluster.contraction->accumulator.type())
                                                     : std::ranges::any_of(cluster.stages, is_sensitive));
    // A contraction that is laid out as Rows are, and stays a contraction.
    std::optional<group::Contraction> kept;
    if (auto* contraction = std::get_if<group::Contraction>(&group)) {
      const bool has_filters = options_.writes_for_readers && has_given_filters(*cluster.anchor, function_);
      const bool has_columns =
          (!is_plain_ || keeps_inner) && order_contraction(*contraction, has_free_layout, has_filters);
      if (keeps_inner) contraction->inner = cluster.inner;
      if (has_columns) {
        contraction->epilogue = store_members(cluster, contraction->axes, step).per_point;
        return;
      }
      if (keeps_inner) kept = *contraction;
      group = as_rows(*contraction);
    }

    auto& rows = std::get<group::Rows>(group);
    if (!keeps_inner && !is_plain_ && cluster.anchor->is<Reduce>()) split_rows_as_stored(cluster, rows, exprs);
    Exprs order = rows.axes;
    order.insert(order.end(), cluster.inner.begin(), cluster.inner.end());
    // Gathering is cheaper than scattering, so a plain map follows a result whose layout is fixed.
    const Expr leader = !has_free_layout && cluster.inner.empty() ? address_of(fixed->value, fixed->position)
                                                                  : leading_address(rows.buffers, exprs, order);
    if (leader.defined()) {
      for (Exprs* axes : {&order, &rows.axes}) sort_by_stride(*axes, leader);
      if (!keeps_inner) sort_by_stride(cluster.inner, leader);
    }
    if (has_free_layout && cluster.inner.empty()) {
      put_channels_last(cluster, rows.axes);
      order = rows.axes;
    }
    auto [per_point, per_step] = store_members(cluster, order, step);
    if (kept) {
      group =
          group::Contraction{rows.buffers, rows.axes, kept->inner, kept->lhs, kept->rhs, kept->accumulator, per_point};
      return;
    }
    if (cluster.anchor->is<Scan>()) {
      // A Map is only per point here if the rows have one place.
      rows.stages[0].stores = std::move(per_step);
      std::ranges::move(per_point, std::back_inserter(rows.stages[0].stores));
      group = group::Scan{rows.buffers, rows.axes, rows.stages[0]};
      return;
    }
    for (Stage& stage : rows.stages) stage.inner = cluster.inner;
    if (!per_point.empty()) rows.stages.push_back({.stores = std::move(per_point)});
    if (!per_step.empty()) rows.stages.push_back({.inner = cluster.inner, .stores = std::move(per_step)});
  }

  /// Where a row is several dimensions of its input made into one, and they lie in another order, takes it apart again.
  static void split_rows_as_stored(Cluster& cluster, group::Rows& rows, Exprs& exprs) {
    while (true) {
      const Expr leader = leading_address(rows.buffers, exprs, cluster.inner);
      if (!leader.defined()) return;
      const ExprMap split =
          split_divided_axis({leader}, cluster.inner, cluster.names, [](const Expr&, const Expr&) { return true; });
      if (split.empty()) return;
      const auto replace = [&](Expr& e) { e = substitute(e, split); };
      for_each_expr(rows, replace);
      std::ranges::for_each(exprs, replace);
      for (Member& member : cluster.members) {
        replace(member.element);
        std::ranges::for_each(member.position, replace);
      }
    }
  }

  /// A map that a convolution reads transposes as it goes, which saves the convolution a copy.
  void put_channels_last(const Cluster& cluster, Exprs& axes) const {
    for (const Member& member : cluster.members) {
      const auto found = channels_.find(member.value);
      if (found == channels_.end()) continue;
      const Expr& channel = member.position[found->second];
      std::ranges::stable_partition(axes, [&](const Expr& axis) { return !depends_on(channel, axis); });
    }
  }

  struct MemberStores {
    Stores per_point;
    Stores per_step;
  };

  MemberStores store_members(const Cluster& cluster, const Exprs& order, Step& step) {
    MemberStores stores;
    for (const Member& member : cluster.members) {
      choose_layout(member, order);
      if (!has_memory_[owner_of(member.value)]) step.defines.push_back(owner_of(member.value));
      has_memory_[owner_of(member.value)] = true;
      // A flag is only ever raised, so that it outlasts the later trips of a loop.
      const Expr is_stored = flags_.contains(member.value) ? ne(member.element, kNoFault) : boolean(true);
      (member.per_step ? stores.per_step : stores.per_point)
          .push_back(store_to(member.value, member.position, member.element, is_stored, step));
    }
    return stores;
  }

  const Function& function_;
  Options options_;
  bool is_plain_;
  std::vector<bool> escapes_;
  std::vector<bool> row_major_;
  /// Each tensor's dimensions from the outermost in memory; empty for row-major.
  std::vector<std::vector<int>> orders_;
  /// Whether an earlier step defines it.
  std::vector<bool> has_memory_;
  Placements placements_;
  std::unordered_map<ValueId, size_t> channels_;
  std::vector<int64_t> reach_;
  std::unordered_map<ValueId, const CheckFlag*> flags_ = find_flag_checks(function_);
};

}  // namespace

std::vector<Step> form_steps(const Function& function, const Options& options) {
  return StepFormer(function, options, false).form(function.body);
}

std::vector<Step> form_plain_steps(const Function& function, bool keeps_order) {
  return StepFormer(function, {.keeps_order = keeps_order}, true).form(function.body);
}

}  // namespace isorun::compiler::fusion
