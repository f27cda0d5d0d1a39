#include "runtime/session/slabs.h"

#include <gtest/gtest.h>

#include <array>

#include "runtime/session/fake_device.h"

namespace isorun::runtime {
namespace {

constexpr size_t kBytes = (size_t{50} << 20) + 1;

class SlabsTest : public testing::Test {
 protected:
  void allocate_on(FakeDevice& device) {
    std::vector<Buffer*> places;
    for (Buffer& buffer : buffers_) {
      buffer.size = kBytes;
      places.push_back(&buffer);
    }
    allocate_in_slabs(device, places);
  }

  FakeDevice cuda_{true, DeviceKind::Cuda};
  FakeDevice vulkan_{true, DeviceKind::Vulkan};
  std::array<Buffer, 5> buffers_;
};

TEST_F(SlabsTest, CudaTakesOneBlockForAlignedNeighbours) {
  allocate_on(cuda_);
  EXPECT_EQ(cuda_.allocations, 1);
  for (size_t i = 0; i < buffers_.size(); ++i) EXPECT_EQ(buffers_[i].offset, i * (kBytes + 255));
}

TEST_F(SlabsTest, VulkanBlocksFitInOneWindow) {
  allocate_on(vulkan_);
  EXPECT_EQ(vulkan_.allocations, 3);
  for (const Buffer& buffer : buffers_) EXPECT_LE(buffer.offset + buffer.size, size_t{128} << 20);
}

}  // namespace
}  // namespace isorun::runtime
