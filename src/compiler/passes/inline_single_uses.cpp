#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

/// Bounds a fused body, and with it register pressure and the cost of this pass.
constexpr int kMostOperations = 256;
/// A load, its position and an operation or two.
constexpr int kTrivialOperations = 6;
/// Within what every device can bind to one kernel.
constexpr size_t kMostInputs = 16;

/// How many points a node computes, with sizes at their hints.
double points_of(const Node& user) {
  double count = 1;
  for (const Exprs& axes : {axes_of(user), inner_axes_of(user)}) {
    for (const Expr& extent : extents_of(axes)) count *= static_cast<double>(estimate(extent));
  }
  return count;
}

/// Whether two nodes have the same open sizes, so that the hints do not decide which has more points.
bool has_fixed_ratio(const Node& first, const Node& second) {
  const auto open_sizes = [](const Node& node) {
    Exprs sizes = extents_of(joined(axes_of(node), inner_axes_of(node)));
    std::erase_if(sizes, [](const Expr& size) { return size.is_constant(); });
    return product(sizes);
  };
  return open_sizes(first) == open_sizes(second);
}

bool quantizes(const Map& map) {
  bool rounds = false;
  visit(map.element, [&](const Expr& e) {
    rounds = rounds || e.is(ScalarOp::RoundEven);
    return !rounds;
  });
  return rounds && is_integer(map.element.type()) && byte_size(map.element.type()) == 1;
}

/// How a Map stands to the sums that it reads.
enum class Epilogue : uint8_t {
  None,
  /// It reads as many elements of a contraction or reduction as it has, or of another such Map, and so can join it.
  Joins,
  /// Moreover it reads the sums themselves, and makes them narrower.
  Narrows,
};

std::vector<Epilogue> find_epilogues(const Function& function, const Block& block) {
  std::vector<Epilogue> found(block.nodes.size());
  std::unordered_map<int64_t, size_t> sources;
  for (size_t i = 0; i < block.nodes.size(); ++i) {
    const Node& node = block.nodes[i];
    for (const Expr& load : node.is<Map>() ? collect(node.as<Map>()->element, ExprKind::Load) : Exprs()) {
      const Value& result = function.values[node.results[0]];
      if (!sources.contains(load.id()) || !load.predicate().is_true() ||
          product(function.values[load.id()].shape) != product(result.shape))
        continue;
      const bool narrows =
          !block.nodes[sources[load.id()]].is<Map>() && byte_size(result.type) < byte_size(load.type());
      found[i] = std::max(found[i], narrows ? Epilogue::Narrows : Epilogue::Joins);
    }
    if (node.is<Contract, Reduce>() || found[i] != Epilogue::None) sources[node.results[0]] = i;
  }
  return found;
}

/// Whether `user` cannot join the producer's kernel, so that an epilogue is better left there. Otherwise wide sums
/// would be stored, or the part of a concatenation could not be written in place.
bool strands(Epilogue epilogue, const Node& user, const Expr& load) {
  if (epilogue != Epilogue::None && user.is<Map>() && !load.predicate().is_true()) return true;
  return epilogue == Epilogue::Narrows &&
         (!user.is<Map>() || std::ranges::any_of(load.position(), [](const Expr& place) {
           return place.contains(ExprKind::FloorDiv) || place.contains(ExprKind::FloorMod);
         }));
}

bool try_inline(const Node& map, Epilogue epilogue, Node& user) {
  // A contraction reads each operand many times.
  const bool takes_one_step = user.is<Serial>() && user.as<Serial>()->inner.empty();
  if (!user.is<Map, Reduce, Scan, Sort, Scatter>() && !takes_one_step) return false;
  // It can still join either neighbour's kernel. Where one must store, bytes are the least to store.
  if (quantizes(*map.as<Map>())) return false;
  Exprs exprs = element_exprs(user);
  const Exprs loads = collect(exprs, ExprKind::Load);
  const auto is_of_map = [&](const Expr& load) { return load.id() == map.results[0]; };
  Exprs reads;
  std::ranges::copy_if(loads, std::back_inserter(reads), is_of_map);
  // Several taps, as in shrinking an image, may still read fewer elements than there are.
  const auto is_tap = [&](const Expr& read) {
    return epilogue == Epilogue::None && read.predicate().is_true() &&
           std::ranges::any_of(read.position(), [](const Expr& place) { return place.contains(ExprKind::Load); });
  };
  if (reads.empty() || (reads.size() > 1 && !(std::ranges::all_of(reads, is_tap) && has_fixed_ratio(map, user))))
    return false;
  const Expr& load = reads[0];
  const auto copies = static_cast<int>(reads.size());
  if (strands(epilogue, user, load)) return false;

  // Sizes are only typical, so a load that ignores an axis is taken to repeat whatever its extent.
  const auto repeats = [&](const Expr& axis) { return !axis.is_constant() && !depends_on(load, axis); };
  // One half of a concatenation, as in a rotary embedding, is computed at the other half's points too.
  // A Map that makes bytes is better done where its wider input is made.
  const bool is_trivial = operation_count(element_exprs(map)) <= kTrivialOperations && byte_size(load.type()) > 1;
  const double most_points = points_of(map) * (!load.predicate().is_true() && is_trivial ? 2 : 1);
  if (copies * points_of(user) > most_points || std::ranges::any_of(axes_of(user), repeats) ||
      std::ranges::any_of(inner_axes_of(user), repeats)) {
    return false;
  }
  if (operation_count(exprs) + copies * operation_count(element_exprs(map)) > kMostOperations ||
      loads.size() + uses_of(map).size() > kMostInputs)
    return false;

  ExprMap replacement;
  for (const Expr& read : reads) replacement[read] = element_of(*map.as<Map>(), read);
  change_element_exprs(user, [&](const Expr& e) { return substitute(e, replacement); });
  merge_origins(user.origins, map.origins);
  return true;
}

void inline_in(const Function& function, Block& block, const std::vector<bool>& escapes) {
  const std::vector<Epilogue> epilogues = find_epilogues(function, block);
  // Going backwards, a Map is reached when all its readers have found their final place.
  constexpr size_t kSeveral = SIZE_MAX;
  std::unordered_map<ValueId, size_t> reader;
  std::vector<bool> inlined(block.nodes.size());
  for (size_t i = block.nodes.size(); i-- > 0;) {
    const Node& node = block.nodes[i];
    size_t home = i;
    if (node.is<Map>() && !escapes[node.results[0]]) {
      const auto found = reader.find(node.results[0]);
      inlined[i] = found != reader.end() && found->second != kSeveral &&
                   try_inline(node, epilogues[i], block.nodes[found->second]);
      if (inlined[i]) home = found->second;
    }
    for (const ValueId id : uses_of(node)) {
      const auto [place, is_new] = reader.emplace(id, home);
      if (place->second != home) place->second = kSeveral;
    }
  }
  size_t place = 0;
  expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
    if (!inlined[place++]) nodes.push_back(std::move(node));
  });
}

}  // namespace

void inline_single_uses(Function& function) {
  const std::vector<bool> escapes = find_escaping_uses(function);
  for_each_block(function.body, [&](Block& block) { inline_in(function, block, escapes); });
}

}  // namespace isorun::compiler::passes
