#include "runtime/hazards.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace isorun::runtime {
namespace {

/// Who last used each byte of one block of memory.
class History {
 public:
  /// Notes an access by `dispatch`, and adds those it conflicts with to `conflicts`.
  void access(const Range& range, bool writes, int32_t dispatch, std::vector<int32_t>& conflicts) {
    const auto first = split_at(range.offset);
    const auto last = split_at(range.offset + range.size);
    for (auto piece = first; piece != last; ++piece) {
      Users& users = piece->second;
      if (users.writer >= 0) conflicts.push_back(users.writer);
      if (writes) {
        conflicts.insert(conflicts.end(), users.readers.begin(), users.readers.end());
      } else {
        users.readers.push_back(dispatch);
      }
    }
    if (!writes) return;
    first->second = {dispatch, {}};
    pieces_.erase(std::next(first), last);
  }

 private:
  struct Users {
    int32_t writer = -1;
    /// Those since the writer.
    std::vector<int32_t> readers;
  };

  std::map<size_t, Users>::iterator split_at(size_t offset) {
    const auto containing = std::prev(pieces_.upper_bound(offset));
    return pieces_.try_emplace(containing, offset, containing->second);
  }

  /// Each piece runs from its key to the next.
  std::map<size_t, Users> pieces_ = {{0, {}}};
};

/// Turns lists of conflicts into their transitive reduction.
void drop_implied(std::vector<std::vector<int32_t>>& predecessors) {
  std::vector<std::vector<uint64_t>> ancestors(predecessors.size());
  for (size_t dispatch = 0; dispatch < predecessors.size(); ++dispatch) {
    // Counting a dispatch among its own ancestors also drops the conflicts between its own arguments.
    std::vector<uint64_t>& reached = ancestors[dispatch];
    reached.resize(dispatch / 64 + 1);
    reached.back() = uint64_t{1} << dispatch % 64;

    std::vector<int32_t> direct;
    std::ranges::sort(predecessors[dispatch], std::greater());
    for (const int32_t earlier : predecessors[dispatch]) {
      if (reached[earlier / 64] >> earlier % 64 & 1) continue;
      direct.push_back(earlier);
      for (size_t word = 0; word < ancestors[earlier].size(); ++word) reached[word] |= ancestors[earlier][word];
    }
    predecessors[dispatch].assign(direct.rbegin(), direct.rend());
  }
}

}  // namespace

std::vector<std::vector<int32_t>> direct_predecessors(const Batch& batch, const module::Code& code) {
  std::vector<std::vector<int32_t>> predecessors(batch.dispatches.size());
  std::unordered_map<const Memory*, History> histories;
  for (int32_t index = 0; index < std::ssize(batch.dispatches); ++index) {
    const Dispatch& dispatch = batch.dispatches[index];
    const std::vector<bool>& writes = code.kernels[dispatch.kernel].writes;
    for (size_t argument = 0; argument < writes.size(); ++argument) {
      const Range& range = batch.buffers[dispatch.first_buffer + argument];
      if (range.size > 0) histories[range.memory].access(range, writes[argument], index, predecessors[index]);
    }
  }
  drop_implied(predecessors);
  return predecessors;
}

}  // namespace isorun::runtime
