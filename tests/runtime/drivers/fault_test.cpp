#include "base/error.h"
#include "runtime/drivers/rig.h"

namespace isorun::compiler::testing {
namespace {

using kernel::Builder;
using kernel::Op;
using kernel::Space;
using kernel::Value;
using kernel::Values;

constexpr int kThreads = 64;
constexpr int kGlobal = 0;
constexpr int kShared = 1;
constexpr int kPrivate = 2;

/// Runs two groups of a kernel with a planted fault, and looks for `report` in the error.
::testing::AssertionResult reports(std::string_view report, FunctionRef<void(Builder&, Value)> plant,
                                   const std::string& device = "sim") {
  Rig rig(device);
  const kernel::Kernel kernel = rig.make_kernel(kThreads, [&](Builder& b) {
    b.add_memory({});
    b.add_memory({.space = Space::Shared, .elements = kThreads});
    b.add_memory({.space = Space::Private, .elements = 4});
    plant(b, b.thread_id());
  });
  try {
    rig.load({kernel});
    rig.run(0, 2, {array_of(DType::F32, kThreads, [](int64_t i) { return i; })});
  } catch (const DeviceError& error) {
    const std::string_view message = error.what();
    if (message.find(report) != message.npos && message.find("kernel k0_test") != message.npos)
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << message;
  }
  return ::testing::AssertionFailure() << "nothing was reported";
}

void barrier(Builder& b) { b.append({.op = Op::Barrier}); }
void fill_shared(Builder& b) { b.store(kShared, b.thread_id(), b.load(kGlobal, b.thread_id())); }
void use(Builder& b, int memory, Value position) { b.store(kPrivate, b.index(0), b.load(memory, position)); }
Value neighbour(Builder& b) { return b.scalar(ScalarOp::Xor, {b.thread_id(), b.index(1)}); }

void only_if(Builder& b, Value condition, FunctionRef<void()> body) {
  b.branch(condition, [&] {
    body();
    return Values{};
  });
}

TEST(Sim, ReportsAccessesOutOfBounds) {
  EXPECT_TRUE(reports("thread 63: reads position 64 of global memory m0 (f32[64]): out of bounds",
                      [](Builder& b, Value thread) { use(b, kGlobal, plus(b, thread, 1)); }));
  EXPECT_TRUE(reports("writes position -1 of shared memory m1", [](Builder& b, Value thread) {
    b.store(kShared, plus(b, thread, -1), b.load(kGlobal, thread));
  }));
}

TEST(Sim, ReportsFalseAlignment) {
  EXPECT_TRUE(reports("not aligned to 4 elements",
                      [](Builder& b, Value) { b.store(kPrivate, b.index(0), b.load(kGlobal, b.index(2), 4, {}, 4)); }));
}

TEST(Sim, ReportsUninitialisedReads) {
  EXPECT_TRUE(reports("position 1 of private memory m2 (f32[4]): it is uninitialised",
                      [](Builder& b, Value) { use(b, kPrivate, b.index(1)); }));
  EXPECT_TRUE(reports("group 1, thread 0: reads position 0 of shared memory m1 (f32[64]): it is uninitialised",
                      [](Builder& b, Value thread) {
                        only_if(b, below(b, b.group_id(), 1), [&] { fill_shared(b); });
                        use(b, kShared, thread);
                      }));
}

TEST(Sim, ReportsRaces) {
  EXPECT_TRUE(reports("a race: thread 1 wrote it", [](Builder& b, Value) {
    fill_shared(b);
    use(b, kShared, neighbour(b));
  }));
  EXPECT_TRUE(reports("a race: thread 1 read it", [](Builder& b, Value) {
    fill_shared(b);
    barrier(b);
    use(b, kShared, neighbour(b));
    fill_shared(b);
  }));
  EXPECT_TRUE(reports("a race: thread 0 wrote it",
                      [](Builder& b, Value thread) { b.store(kShared, b.index(0), b.load(kGlobal, thread)); }));
}

TEST(Sim, ReportsDivergentBarriersAndShuffles) {
  EXPECT_TRUE(reports("a barrier that thread 32 of its group does not",
                      [](Builder& b, Value thread) { only_if(b, below(b, thread, 32), [&] { barrier(b); }); }));
  EXPECT_TRUE(reports("a shuffle that thread 40 of its subgroup does not", [](Builder& b, Value thread) {
    only_if(b, below(b, thread, 40), [&] {
      b.append({.op = Op::ShuffleXor, .attribute = kernel::XorDistance{1}, .operands = {thread}}, {b.type(thread)});
    });
  }));
}

TEST(Sim, ReportsCopiesUsedTooSoon) {
  const auto copy_and_wait = [](Builder& b, int unfinished) {
    b.append({.op = Op::AsyncCopy,
              .memory = kShared,
              .attribute = kernel::CopySource{kGlobal, 1},
              .operands = {b.thread_id(), b.thread_id()}});
    b.append({.op = Op::AsyncCommit});
    barrier(b);
    b.append({.op = Op::AsyncWait, .attribute = kernel::InFlight{unfinished}});
  };
  EXPECT_TRUE(reports("has not been waited for", [&](Builder& b, Value thread) {
    copy_and_wait(b, 1);
    use(b, kShared, thread);
  }));
  EXPECT_TRUE(reports("a race", [&](Builder& b, Value) {
    copy_and_wait(b, 0);
    use(b, kShared, neighbour(b));
  }));
}

TEST(Sim, ReportsAccessBeforeTheGridWait) {
  EXPECT_TRUE(reports("has not passed its grid_wait", [](Builder& b, Value) {
    fill_shared(b);
    b.append({.op = Op::GridWait});
  }));
}

TEST(Sim, RefusesMoreSharedMemoryThanTheTargetHas) {
  EXPECT_TRUE(reports("bytes of shared memory", [](Builder& b, Value) {
    b.store(b.add_memory({.space = Space::Shared, .elements = 1 << 20}), b.thread_id(), b.load(kGlobal, b.thread_id()));
  }));
}

TEST(Vm, ReportsAccessesOutOfBounds) {
  EXPECT_TRUE(reports(
      "position 64 is outside global memory m0", [](Builder& b, Value) { use(b, kGlobal, b.index(64)); }, "vm"));
}

}  // namespace
}  // namespace isorun::compiler::testing
