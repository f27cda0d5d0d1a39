#include <cstdlib>

#include "base/error.h"
#include "runtime/drivers/registry.h"
#include "runtime/drivers/rig.h"

namespace isorun::compiler::testing {
namespace {

using enum ScalarOp;
using kernel::Builder;
using kernel::Value;

constexpr int kThreads = 32;
constexpr size_t kMebibyte = 1 << 20;

/// Runs every Vulkan test of this program under the validation layer, where that is installed.
class Validation : public ::testing::Environment {
  void SetUp() override {
    if (std::getenv(kSwitch) != nullptr) return;
    setenv(kSwitch, "1", /*replace=*/1);
    if (runtime::survey(DeviceKind::Vulkan).devices.empty()) unsetenv(kSwitch);
  }

  static constexpr const char* kSwitch = "ISORUN_VULKAN_VALIDATE";
};

const ::testing::Environment* const kValidation = ::testing::AddGlobalTestEnvironment(new Validation);

class OnVulkan : public OnDevice {
 protected:
  /// Memory that is not filled, and lasts as long as the test.
  runtime::Range reserve(size_t bytes) {
    return {memories_.emplace_back(rig_->device().allocate(bytes)).get(), 0, bytes};
  }

  void write(const runtime::Range& range, size_t element, int32_t value) {
    rig_->queue().upload(std::as_bytes(std::span(&value, 1)), {range.memory, range.offset + element * 4, 4});
  }

  Bits read(const runtime::Range& range, size_t element) {
    return rig_->download({range.memory, range.offset + element * 4, 4}, DType::I32).elements[0];
  }

  /// Adds the first elements of all its buffers but the last, and all its arguments, to that of the last.
  void load_sum(int inputs, int arguments) {
    rig_->load({rig_->make_kernel(1, [&](Builder& b) {
      Value sum = b.index(0);
      for (int i = 0; i <= inputs; ++i) sum = plus(b, sum, b.load(b.add_memory({.element = DType::I32}), b.index(0)));
      for (int i = 0; i < arguments; ++i) sum = plus(b, sum, b.add_argument(DType::I32));
      b.store(inputs, b.index(0), sum);
    })});
  }

