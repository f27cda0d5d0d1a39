#include "runtime/drivers/rig.h"

namespace isorun::compiler::testing {
namespace {

using enum ScalarOp;
using kernel::Builder;
using kernel::Value;
using kernel::Values;

constexpr int kThreads = 32;
constexpr DType kTypes[] = {DType::Bool, DType::I8, DType::U16, DType::F16, DType::F32, DType::I64, DType::F64};

/// first, first + step, ...
Value ramp(Builder& b, Value first, int lanes, int step = 1) {
  Values offsets;
  for (int64_t lane = 0; lane < lanes; ++lane) offsets.push_back(b.index(lane * step));
  return plus(b, first, b.build(offsets));
}

double pattern(int64_t i) { return static_cast<double>(i % 3 == 0 ? 0 : i % 101); }

TEST_P(OnDevice, MaskedLanesTouchNothingAndLoadZero) {
  constexpr int kLoaded = 150;
  constexpr int kStored = 171;
  constexpr int kSize = 200;
  std::vector<kernel::Kernel> kernels;
  for (const DType type : kTypes) {
    for (const int lanes : {1, 3, 8, 19}) {
      kernels.push_back(rig_->make_kernel(kThreads, [&](Builder& b) {
        const int input = b.add_memory({.element = type});
        const int output = b.add_memory({.element = type});
        const Value position = times(b, global_id(b), lanes);
        const Value positions = ramp(b, position, lanes);
        const Value value = b.load(input, position, lanes, below(b, positions, kLoaded), lanes == 8 ? 8 : 1);
        const Value kept = b.scalar(Lt, {b.index(0), modulo(b, positions, 7)});
        b.store(output, position, value, b.scalar(And, {kept, below(b, positions, kStored)}));
      }));
    }
  }
  rig_->load(kernels);
  for (int i = 0; i < std::ssize(kernels); ++i) {
    const DType type = kernels[i].memories[0].element;
    const Array expected = array_of(type, kSize, [](int64_t j) {
      return j % 7 == 0 || j >= kStored ? 1 : j < kLoaded ? pattern(j) : 0;
    });
    const std::vector<Array> buffers = {array_of(type, kLoaded, [](int64_t j) { return pattern(j); }),
                                        filled(type, kSize, 1)};
    EXPECT_TRUE(same(rig_->run(i, 256 / kernels[i].threads, buffers)[1], expected)) << "kernel " << i;
  }
}

TEST_P(OnDevice, ScalarMaskGuardsAWholeVectorAndAnEmptyBuffer) {
  rig_->load({rig_->make_kernel(kThreads, [](Builder& b) {
    const int input = b.add_memory({});
    const int output = b.add_memory({});
    const Value position = times(b, global_id(b), 4);
    const Value value = b.load(input, position, 4, b.scalar(Lt, {position, b.add_argument(b.kernel().index_type)}), 4);
    b.store(output, position, value, below(b, position, 16), 4);
  })});
  for (const int size : {8, 0}) {
    const Array expected = array_of(DType::F32, 20, [&](int64_t i) { return i < size ? 5 : i < 16 ? 0 : 1; });
    EXPECT_TRUE(
        same(rig_->run(0, 6, {filled(DType::F32, size, 5), filled(DType::F32, 20, 1)}, {Bits(size)})[1], expected));
  }
}

TEST_P(OnDevice, GathersAndScattersFollowTheirPositions) {
  constexpr int kLanes = 5;
  constexpr int kSize = kThreads * kLanes;
  std::vector<kernel::Kernel> kernels;
  for (const DType type : kTypes) {
    kernels.push_back(rig_->make_kernel(kThreads, [&](Builder& b) {
      const int input = b.add_memory({.element = type});
      const int output = b.add_memory({.element = type});
      const Value positions = ramp(b, global_id(b), kLanes, kThreads);
      const Value sources = times(b, positions, 3);
      const Value value = b.load(input, sources, kLanes, below(b, sources, 2 * kSize));
      b.store(output, b.scalar(Sub, {b.index(kSize - 2), positions}), value, below(b, positions, kSize - 1));
    }));
  }
  rig_->load(kernels);
  for (int i = 0; i < std::ssize(kernels); ++i) {
    const Array input = array_of(kTypes[i], 2 * kSize, [](int64_t j) { return j % 2 * (j % 97); });
    Array expected = filled(kTypes[i], kSize, 1);
    for (int j = 0; j < kSize - 1; ++j)
      expected.elements[kSize - 2 - j] = 3 * j < 2 * kSize ? input.elements[3 * j] : 0;
    EXPECT_TRUE(same(rig_->run(i, kThreads / kernels[i].threads, {input, filled(kTypes[i], kSize, 1)})[1], expected));
  }
}

TEST_P(OnDevice, VectorsAreTakenApartAndPutTogether) {
  rig_->load({rig_->make_kernel(1, [](Builder& b) {
    const int data = b.add_memory({.element = DType::I32});
    const Value v = b.load(data, b.index(0), 7);
    const Value mixed = b.build({b.extract(v, 4, 3), b.splat(b.extract(v, 1), 2), b.extract(v, 0), b.extract(v, 2)});
    const Value ordered = b.scalar(Lt, {b.extract(v, 0), b.extract(v, 1)});
    b.store(data, b.index(0), b.scalar(Select, {ordered, mixed, v}));
  })});
  EXPECT_TRUE(same(rig_->run(0, 1, {{DType::I32, {0, 1, 2, 3, 4, 5, 6}}})[0], {DType::I32, {4, 5, 6, 1, 1, 0, 2}}));
  EXPECT_TRUE(same(rig_->run(0, 1, {{DType::I32, {6, 5, 4, 3, 2, 1, 0}}})[0], {DType::I32, {6, 5, 4, 3, 2, 1, 0}}));
}

TEST_P(OnDevice, EachThreadHasItsOwnPrivateMemory) {
  rig_->load({rig_->make_kernel(kThreads, [](Builder& b) {
    const int output = b.add_memory({.element = DType::I16});
    const int table = b.add_memory({.space = kernel::Space::Private, .element = DType::I16, .elements = 9});
    const Value id = global_id(b);
    b.loop(b.index(9), {}, [&](Value i, const Values&) {
      b.store(table, i, b.cast(DType::I16, b.scalar(Mul, {i, id})));
      return Values{};
    });
    b.append({.op = kernel::Op::Prefetch,
              .memory = output,
              .attribute = kernel::CacheLevel{1},
              .operands = {plus(b, id, 100000)}});
    b.store(output, id, b.load(table, modulo(b, id, 9)));
  })});
  const int64_t groups = target().has_workgroups() ? 2 : 2 * kThreads;
  EXPECT_TRUE(same(rig_->run(0, groups, {filled(DType::I16, 2 * kThreads)})[0],
                   array_of(DType::I16, 2 * kThreads, [](int64_t i) { return i % 9 * i; })));
}

TEST_P(OnDevice, AtomicsCombineAcrossGroups) {
  constexpr int kCount = 256;
  rig_->load({rig_->make_kernel(kThreads, [](Builder& b) {
    const int totals = b.add_memory({.element = DType::I32});
    const int tickets = b.add_memory({.element = DType::I32});
    const auto atomic = [&](ScalarOp op, int position, Value value) {
      return b.append({.op = kernel::Op::Atomic,
                       .scalar = op,
                       .memory = totals,
                       .attribute = kernel::Ordering{},
                       .operands = {b.index(position), b.cast(DType::I32, value)}},
                      {{DType::I32}})[0];
    };
    const Value id = global_id(b);
    const Value ticket = atomic(Add, 0, b.index(1));
    b.store(tickets, b.cast(b.kernel().index_type, ticket), ticket);
    atomic(Min, 1, plus(b, id, -5));
    atomic(Max, 2, plus(b, id, -5));
    atomic(Or, 3, id);
    atomic(And, 4, plus(b, id, kCount));
  })});
  const auto numbers = [](const std::vector<int>& x) {
    return array_of(DType::I32, std::ssize(x), [&](int64_t i) { return x[i]; });
  };
  const auto results = rig_->run(0, target().has_workgroups() ? kCount / kThreads : kCount,
                                 {numbers({0, 0, 0, 0, -1}), filled(DType::I32, kCount)});
  EXPECT_TRUE(same(results[0], numbers({kCount, -5, kCount - 6, kCount - 1, kCount})));
  EXPECT_TRUE(same(results[1], array_of(DType::I32, kCount, [](int64_t i) { return i; })));
}

}  // namespace
}  // namespace isorun::compiler::testing
