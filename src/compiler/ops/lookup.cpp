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

/// A key as `ordinal` gives it, and its place.
using KeyEntry = std::pair<int64_t, int32_t>;

/// Hash function number `seed`, to `bits` bits, of a key's halves. A Word is a uint32_t or a U32 expression.
template <typename Word>
Word hash_halves(const Word& low, const Word& high, uint32_t seed, int bits) {
  const Hash factors = hash_bytes(std::as_bytes(std::span(&seed, 1)));
  const Word mixed = low * static_cast<uint32_t>(factors.low | 1);
  return ((mixed ^ (mixed >> 15)) + high) * static_cast<uint32_t>(factors.high | 1) >> (32 - bits);
}

/// Cuckoo hashing: each key lies in one of two slots, so every search takes the same steps.
class CuckooTable {
 public:
  explicit CuckooTable(const std::map<int64_t, int32_t>& entries) : bits_(std::bit_width(entries.size() * 5 / 2)) {
    constexpr int kMostBits = 30;
    constexpr int kTriesAtOneSize = 8;
    for (; bits_ <= kMostBits; ++bits_) {
      for (int attempt = 0; attempt < kTriesAtOneSize; ++attempt, seed_ += 2) {
        slots_.assign(size_t{1} << bits_, std::nullopt);
        if (std::ranges::all_of(entries, [&](const KeyEntry& entry) { return insert(entry); })) return;
      }
    }
    user_error("{} keys are too many", entries.size());
  }

  Tensor find(Builder& b, const Tensor& x) const {
    // An empty slot repeats some entry, so it matches no other key.
    const KeyEntry filler = **std::ranges::find_if(slots_, [](const auto& slot) { return slot.has_value(); });
    std::vector<int64_t> keys;
    std::vector<int32_t> places;
    for (const std::optional<KeyEntry>& slot : slots_) {
      keys.push_back(slot.value_or(filler).first);
      places.push_back(slot.value_or(filler).second);
    }
    const Tensor key_table = table_of(b, DType::I64, keys);
    const Tensor place_table = table_of(b, DType::I32, places);
    return unary(b, x, [&](const Expr& element) {
      const Expr key = ordinal(element);
      const auto slot = [&](uint32_t which) {
        return cast(DType::I32, hash_halves(cast(DType::U32, key), cast(DType::U32, key >> 32), seed_ + which, bits_));
      };
      const auto holds = [&](uint32_t which) { return eq(key_table.at({cast(DType::Index, slot(which))}), key); };
      const Expr place = place_table.at({cast(DType::Index, select(holds(0), slot(0), slot(1)))});
      return select(holds(0) | holds(1), place, nowhere());
    });
  }

 private:
  uint32_t slot_of(int64_t key, uint32_t which) const {
    return hash_halves(static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32), seed_ + which, bits_);
  }

  bool insert(KeyEntry entry) {
    constexpr int kMostMoves = 200;
    uint32_t slot = slot_of(entry.first, 0);
    for (int move = 0; move < kMostMoves; ++move) {
      const std::optional<KeyEntry> evicted = std::exchange(slots_[slot], entry);
      if (!evicted) return true;
      entry = *evicted;
      slot = slot_of(entry.first, slot == slot_of(entry.first, 0) ? 1 : 0);
    }
    return false;
  }

  int bits_;
  uint32_t seed_ = 0;
  std::vector<std::optional<KeyEntry>> slots_;
};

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
  const auto least = static_cast<uint64_t>(places.begin()->first);
  const uint64_t span = static_cast<uint64_t>(places.rbegin()->first) - least;
  constexpr uint64_t kMostSlotsForEach = 8;
  if (span > kMostSlotsForEach * places.size()) return CuckooTable(places).find(b, x);

  // Keys that lie close together index a table, whose last slot stands for all the others.
  std::vector<int32_t> slots(span + 2, -1);
  for (const auto& [key, place] : places) slots[static_cast<uint64_t>(key) - least] = place;
  const Tensor table = table_of(b, DType::I32, slots);
  return unary(b, x, [&](const Expr& element) {
    const Expr slot = min(bitcast(DType::U64, ordinal(element)) - constant_bits(DType::U64, least), span + 1);
    return table.at({cast(DType::Index, slot)});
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