 private:
  std::vector<std::shared_ptr<runtime::Memory>> memories_;
};

TEST_P(OnVulkan, ParametersOverflowThePushConstants) {
  load_sum(20, 41);
  std::vector<Array> buffers;
  for (int i = 0; i <= 20; ++i) buffers.push_back(filled(DType::I32, 1, 1 << i));
  std::vector<Bits> scalars;
  for (Bits i = 0; i <= 40; ++i) scalars.push_back(i << 21);
  EXPECT_EQ(rig_->run(0, 1, buffers, scalars)[20].elements[0], (1 << 21) - 1 + (820 << 21));
}

TEST_P(OnVulkan, BuffersMayLieInMoreBlocksThanThereAreBindings) {
  load_sum(6, 0);
  runtime::Batch batch{.dispatches = {{}, {}}};
  for (int i = 0; i <= 6; ++i) {
    batch.buffers.push_back({reserve(65 * kMebibyte).memory, 64, 4});
    write(batch.buffers.back(), 0, 1 << i);
  }
  // The sum is among the smallest, so it is one of those that are copied in and out.
  for (int i = 0; i < 6; ++i) batch.buffers[i].size = 8;
  rig_->queue().submit(batch);
  EXPECT_EQ(read(batch.buffers[6], 0), 64 + 2 * 63);
}

TEST_P(OnVulkan, ABufferMayBeLargerThanABinding) {
  constexpr int64_t kStride = 2 * kMebibyte + 1;
  rig_->load({rig_->make_kernel(kThreads, [](Builder& b) {
    const int data = b.add_memory({.element = DType::I32});
    const Value position = times(b, b.thread_id(), kStride);
    b.store(data, position, plus(b, b.load(data, position), 1000));
  })});
  const runtime::Range data = reserve(kThreads * kStride * 4);
  for (int i = 0; i < kThreads; ++i) write(data, i * kStride, i);
  rig_->queue().submit({.dispatches = {{}}, .buffers = {data}});
  for (int i = 0; i < kThreads; ++i) EXPECT_EQ(read(data, i * kStride), 1000 + i);
}

TEST_P(OnVulkan, TransfersMayBeLargerThanTheStagingBuffer) {
  load_sum(0, 0);
  std::vector<uint64_t> sent(5 * kMebibyte + 3);
  for (uint64_t i = 0; i < sent.size(); i += 1021) sent[i] = i;
  sent.back() = 1;
  const runtime::Range first = reserve(sent.size() * 8);
  const runtime::Range second = reserve(sent.size() * 8);
  rig_->queue().upload(std::as_bytes(std::span(sent)), first);
  rig_->queue().copy(first, second);
  std::vector<uint64_t> received(sent.size());
  rig_->queue().download(second, std::as_writable_bytes(std::span(received)));
  EXPECT_TRUE(received == sent);
}

TEST_P(OnVulkan, OldRecordingsMakeWayForNewOnes) {
  load_sum(0, 1);
  const runtime::Range sum = rig_->upload(filled(DType::I32, 1));
  // A batch that comes twice running gets a recording of its own.
  for (Bits i = 0; i < 1200; ++i)
    rig_->queue().submit({.dispatches = {{}}, .buffers = {sum}, .scalars = {i / 2 % 300}});
  EXPECT_EQ(read(sum, 0), 2 * 299 * 300);
  EXPECT_GE(rig_->queue().recording_count(), 600);
}

TEST_P(OnVulkan, AGrowingCacheIsNotRecordedAgainForEachStep) {
  // Copies a cache, adding 1 to each entry and appending its length.
  rig_->load({rig_->make_kernel(kThreads, [](Builder& b) {
    const int past = b.add_memory({.element = DType::I32});
    const int present = b.add_memory({.element = DType::I32});
    const Value length = b.add_argument(DType::I32);
    const Value i = global_id(b);
    const Value is_old = b.scalar(Lt, {i, length});
    const Value entry = b.scalar(Select, {is_old, plus(b, b.load(past, i, 1, is_old), 1), length});
    b.store(present, i, entry, b.scalar(Le, {i, length}));
  })});
  constexpr size_t kLength = 300;
  runtime::Range cache = reserve(4);
  write(cache, 0, 0);
  for (size_t length = 1; length < kLength; ++length) {
    const runtime::Range longer = reserve((length + 1) * 4);
    rig_->queue().submit({.dispatches = {{.groups = static_cast<int64_t>(length / kThreads + 1)}},
                          .buffers = {cache, longer},
                          .scalars = {length}});
    cache = longer;
  }
  EXPECT_TRUE(same(rig_->download(cache, DType::I32), filled(DType::I32, kLength, kLength - 1)));
  // Four are fixed. The flexible one is made again when the grid first grows.
  EXPECT_EQ(rig_->queue().recording_count(), 6);
}

TEST_P(OnVulkan, ABatchThatSettlesIsRecordedOnceMore) {
  load_sum(0, 20);
  const runtime::Range sum = rig_->upload(filled(DType::I32, 1));
  for (const Bits step : {1, 2, 3, 4, 5, 6, 7, 7, 7, 7, 1, 8}) {
    rig_->queue().submit({.dispatches = {{}}, .buffers = {sum}, .scalars = std::vector<Bits>(20, step)});
  }
  EXPECT_EQ(read(sum, 0), 20 * 58);
  EXPECT_EQ(rig_->queue().recording_count(), 6);
}

TEST_P(OnVulkan, LaunchesThatComeToConflictAreGivenABarrier) {
  load_sum(1, 0);
  const runtime::Range one = rig_->upload(filled(DType::I32, 1, 1));
  const auto fresh = [&] { return rig_->upload(filled(DType::I32, 1)); };
  const auto submit = [&](const std::vector<runtime::Range>& buffers) {
    rig_->queue().submit({.dispatches = {{}, {.first_buffer = 2}}, .buffers = buffers});
  };
  for (int i = 0; i < 8; ++i) submit({one, fresh(), one, fresh()});
  EXPECT_EQ(rig_->queue().recording_count(), 5);
  const runtime::Range between = fresh();
  const runtime::Range last = fresh();
  submit({one, between, between, last});
  EXPECT_EQ(read(last, 0), 1);
  // Without device addresses there is a barrier after every launch already.
  EXPECT_EQ(rig_->queue().recording_count(), target().has("device-address") ? 6 : 5);
}

TEST_P(OnVulkan, RecordingsDoNotOutliveTheirMemory) {
  load_sum(0, 1);
  for (int round = 0; round < 3; ++round) {
    const auto memory = rig_->device().allocate(129 * kMebibyte);
    const runtime::Range sum{memory.get(), 0, 4};
    write(sum, 0, round);
    rig_->queue().submit({.dispatches = {{}}, .buffers = {sum}, .scalars = {5}});
    EXPECT_EQ(read(sum, 0), round + 5);
  }
}

TEST_P(OnVulkan, NeighbouringBytesInALargeSharedMemoryDoNotRace) {
  constexpr int kSize = 8000;
  rig_->load({rig_->make_kernel(kThreads, [](Builder& b) {
    const int output = b.add_memory({.element = DType::I8});
    const int tile = b.add_memory({.space = kernel::Space::Shared, .element = DType::I8, .elements = kSize});
    const Value last = b.index(kSize - 1);
    b.store(tile, b.scalar(Sub, {last, b.thread_id()}), b.cast(DType::I8, b.scalar(Neg, {b.thread_id()})));
    b.append({.op = kernel::Op::Barrier});
    b.store(output, b.thread_id(), b.load(tile, plus(b, b.thread_id(), kSize - kThreads)));
  })});
  EXPECT_TRUE(same(rig_->run(0, 1, {filled(DType::I8, kThreads, 7)})[0],
                   array_of(DType::I8, kThreads, [](int64_t i) { return i + 1 - kThreads; })));
}

TEST_P(OnVulkan, ALongLoopIsRightOrAnError) {
  rig_->load({rig_->make_kernel(kThreads, [](Builder& b) {
    const auto add = [&](Value i, const kernel::Values& sum) {
      return kernel::Values{plus(b, sum[0], modulo(b, i, 2))};
    };
    b.store(b.add_memory({.element = DType::I32}), b.thread_id(),
            b.loop(b.add_argument(DType::I32), {b.index(0)}, add)[0]);
  })});
  const auto count_odd = [&](Bits count) {
    return rig_->run(0, 1, {filled(DType::I32, kThreads)}, {count})[0].elements[0];
  };
  try {
    EXPECT_EQ(count_odd(200000), 100000);
  } catch (const DeviceError& error) {
    EXPECT_GT(rig_->device().info().target.loop_budget, 0) << error.what();
  }
  EXPECT_EQ(count_odd(65000), 32500);
}

TEST_P(OnVulkan, RefusesWhatTheDeviceCannotDo) {
  EXPECT_THROW(rig_->device().allocate(size_t{1} << 50), DeviceError);
  const int threads = 2 * rig_->device().info().target.max_threads;
  EXPECT_THROW(rig_->load({rig_->make_kernel(threads, [](Builder&) {})}), DeviceError);
  const module::Code garbage{.images = {Bytes(std::vector<std::byte>(64))}, .kernels = {{.name = "k"}}};
  EXPECT_THROW(rig_->device().load(garbage, target())->create_queue()->submit({.dispatches = {{}}}), DeviceError);
}

INSTANTIATE_TEST_SUITE_P(Drivers, OnVulkan, ::testing::Values("vulkan", "vulkan:min"),
                         [](const auto& device) { return device.index == 0 ? "vulkan" : "vulkan_min"; });

}  // namespace
}  // namespace isorun::compiler::testing
