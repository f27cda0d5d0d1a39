#include "compiler/fusion/placement.h"

#include <algorithm>
#include <set>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::fusion {
namespace {

/// A range of a concatenation. Unless `part` is -1, it is that tensor from its place `offset` on.
struct Piece {
  int64_t start = 0;
  int64_t end = 0;
  ValueId part = -1;
  int64_t offset = 0;
};

bool is_bound_on_axis(const Expr& e) {
  return e.is(ScalarOp::Le) && e.operand(0).kind() == ExprKind::Axis && e.operand(1).is_constant();
}

class Placer {
 public:
  Placer(const Function& function, const std::vector<bool>& needs_own_memory, Placements& placements)
      : function_(function), needs_own_memory_(needs_own_memory), placements_(placements) {}

  void run(std::vector<Cluster>& clusters) {
    for (const Cluster& cluster : clusters) {
      for (const Block& inner : blocks_of(*cluster.anchor)) {
        for (const ValueId id : uses_of(inner)) captured_.insert(id);
      }
    }
    for (Cluster& cluster : clusters) {
      if (!cluster.anchor->is<Map, Reduce, Contract>()) continue;
      Cluster* writer = cluster.anchor->is<Map>() && cluster.members.size() == 1 ? try_to_place(cluster) : &cluster;
      for (const Member& member : cluster.members) {
        if (can_share(member.value) && !captured_.contains(member.value)) writers_[member.value] = writer;
      }
    }
    std::erase_if(clusters, [](const Cluster& cluster) { return cluster.anchor == nullptr; });
  }

 private:
  bool can_share(ValueId id) const { return !needs_own_memory_[id] && !function_.values[id].room; }

  /// Gives a cluster that still writes some of the member.
  Cluster* try_to_place(Cluster& cluster) {
    Member& whole = cluster.members[0];
    if (function_.values[whole.value].room || !whole.element.is(ScalarOp::Select) ||
        !is_bound_on_axis(whole.element.operand(0)))
      return &cluster;
    const Expr along = whole.element.operand(0).operand(0);
    const auto dimension = static_cast<int>(std::ranges::find(whole.position, along) - whole.position.begin());
    // Vectors and tensor copies need each slice, and the distance between its lines, to be aligned.
    const int64_t aligned = std::max(16 / byte_size(whole.element.type()), 1);
    if (!along.extent().is_constant() || *along.extent().as_int() % aligned != 0) return &cluster;

    std::vector<Piece> parts;
    std::vector<Piece> rest;
    for (const Piece& piece : cut(cluster, dimension)) {
      const bool is_whole = piece.part >= 0 && piece.offset == 0 &&
                            function_.values[piece.part].shape[dimension] == piece.end - piece.start;
      // Where the whole has a given layout, a copy is the better place to change the order than a sum's epilogue.
      if (is_whole && (can_share(whole.value) || writers_.at(piece.part)->anchor->is<Map>()) &&
          piece.start % aligned == 0 && std::ranges::count(parts, piece.part, &Piece::part) == 0) {
        parts.push_back(piece);
      } else if (!rest.empty() && rest.back().end == piece.start) {
        rest.back().end = piece.end;
      } else {
        rest.push_back(piece);
      }
    }
    if (parts.empty() || rest.size() > 1) return &cluster;

    Cluster* writer = writers_[parts.back().part];
    for (const Piece& piece : parts) {
      placements_[piece.part] = {whole.value, dimension, piece.start};
      writers_.erase(piece.part);
    }
    if (rest.empty()) {
      merge_origins(writer->origins, cluster.origins);
      cluster.anchor = nullptr;
      return writer;
    }
    const Expr axis = cluster.names.axis(rest[0].end - rest[0].start);
    whole.position[dimension] = axis + rest[0].start;
    whole.element = substitute(whole.element, {{along, whole.position[dimension]}});
    std::ranges::replace(cluster.axes, along, axis);
    std::erase_if(cluster.axes, [](const Expr& each) { return each.is_constant(); });
    return &cluster;
  }

  /// The ranges between the bounds that the member tests. Neighbouring slices of one tensor make one piece.
  std::vector<Piece> cut(Cluster& cluster, int dimension) const {
    const Member& whole = cluster.members[0];
    const Expr& along = whole.position[dimension];
    std::set<int64_t> ends = {*along.extent().as_int()};
    for (Expr e = whole.element; e.is(ScalarOp::Select); e = Expr(e.operand(2))) {
      if (is_bound_on_axis(e.operand(0)) && e.operand(0).operand(0) == along)
        ends.insert(std::clamp<int64_t>(*e.operand(0).operand(1).as_int() + 1, 1, *ends.rbegin()));
    }
    std::vector<Piece> pieces;
    for (const int64_t end : ends) {
      Piece piece = {.start = pieces.empty() ? 0 : pieces.back().end, .end = end};
      Exprs position = whole.position;
      position[dimension] = cluster.names.axis(end - piece.start);
      find_part(substitute(whole.element, {{along, position[dimension] + piece.start}}), position, dimension, piece);
      const Piece last = pieces.empty() ? Piece() : pieces.back();
      if (piece.part >= 0 && piece.part == last.part && piece.offset == last.offset + last.end - last.start) {
        pieces.back().end = end;
      } else {
        pieces.push_back(piece);
      }
    }
    return pieces;
  }

  void find_part(const Expr& element, const Exprs& position, int dimension, Piece& piece) const {
    if (element.kind() != ExprKind::Load || !element.predicate().is_true() ||
        !writers_.contains(static_cast<ValueId>(element.id())) || element.position().size() != position.size())
      return;
    const Exprs extents = extents_of(position);
    for (size_t d = 0; d < position.size(); ++d) {
      const bool agrees = element.position()[d] == position[d] && function_.values[element.id()].shape[d] == extents[d];
      if (!agrees && d != static_cast<size_t>(dimension)) return;
    }
    if (const auto offset = (element.position()[dimension] - position[dimension]).as_int()) {
      piece.part = static_cast<ValueId>(element.id());
      piece.offset = *offset;
    }
  }

  const Function& function_;
  const std::vector<bool>& needs_own_memory_;
  Placements& placements_;
  /// What nested blocks read. The host keeps those alive by their own names.
  std::set<ValueId> captured_;
  /// The tensors that could still become parts.
  std::unordered_map<ValueId, Cluster*> writers_;
};

}  // namespace

void place_parts(const Function& function, const std::vector<bool>& needs_own_memory, std::vector<Cluster>& clusters,
                 Placements& placements) {
  Placer(function, needs_own_memory, placements).run(clusters);
}

}  // namespace isorun::compiler::fusion
