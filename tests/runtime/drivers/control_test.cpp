#include "runtime/drivers/rig.h"

#include <array>
#include <utility>

namespace isorun::compiler::testing {
namespace {

using enum ScalarOp;
using kernel::Builder;
using kernel::Value;
using kernel::Values;

constexpr int kItems = 64;

/// Checks a function of the thread's number. On a GPU, neighbouring threads take different paths.
void check_items(Rig& rig, FunctionRef<Value(Builder&, Value)> build, FunctionRef<double(int64_t)> expected) {
  const kernel::Kernel kernel = rig.make_kernel(32, [&](Builder& b) {
    const int output = b.add_memory({.element = DType::I32});
    b.store(output, global_id(b), b.cast(DType::I32, build(b, global_id(b))));
  });
  rig.load({kernel});
  EXPECT_TRUE(same(rig.run(0, kItems / kernel.threads, {filled(DType::I32, kItems)})[0],
                   array_of(DType::I32, kItems, expected)));
}

TEST_P(OnDevice, CarriedValuesChangeAllAtOnce) {
  const auto build = [](Builder& b, Value id) {
    const Values last = b.loop(
        plus(b, modulo(b, id, 13), -1), {b.index(1), id, b.index(2), b.index(3), b.index(0)},
        [&](Value i, const Values& x) {
          const Value sum = plus(b, x[0], x[1]);
          return Values{sum, x[0], x[3], x[2], plus(b, plus(b, x[4], i), x[0])};
        },
        4);
    return plus(b, plus(b, last[0], times(b, last[2], 100000)), last[4]);
  };
  check_items(*rig_, build, [](int64_t id) {
    std::array<int64_t, 5> x = {1, id, 2, 3, 0};
    for (int64_t i = 0; i < id % 13 - 1; ++i) x = {x[0] + x[1], x[0], x[3], x[2], x[4] + i + x[0]};
    return x[0] + x[2] * 100000 + x[4];
  });
}

TEST_P(OnDevice, InnerLoopsSeeTheOuterLoopsValues) {
  const auto build = [](Builder& b, Value id) {
    const Values outer = b.loop(b.index(3), {id, b.index(1), b.index(0)}, [&](Value i, const Values& x) {
      const Values inner = b.loop(x[1], x, [&](Value j, const Values& y) {
        return Values{plus(b, y[0], x[0]), plus(b, y[1], 1), plus(b, y[2], plus(b, i, j))};
      });
      return inner;
    });
    return plus(b, outer[0], times(b, outer[2], 10000));
  };
  // The inner loop runs 1, 2 and 4 times.
  check_items(*rig_, build, [](int64_t id) { return id * 2 * 3 * 5 + (0 + 3 + 14) * 10000; });
}

TEST_P(OnDevice, RepeatAndBranchFollowEachThreadsPath) {
  const auto build = [](Builder& b, Value id) {
    return b.repeat({plus(b, id, 1), b.index(0)}, [&](const Values& x) {
      const Value next = b.branch(
          below(b, modulo(b, x[0], 2), 1), [&] { return Values{over(b, x[0], 2)}; },
          [&] { return Values{plus(b, times(b, x[0], 3), 1)}; })[0];
      return Values{b.scalar(Lt, {b.index(1), next}), next, plus(b, x[1], 1)};
    })[1];
  };
  check_items(*rig_, build, [](int64_t id) {
    int steps = 0;
    for (int64_t x = id + 1; steps == 0 || x > 1; ++steps) x = x % 2 == 0 ? x / 2 : 3 * x + 1;
    return steps;
  });
}

TEST_P(OnDevice, RepeatMayTestACarriedFlag) {
  const auto build = [](Builder& b, Value id) {
    return b.repeat({below(b, id, 40), id},
                    [&](const Values& x) { return Values{x[0], below(b, x[1], 20), plus(b, x[1], 7)}; })[1];
  };
  check_items(*rig_, build, [](int64_t id) {
    bool again = true;
    for (bool flag = id < 40; again; id += 7) again = std::exchange(flag, id < 20);
    return id;
  });
}

TEST_P(OnDevice, RegisterTileMultipliesMatrices) {
  constexpr int kRows = 3;
  constexpr int kDepth = 11;
  const int lanes = target().vector_bytes / 4;
  const int columns = 2 * lanes;
  rig_->load({rig_->make_kernel(1, [&](Builder& b) {
    const int left = b.add_memory({});
    const int right = b.add_memory({.constant = true});
    const int output = b.add_memory({});
    const Value first_row = times(b, b.group_id(), kRows);
    const Values zeros(2 * kRows, b.constant({DType::F32, lanes}, 0));
    const Values sums = b.loop(
        b.add_argument(target().index_type), zeros,
        [&](Value k, Values tile) {
          for (int64_t i = 0; i < 2 * kRows; ++i) {
            const Value factor = b.load(left, plus(b, times(b, plus(b, first_row, i / 2), kDepth), k));
            const Value vector = b.load(right, plus(b, times(b, k, columns), i % 2 * lanes), lanes, {}, lanes);
            tile[i] = b.scalar(MulAdd, {factor, vector, tile[i]});
          }
          return tile;
        },
        2);
    for (int64_t i = 0; i < 2 * kRows; ++i) b.store(output, plus(b, times(b, first_row, columns), i * lanes), sums[i]);
  })});
  const auto left = [](int64_t i) { return i % 7 - 3; };
  const auto right = [](int64_t i) { return i % 13 - 5; };
  const Array expected = array_of(DType::F32, 2 * kRows * columns, [&](int64_t i) {
    int64_t sum = 0;
    for (int64_t k = 0; k < kDepth; ++k) sum += left(i / columns * kDepth + k) * right(k * columns + i % columns);
    return sum;
  });
  const std::vector<Array> buffers = {array_of(DType::F32, 2 * kRows * kDepth, left),
                                      array_of(DType::F32, kDepth * columns, right),
                                      filled(DType::F32, 2 * kRows * columns)};
  EXPECT_TRUE(same(rig_->run(0, 2, buffers, {kDepth})[2], expected));
}

TEST_P(OnDevice, ReplayedBatchTakesNewArgumentsAndKeepsItsOrder) {
  constexpr int kSize = 100;
  const bool overlaps = target().has(feature::kGridDependency);
  rig_->load({rig_->make_kernel(1, [&](Builder& b) {
    const int input = b.add_memory({.element = DType::I32});
    const int output = b.add_memory({.element = DType::I32});
    const Value step = b.add_argument(DType::I32);
    if (overlaps) b.append({.op = kernel::Op::GridRelease});
    if (overlaps) b.append({.op = kernel::Op::GridWait});
    b.store(output, b.group_id(), plus(b, b.load(input, b.group_id()), step));
  })});
  for (const Bits round : {1, 2, 3, 4}) {
    const auto groups = static_cast<int64_t>(kSize / round);
    const runtime::Range x = rig_->upload(array_of(DType::I32, kSize, [](int64_t i) { return i; }));
    const runtime::Range y = rig_->upload(filled(DType::I32, kSize));
    const runtime::Batch batch{.dispatches = {{0, 0, 0, groups}, {0, 2, 1, groups}, {0, 4, 2, groups}},
                               .buffers = {x, y, y, x, x, y},
                               .scalars = {round, 10 * round, 100 * round}};
    if (round == 3) {
      EXPECT_EQ(rig_->queue().profile(batch).size(), 3);
    } else {
      rig_->queue().submit(batch);
    }
    rig_->queue().copy(y, x);
    EXPECT_TRUE(same(rig_->download(x, DType::I32),
                     array_of(DType::I32, kSize, [&](int64_t i) { return i < groups ? i + 111 * round : 0; })));
  }
}

TEST_P(OnDevice, LaunchesMoreGroupsThanOneGridAxisHolds) {
  constexpr int kGroups = 70001;
  rig_->load({rig_->make_kernel(1, [](Builder& b) {
    b.store(b.add_memory({.element = DType::I32}), b.group_id(), b.cast(DType::I32, b.group_id()));
  })});
  EXPECT_TRUE(same(rig_->run(0, kGroups, {filled(DType::I32, kGroups + 3)})[0],
                   array_of(DType::I32, kGroups + 3, [](int64_t i) { return i < kGroups ? i : 0; })));
}

}  // namespace
}  // namespace isorun::compiler::testing
