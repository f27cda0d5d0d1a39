// A decoder's batch is new at every token, so this runs on its critical path, and keeps to a few flat arrays.
#include "runtime/device/hazards.h"

#include <algorithm>

namespace isorun::runtime {
namespace {

struct Access {
  Range range;
  int32_t dispatch = 0;
  bool writes = false;
  /// The pieces that it covers. Memory is cut into pieces wherever an access begins or ends.
  uint32_t first_piece = 0;
  uint32_t end_piece = 0;
};

/// The accesses to blocks that some dispatch writes, in order.
std::vector<Access> accesses_of(const Batch& batch, const module::Code& code) {
  std::vector<Access> accesses;
  std::vector<const Memory*> written;
  accesses.reserve(batch.buffers.size());
  for (int32_t index = 0; index < std::ssize(batch.dispatches); ++index) {
    const Dispatch& dispatch = batch.dispatches[index];
    const std::vector<bool>& writes = code.kernels[dispatch.kernel].writes;
    for (size_t argument = 0; argument < writes.size(); ++argument) {
      const Range& range = batch.buffers[dispatch.first_buffer + argument];
      if (range.size == 0) continue;
      accesses.push_back({range, index, writes[argument]});
      if (writes[argument] && (written.empty() || written.back() != range.memory)) written.push_back(range.memory);
    }
  }
  std::ranges::sort(written);
  std::erase_if(accesses,
                [&](const Access& access) { return !std::ranges::binary_search(written, access.range.memory); });
  return accesses;
}

/// Gives the number of pieces.
size_t cut_into_pieces(std::vector<Access>& accesses) {
  struct Cut {
    std::pair<uintptr_t, size_t> place;
    uint32_t* piece;
  };
  std::vector<Cut> cuts;
  cuts.reserve(2 * accesses.size());
  for (Access& access : accesses) {
    const auto block = reinterpret_cast<uintptr_t>(access.range.memory);
    cuts.push_back({{block, access.range.offset}, &access.first_piece});
    cuts.push_back({{block, access.range.offset + access.range.size}, &access.end_piece});
  }
  std::ranges::sort(cuts, {}, &Cut::place);
  uint32_t piece = 0;
  for (size_t i = 0; i < cuts.size(); ++i) {
    if (i > 0 && cuts[i].place != cuts[i - 1].place) ++piece;
    *cuts[i].piece = piece;
  }
  return piece;
}

/// Who last used each piece.
class History {
 public:
  explicit History(size_t pieces) : users_(pieces) {}

  /// Notes an access, and adds the dispatches that it conflicts with to `conflicts`.
  void add(const Access& access, std::vector<int32_t>& conflicts) {
    for (uint32_t piece = access.first_piece; piece < access.end_piece; ++piece) {
      Users& users = users_[piece];
      if (users.writer >= 0) conflicts.push_back(users.writer);
      if (!access.writes) {
        readings_.push_back({access.dispatch, users.last_reading});
        users.last_reading = static_cast<int32_t>(readings_.size()) - 1;
        continue;
      }
      for (int32_t i = users.last_reading; i >= 0; i = readings_[i].previous) conflicts.push_back(readings_[i].reader);
      users = {.writer = access.dispatch};
    }
  }

 private:
  struct Users {
    int32_t writer = -1;
    /// The head of a list of those since the writer.
    int32_t last_reading = -1;
  };
  struct Reading {
    int32_t reader;
    int32_t previous;
  };

  std::vector<Users> users_;
  std::vector<Reading> readings_;
};

/// Which dispatches each one comes after, itself included.
class Ancestry {
 public:
  explicit Ancestry(size_t dispatches) : words_(dispatches / 64 + 1), bits_(dispatches * words_) {}

  /// Adds the next dispatch, and gives those of its `conflicts` that the others do not imply.
  std::vector<int32_t> add(size_t dispatch, std::vector<int32_t>& conflicts) {
    uint64_t* const reached = &bits_[dispatch * words_];
    reached[dispatch / 64] = uint64_t{1} << dispatch % 64;
    std::vector<int32_t> direct;
    std::ranges::sort(conflicts, std::greater());
    for (const int32_t earlier : conflicts) {
      if (reached[earlier / 64] >> earlier % 64 & 1) continue;
      direct.push_back(earlier);
      for (int32_t word = 0; word <= earlier / 64; ++word) reached[word] |= bits_[earlier * words_ + word];
    }
    std::ranges::reverse(direct);
    return direct;
  }

 private:
  size_t words_;
  std::vector<uint64_t> bits_;
};

}  // namespace

std::vector<std::vector<int32_t>> direct_predecessors(const Batch& batch, const module::Code& code) {
  std::vector<Access> accesses = accesses_of(batch, code);
  History history(cut_into_pieces(accesses));
  Ancestry ancestry(batch.dispatches.size());
  std::vector<std::vector<int32_t>> predecessors(batch.dispatches.size());
  std::vector<int32_t> conflicts;
  auto access = accesses.begin();
  for (int32_t dispatch = 0; dispatch < std::ssize(predecessors); ++dispatch) {
    conflicts.clear();
    for (; access != accesses.end() && access->dispatch == dispatch; ++access) history.add(*access, conflicts);
    predecessors[dispatch] = ancestry.add(dispatch, conflicts);
  }
  return predecessors;
}

bool have_same_hazards(std::span<const Range> before, std::span<const Range> after) {
  constexpr size_t kMostChanges = 16;
  struct Change {
    const Memory* from;
    const Memory* to;
    bool is_resized = false;
  };
  std::vector<Change> changes;
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i] == after[i]) continue;
    if (before[i].offset != after[i].offset || before[i].size == 0 || after[i].size == 0) return false;
    auto change = std::ranges::find(changes, before[i].memory, &Change::from);
    if (change == changes.end()) change = changes.insert(change, {before[i].memory, after[i].memory});
    change->is_resized |= before[i].size != after[i].size;
    if (changes.size() > kMostChanges) return false;
  }
  for (const Change& change : changes) {
    for (size_t i = 0; i < before.size(); ++i) {
      const bool is_changed = before[i].memory == change.from;
      if (is_changed != (after[i].memory == change.to) || (is_changed && change.is_resized && before[i].offset != 0))
        return false;
    }
  }
  return true;
}

}  // namespace isorun::runtime
