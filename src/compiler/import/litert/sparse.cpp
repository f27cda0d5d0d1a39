// A sparse tensor is a tree with a level for each dimension, and one more for each dimension that is cut into blocks.
// A level lists all children of each parent, or only some as in the CSR format. The leaves are the stored elements.
#include "compiler/import/litert/sparse.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace isorun::compiler::import::litert {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 31;

struct Level {
  bool is_dense = true;
  int64_t extent = 0;
  /// How far a step along it moves in the dense tensor.
  int64_t stride = 0;
  /// The children of parent p are at places[starts[p]] up to places[starts[p + 1]].
  Ints starts;
  Ints places;
};

void require(bool condition) {
  if (!condition) user_error("its sparse indices do not fit its shape and its buffer");
}

/// A member of the union SparseIndexVector, whose type is in `field`.
Ints read_indices(const FlatTable& level, int field) {
  enum Type : uint8_t { kInt32 = 1, kUint16 };
  const FlatTable holder = level.table(field + 1);
  switch (level.scalar<uint8_t>(field)) {
    case kInt32: return holder.list<int32_t, int64_t>(0);
    case kUint16: return holder.list<uint16_t, int64_t>(0);
    default: return holder.list<uint8_t, int64_t>(0);
  }
}

/// From the root to the leaves.
std::vector<Level> read_levels(const FlatTable& sparsity, const Ints& shape) {
  enum Field : uint8_t { kOrder, kBlocked, kLevels };
  enum LevelField : uint8_t { kFormat, kExtent, kStarts, kPlaces = 4 };
  const Ints order = sparsity.list<int32_t, int64_t>(kOrder);
  const Ints blocked = sparsity.list<int32_t, int64_t>(kBlocked);
  const std::vector<FlatTable> tables = sparsity.tables(kLevels);
  const int64_t rank = std::ssize(shape);
  Ints identity(rank + blocked.size());
  std::iota(identity.begin(), identity.end(), 0);
  require(std::ssize(blocked) <= rank && tables.size() == order.size() && std::ranges::is_permutation(order, identity));

  Ints extents = shape;
  Ints strides(rank, 1);
  for (int64_t d = rank - 1; d > 0; --d) strides[d - 1] = strides[d] * shape[d];
  for (const int64_t d : blocked) {
    const auto level = std::ranges::find(order, std::ssize(extents)) - order.begin();
    const int64_t block = tables[level].scalar<int32_t>(kExtent);
    require(d >= 0 && d < rank && block > 0 && extents[d] >= block && extents[d] % block == 0);
    extents.push_back(block);
    strides.push_back(strides[d]);
    extents[d] /= block;
    strides[d] *= block;
  }

  std::vector<Level> levels;
  for (size_t k = 0; k < tables.size(); ++k) {
    levels.push_back({tables[k].scalar<uint8_t>(kFormat) == 0, extents[order[k]], strides[order[k]],
                      read_indices(tables[k], kStarts), read_indices(tables[k], kPlaces)});
  }
  return levels;
}

/// The offsets in the dense tensor of the children of `parents`, of which the file has room for `most`.
Ints children_of(const Ints& parents, const Level& level, int64_t most) {
  Ints children;
  require(level.is_dense ? std::ssize(parents) * level.extent <= most
                         : level.starts.size() == parents.size() + 1 && level.starts[0] == 0);
  for (size_t p = 0; p < parents.size(); ++p) {
    const int64_t first = level.is_dense ? 0 : level.starts[p];
    const int64_t end = level.is_dense ? level.extent : level.starts[p + 1];
    require(level.is_dense || (first <= end && end - first <= level.extent && end <= std::ssize(level.places)));
    for (int64_t k = first; k < end; ++k) {
      const int64_t place = level.is_dense ? k : level.places[k];
      require(place >= 0 && place < level.extent);
      children.push_back(parents[p] + place * level.stride);
    }
  }
  return children;
}

}  // namespace

Bytes densify(const FlatTable& sparsity, const Bytes& stored, const Ints& shape, int element_size) {
  const int64_t size = std::accumulate(shape.begin(), shape.end(), int64_t{element_size}, std::multiplies());
  if (size > kMostBytes) user_error("it is sparse, and would take {} bytes when filled out", size);
  if (size == 0) return {};
  const std::vector<Level> levels = read_levels(sparsity, shape);
  // Each child on a dense level leads to a stored element, or to an entry of the next sparse level.
  int64_t most = std::ssize(stored) / element_size;
  for (const Level& level : levels) most = std::max(most, std::ssize(level.starts));
  Ints offsets{0};
  for (const Level& level : levels) offsets = children_of(offsets, level, most);
  require(offsets.size() * element_size == stored.size());
  std::vector<std::byte> dense(size);
  for (size_t k = 0; k < offsets.size(); ++k) {
    std::copy_n(stored.data() + k * element_size, element_size, dense.data() + offsets[k] * element_size);
  }
  return Bytes(std::move(dense));
}

}  // namespace isorun::compiler::import::litert
