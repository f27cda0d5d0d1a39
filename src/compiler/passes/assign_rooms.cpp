#include <algorithm>
#include <ranges>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

Expr number_of(Growth growth) { return static_cast<int>(growth); }

/// Growing by a share makes appending take amortised constant time. State gets little more than it needs, since it may
/// be most of a device's memory.
Expr capacity_for(const Expr& length, const Room& old) {
  constexpr int64_t kStateShare = 8;
  constexpr int64_t kStateStep = 64;
  const Expr as_state = round_up(length + floor_div(length, kStateShare) + 1, kStateStep);
  const Expr grown = select(eq(old.growth, number_of(Growth::State)), as_state,
                            select(eq(old.growth, number_of(Growth::Loop)), length * 2, length));
  return select(le(length, old.capacity), old.capacity, grown);
}

class RoomAssigner {
 public:
  explicit RoomAssigner(Function& function) : function_(function), wanted_(function.values.size(), -1) {}

  void run() {
    Block& body = function_.body;
    find_wanted(body);
    if (!has_grow_) return;
    for (size_t i = 0; i < body.parameters.size(); ++i) {
      const ValueId id = body.parameters[i];
      const Port& port = function_.inputs[i];
      if (!wants_room(id) || port.is_text || port.default_value) continue;
      function_.values[id].room = new_room(id, wanted_[id]);
      is_state_.insert(id);
    }
    assign(body);
    for (size_t i = 0; i < body.results.size(); ++i) {
      ValueId& id = body.results[i];
      if (!function_.values[id].room) continue;
      if (function_.outputs[i].is_text) {
        id = copy(id, body.nodes);
      } else if (!is_state_.contains(id)) {
        id = dense(id, body.nodes);
      }
    }
  }

 private:
  void want(ValueId id, int dimension) {
    if (dimension >= 0) wanted_[id] = dimension;
  }

  void find_wanted(const Block& block) {
    for (const Node& node : std::views::reverse(block.nodes)) {
      for (const Block& inner : blocks_of(node)) {
        for (size_t i = 0; i < node.results.size(); ++i) want(inner.results[i], wanted_[node.results[i]]);
        find_wanted(inner);
      }
      for (size_t i = 0; node.is<Scatter, Serial, While>() && i < node.results.size(); ++i) {
        if (const While* loop = node.as<While>()) want(node.results[i], wanted_[loop->body.parameters[i]]);
        want(operands_of(node)[i], wanted_[node.results[i]]);
      }
      if (const Grow* grow = node.as<Grow>()) {
        want(grow->base, grow->dimension);
        has_grow_ = true;
      }
    }
  }

  bool wants_room(ValueId id) const {
    return wanted_[id] >= 0 && !function_.values[id].shape[wanted_[id]].is_constant();
  }

  Room new_room(ValueId id, int dimension) {
    const int64_t typical = std::max<int64_t>(estimate(function_.values[id].shape[dimension]), 1);
    const Expr capacity = symbol(function_.symbol_count++, {0, kMaxExtent}, typical);
    return {dimension, capacity, symbol(function_.symbol_count++, {0, static_cast<int>(Growth::Loop)}, 0)};
  }

  ValueId copy(ValueId id, std::vector<Node>& nodes) {
    const ValueId result = add_value(function_, function_.values[id].type, function_.values[id].shape);
    nodes.push_back(make_map(function_, result, {}, [&](const Exprs& at) { return load_of(function_, id, at); }));
    return result;
  }

  /// A tensor with the same elements and no gaps between them.
  ValueId dense(ValueId id, std::vector<Node>& nodes) {
    const Value& value = function_.values[id];
    const bool has_gaps = value.room && product(std::span(value.shape).first(value.room->dimension)).as_int() != 1;
    return has_gaps ? copy(id, nodes) : id;
  }

  /// Makes `id` fit to pass on to a tensor with room along `dimension`, or with none for -1, and gives its own room
  /// there.
  Room fit(ValueId& id, int dimension, std::vector<Node>& nodes) {
    if (const auto& room = function_.values[id].room; room && room->dimension == dimension) return *room;
    id = dense(id, nodes);
    return {dimension, dimension < 0 ? Expr() : function_.values[id].shape[dimension], number_of(Growth::Exact)};
  }

  void take_over(ValueId result, ValueId source, const std::optional<Room>& room) {
    function_.values[result].room = room;
    if (room && is_state_.contains(source)) is_state_.insert(result);
  }

  void assign(Block& block) {
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      if (const Grow* grow = node.as<Grow>()) {
        std::optional<Room> room = function_.values[grow->base].room;
        if (room && room->dimension != grow->dimension) room.reset();
        if (room) room->capacity = capacity_for(function_.values[node.results[0]].shape[grow->dimension], *room);
        take_over(node.results[0], grow->base, room);
      } else if (node.is<Scatter, Serial>()) {
        for (size_t i = 0; i < node.results.size(); ++i) {
          const ValueId base = operands_of(node)[i];
          take_over(node.results[i], base, function_.values[base].room);
        }
      } else if (If* branch = node.as<If>()) {
        assign_branch(*branch, node.results);
      } else if (While* loop = node.as<While>()) {
        assign_loop(*loop, node.results, nodes);
      } else {
        for (ValueId& id : operands_of(node)) id = dense(id, nodes);
      }
      nodes.push_back(std::move(node));
    });
  }

  void assign_branch(If& branch, const std::vector<ValueId>& results) {
    for (Block& side : branch.sides) assign(side);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto giver = std::ranges::find_if(
          branch.sides, [&](const Block& side) { return function_.values[side.results[i]].room.has_value(); });
      if (giver == branch.sides.end()) continue;
      const Room room = new_room(results[i], function_.values[giver->results[i]].room->dimension);
      take_over(results[i], giver->results[i], room);
      branch.symbols.insert(branch.symbols.end(), {room.capacity, room.growth});
      for (Block& side : branch.sides) {
        const Room own = fit(side.results[i], room.dimension, side.nodes);
        side.sizes.insert(side.sizes.end(), {own.capacity, own.growth});
      }
    }
  }

  void assign_loop(While& loop, const std::vector<ValueId>& results, std::vector<Node>& before) {
    Block& body = loop.body;
    std::vector<int> dimensions;
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId parameter = body.parameters[i];
      const int dimension = dimensions.emplace_back(wants_room(parameter) ? wanted_[parameter] : -1);
      const Room first = fit(loop.initial[i], dimension, before);
      if (dimension < 0) continue;
      Room room = new_room(parameter, dimension);
      const Expr is_state = eq(first.growth, number_of(Growth::State));
      room.growth = select(is_state, number_of(Growth::State), number_of(Growth::Loop));
      loop.symbols.push_back(room.capacity);
      loop.initial_sizes.push_back(first.capacity);
      take_over(parameter, loop.initial[i], room);
      take_over(results[i], loop.initial[i], room);
    }
    assign(body);
    for (size_t i = 0; i < results.size(); ++i) {
      const Room next = fit(body.results[i], dimensions[i], body.nodes);
      if (dimensions[i] >= 0) body.sizes.push_back(next.capacity);
    }
  }

  Function& function_;
  /// For each value, the dimension along which a Grow may lengthen its memory; else -1.
  std::vector<int> wanted_;
  bool has_grow_ = false;
  /// The values whose room comes from an input. As outputs they keep it, to be that input of the next run.
  std::unordered_set<ValueId> is_state_;
};

}  // namespace

void assign_rooms(Function& function) { RoomAssigner(function).run(); }

}  // namespace isorun::compiler::passes
