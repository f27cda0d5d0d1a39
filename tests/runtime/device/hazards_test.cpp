#include "runtime/device/hazards.h"

#include <gtest/gtest.h>

namespace isorun::runtime {
namespace {

using Lists = std::vector<std::vector<int32_t>>;

struct Block : Memory {
  Block() : Memory(0, 1024, nullptr) {}
};

class Hazards : public testing::Test {
 protected:
  /// Each pair is what a dispatch reads and what it writes.
  static Lists of(const std::vector<std::pair<Range, Range>>& accesses) {
    Batch batch;
    for (const auto& [read, written] : accesses) {
      batch.dispatches.push_back({.first_buffer = static_cast<uint32_t>(batch.buffers.size())});
      batch.buffers.insert(batch.buffers.end(), {read, written});
    }
    return direct_predecessors(batch, {.kernels = {{.writes = {false, true}}}});
  }

  Range bytes(size_t begin, size_t end) { return {&block_, begin, end - begin}; }

  Block block_;
  Block other_;
};

TEST_F(Hazards, ReadersAndNeighboursAreIndependent) {
  EXPECT_EQ(of({{bytes(0, 8), bytes(8, 16)}, {bytes(0, 8), bytes(16, 24)}, {{}, {&other_, 0, 24}}}),
            (Lists{{}, {}, {}}));
}

TEST_F(Hazards, OneSharedByteOrdersAWriteWithAnyAccess) {
  EXPECT_EQ(of({{{}, bytes(0, 8)}, {bytes(7, 9), {}}}), (Lists{{}, {0}}));
  EXPECT_EQ(of({{bytes(0, 8), {}}, {{}, bytes(7, 9)}}), (Lists{{}, {0}}));
  EXPECT_EQ(of({{{}, bytes(7, 9)}, {{}, bytes(0, 8)}}), (Lists{{}, {0}}));
}

TEST_F(Hazards, ImpliedOrdersAreLeftOut) {
  EXPECT_EQ(
      of({{{}, bytes(0, 8)}, {bytes(0, 8), bytes(8, 16)}, {bytes(0, 8), bytes(16, 24)}, {bytes(0, 24), bytes(0, 8)}}),
      (Lists{{}, {0}, {0}, {1, 2}}));
}

TEST_F(Hazards, APartialWriteLeavesTheRestWithItsWriter) {
  EXPECT_EQ(of({{{}, bytes(0, 24)}, {{}, bytes(8, 16)}, {bytes(16, 24), {}}}), (Lists{{}, {0}, {0}}));
}

}  // namespace
}  // namespace isorun::runtime
