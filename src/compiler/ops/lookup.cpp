#include "compiler/ops/lookup.h"

#include <algorithm>
#include <bit>
#include <map>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"

namespace isorun::compiler::ops {
namespace {

Expr nowhere() { return int_constant(DType::I32, -1); }

/// An I64 that is equal for equal elements.
Expr ordinal(const Expr& element) {
  if (!is_float(element.type())) return cast(DType::I64, element);
  const Expr x = widen(element);
  const Expr bits = cast(DType::I64, bitcast(x.type() == DType::F64 ? DType::I64 : DType::I32, x));
  return select(ne(x, x), int_constant(DType::I64, -1), select(eq(x, 0), int_constant(DType::I64, 0), bits));
}

/// The n-grams as a tree whose nodes are their prefixes. The root is node -1.
class PrefixTree {
 public:
  explicit PrefixTree(const std::vector<NGram>& grams) {
    std::map<Bits, int64_t> nodes;
    for (const NGram& gram : grams) {
      int64_t node = -1;
      for (const int32_t token : gram.tokens) {
        const auto edge = static_cast<Bits>((node + 1) * kFanOut + token);
        const auto [entry, is_new] = nodes.try_emplace(edge, std::ssize(edges));
        if (is_new) edges.push_back(edge);
        node = entry->second;
      }
      columns.resize(edges.size(), -1);
      columns.at(node) = gram.column;
      depth = std::max<int64_t>(depth, std::ssize(gram.tokens));
    }
  }

  /// Negative if `token` is.
  static Expr edge(const Expr& node, const Expr& token) {
    const Expr wide = cast(DType::I64, token);
    return select(lt(token, 0), wide, cast(DType::I64, node + 1) * kFanOut + wide);
  }

  /// For each node, the edge that leads to it, and the column of the n-gram that ends there, or -1.
  std::vector<Bits> edges;
  std::vector<int32_t> columns;
  int64_t depth = 0;

 private:
  static constexpr int64_t kFanOut = int64_t{1} << 31;
};

}  // namespace

Tensor find_keys(Builder& b, const Tensor& x, std::span<const Bits> keys) {
  if (keys.empty()) return fill(b, x.shape, nowhere());
  std::map<int64_t, int32_t> places;
  for (int32_t i = 0; i < std::ssize(keys); ++i) places[ordinal(constant_bits(x.type, keys[i])).as_int().value()] = i;
  std::vector<int64_t> sorted_keys;
  std::vector<int32_t> sorted_places;
  for (const auto& [key, place] : places) {
    sorted_keys.push_back(key);
    sorted_places.push_back(place);
  }
  // With the last entry repeated up to a power of two, a binary search takes the same steps for every element.
  sorted_keys.resize(std::bit_ceil(places.size()), sorted_keys.back());
  sorted_places.resize(sorted_keys.size(), sorted_places.back());
  const Tensor key_table = table_of(b, DType::I64, sorted_keys);
  const Tensor place_table = table_of(b, DType::I32, sorted_places);

  return unary(b, x, [&](const Expr& element) {
    const Expr key = ordinal(element);
    Expr low = int_constant(DType::I32, 0);
    for (int64_t step = std::ssize(sorted_keys) / 2; step > 0; step /= 2) {
      low = select(le(key_table.at({cast(DType::Index, low + step)}), key), low + step, low);
    }
    const Position found{cast(DType::Index, low)};
    return select(eq(key_table.at(found), key), place_table.at(found), nowhere());
  });
}

Tensor count_ngrams(Builder& b, const Tensor& tokens, const std::vector<NGram>& grams, int64_t most_skipped,
                    int64_t columns) {
  const PrefixTree tree(grams);
  const Tensor column_table = table_of(b, DType::I32, tree.columns);
  const Expr& rows = tokens.shape[0];
  const Expr& length = tokens.shape[1];
  Tensor counts = zeros(b, DType::I32, {rows, columns});

  // nodes[row, skipped, start] is the node that the tokens so far lead to, or -1 if they leave the tree.
  Tensor nodes;
  for (int64_t depth = 0; depth < tree.depth; ++depth) {
    const Expr spacings = depth == 0 ? Expr(1) : min(length, std::min(most_skipped, kMaxExtent) + 1);
    const Tensor edges = b.map({rows, spacings, length}, [&](const Position& p) {
      if (depth == 0) return PrefixTree::edge(nowhere(), tokens.at({p[0], p[2]}));
      const Expr place = p[2] + depth * (p[1] + 1);
      const Expr node = nodes.at({p[0], depth == 1 ? Expr(0) : p[1], p[2]});
      const Expr is_inside = lt(place, length);
      return PrefixTree::edge(node, select(is_inside & ge(node, 0), tokens.at({p[0], place}, is_inside), nowhere()));
    });
    nodes = find_keys(b, edges, tree.edges);
    const auto add = [](const Expr& count, const Expr& more) { return count + more; };
    counts = b.scatter(counts, {rows}, {spacings, length}, add, [&](const Position& row, const Position& p) {
      const Expr node = nodes.at({row[0], p[0], p[1]});
      const Expr column = column_table.at({safe_index(node, column_table.shape[0])});
      return tensor::Write{.position = {row[0], safe_index(column, columns)},
                           .value = int_constant(DType::I32, 1),
                           .condition = ge(node, 0) & ge(column, 0)};
    });
  }
  return counts;
}

}  // namespace isorun::compiler::ops
