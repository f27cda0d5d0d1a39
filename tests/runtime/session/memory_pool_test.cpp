#include "runtime/session/memory_pool.h"

#include "base/error.h"
#include "runtime/session/fake_device.h"
#include "support/files.h"

namespace isorun::runtime {
namespace {

class MemoryPoolTest : public testing::Test {
 protected:
  FakeDevice device_{true};
  int drains_ = 0;
  MemoryPool pool_{device_, [this] { ++drains_; }};
};

TEST_F(MemoryPoolTest, AddressesDoNotDependOnTheOrderOfRelease) {
  Buffer a = pool_.allocate(1000);
  Buffer b = pool_.allocate(1000);
  const Memory* first = a.memory.get();
  EXPECT_NE(first, b.memory.get());
  for (const bool a_first : {true, false}) {
    (a_first ? a : b) = {};
    (a_first ? b : a) = {};
    a = pool_.allocate(1000);
    b = pool_.allocate(1000);
    EXPECT_EQ(a.memory.get(), first);
  }
  EXPECT_EQ(device_.allocations, 2);
}

TEST_F(MemoryPoolTest, GrowingSizesHoldBoundedMemory) {
  constexpr size_t kLargest = 32 << 20;
  for (size_t bytes = 4096; bytes <= kLargest; bytes += 4096) {
    EXPECT_GE(pool_.allocate(bytes).memory->size(), bytes);
    pool_.end_run();
  }
  EXPECT_LE(pool_.held_bytes(), 2 * kLargest + (1 << 20));
  EXPECT_LT(device_.allocations, 35);
  EXPECT_GT(drains_, 0) << "blocks go back only once queued work is done";
}

TEST_F(MemoryPoolTest, HoldsLittleMoreThanItsPeakWhileItSavesMemory) {
  pool_.save_memory(true);
  for (const size_t megabytes : {8, 30, 32, 12, 5, 32, 2}) {
    pool_.allocate(4096);
    pool_.allocate(megabytes << 20);
    pool_.end_run();
    EXPECT_LE(pool_.held_bytes(), size_t{33} << 20);
  }
}

TEST_F(MemoryPoolTest, GivesUpIdleBlocksBeforeFailing) {
  pool_.allocate(400 << 20);
  EXPECT_EQ(pool_.allocate(900 << 20).size, 900 << 20);
}

TEST_F(MemoryPoolTest, RefusesMoreThanTheDeviceHas) {
  EXPECT_TRUE(test::fails_with<DeviceError>("16.0 TiB", [&] { pool_.allocate(size_t{1} << 44); }));
  EXPECT_TRUE(test::fails_with<DeviceError>("too large", [&] { pool_.allocate(SIZE_MAX); }));
  const Buffer most = pool_.allocate(600 << 20);
  EXPECT_TRUE(test::fails_with<DeviceError>("out of memory", [&] { pool_.allocate(600 << 20); }));
}

}  // namespace
}  // namespace isorun::runtime
