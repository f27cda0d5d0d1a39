#include "runtime/drivers/rig.h"

namespace isorun::compiler::testing {
namespace {

using enum ScalarOp;
using kernel::Builder;
using kernel::Op;
using kernel::Space;
using kernel::Value;
using kernel::Values;

constexpr int kThreads = 64;

TEST_P(OnDevice, SharedMemoryPassesValuesRoundAGroup) {
  const int threads = target().has_workgroups() ? kThreads : 1;
  for (const DType type : {DType::U8, DType::F16, DType::F32, DType::I64}) {
    rig_->load({rig_->make_kernel(threads, [&](Builder& b) {
      const int data = b.add_memory({.element = type});
      const int ring = b.add_memory({.space = Space::Shared, .element = type, .elements = threads});
      const Value thread = threads > 1 ? b.thread_id() : b.index(0);
      const Values last = b.loop(b.index(3), {b.load(data, global_id(b))}, [&](Value, const Values& x) {
        b.store(ring, thread, x[0]);
        if (threads > 1) b.append({.op = Op::Barrier});
        const Value next = b.load(ring, modulo(b, plus(b, thread, 11), threads));
        if (threads > 1) b.append({.op = Op::Barrier});
        return Values{next};
      });
      b.store(data, global_id(b), last[0]);
    })});
    EXPECT_TRUE(
        same(rig_->run(0, 3, {array_of(type, 3 * threads, [](int64_t i) { return i; })})[0],
             array_of(type, 3 * threads, [&](int64_t i) { return i / threads * threads + (i + 33) % threads; })));
  }
}

TEST_P(OnDevice, ShufflesExchangeValuesOfAnyWidth) {
  if (!target().has(feature::kSubgroupShuffle)) GTEST_SKIP() << "no shuffles";
  const int distance = target().subgroup_size / 2 + 1;
  for (const DType type : {DType::Bool, DType::I8, DType::F16, DType::F32, DType::I64, DType::F64}) {
    rig_->load({rig_->make_kernel(kThreads, [&](Builder& b) {
      const int data = b.add_memory({.element = type});
      const Value value = b.load(data, global_id(b));
      b.store(data, global_id(b),
              b.append({.op = Op::ShuffleXor, .attribute = kernel::XorDistance{distance}, .operands = {value}},
                       {{type}})[0]);
    })});
    const auto element = [](int64_t i) { return i % 3 * (60 - i); };
    EXPECT_TRUE(same(rig_->run(0, 2, {array_of(type, 2 * kThreads, element)})[0],
                     array_of(type, 2 * kThreads, [&](int64_t i) { return element(i ^ distance); })));
  }
}

/// One warp for each 16x8 tile of a product of row-major matrices, which come through shared memory in two batches.
struct TensorCoreProduct {
  static constexpr int kRows = 32;
  static constexpr int kDepth = 32;
  static constexpr int kColumns = 8;
  /// The rest of the left matrix is filled with zeros by masked copies.
  static constexpr int kPresentRows = 27;

  DType type;

  void build(Builder& b) const {
    const int left = b.add_memory({.element = type});
    const int right = b.add_memory({.element = type});
    const int output = b.add_memory({});
    const int left_tile = b.add_memory({.space = Space::Shared, .element = type, .elements = kRows * kDepth});
    const int right_tile = b.add_memory({.space = Space::Shared, .element = type, .elements = kDepth * kColumns});
    const Value thread = b.thread_id();
    const auto copy = [&](int to, int from, Value position, int count, Value mask) {
      b.append({.op = Op::AsyncCopy,
                .memory = to,
                .attribute = kernel::CopySource{from, count},
                .operands = {position, position, mask}});
    };
    for (int64_t step = 0; step < 2; ++step) {
      const Value row = over(b, thread, 2);
      copy(left_tile, left, plus(b, times(b, row, kDepth), plus(b, times(b, modulo(b, thread, 2), 8), 16 * step)), 8,
           below(b, row, kPresentRows));
      copy(right_tile, right, plus(b, times(b, thread, 2), step * 16 * kColumns), 2, below(b, thread, kThreads));
      b.append({.op = Op::AsyncCommit});
    }
    const Value lane = modulo(b, thread, 32);
    const Value first_row = times(b, over(b, thread, 32), 16);
    Value sums = b.constant({DType::F32, 4}, from_double(DType::F32, 1));
    for (int64_t step = 0; step < 2; ++step) {
      b.append({.op = Op::AsyncWait, .attribute = kernel::InFlight{static_cast<int>(1 - step)}});
      b.append({.op = Op::Barrier});
      const Value left_row = times(b, plus(b, first_row, modulo(b, lane, 16)), kDepth);
      const Value left_position = plus(b, left_row, plus(b, times(b, over(b, lane, 16), 8), 16 * step));
      const Value right_position = times(b, plus(b, modulo(b, lane, 16), 16 * step), kColumns);
      const Value x = b.append(
          {.op = Op::MatrixLoad, .memory = left_tile, .attribute = kernel::Orientation{}, .operands = {left_position}},
          {{type, 8}})[0];
      const Value y = b.append({.op = Op::MatrixLoad,
                                .memory = right_tile,
                                .attribute = kernel::Orientation{true},
                                .operands = {right_position}},
                               {{type, 4}})[0];
      sums = b.multiply({MatrixUnit::Warp, {16, 8, 16}, type, type}, x, y, sums);
    }
    const Value position = plus(b, times(b, first_row, kColumns), times(b, lane, 2));
    b.store(output, position, b.extract(sums, 0, 2), {}, 2);
    b.store(output, plus(b, position, 8 * kColumns), b.extract(sums, 2, 2), {}, 2);
  }
};

TEST_P(OnDevice, TensorCoresMultiplyMatrices) {
  if (!target().has(feature::kWarpMatrix) || !target().has(feature::kAsyncCopy)) GTEST_SKIP() << "no tensor cores";
  using Product = TensorCoreProduct;
  const auto left = [](int64_t i) { return i * i % 17 - 8; };
  const auto right = [](int64_t i) { return i * 5 % 23 - 11; };
  const Array expected = array_of(DType::F32, Product::kRows * Product::kColumns, [&](int64_t i) {
    const int64_t row = i / Product::kColumns;
    int64_t sum = 1;
    for (int64_t k = 0; k < Product::kDepth && row < Product::kPresentRows; ++k) {
      sum += left(row * Product::kDepth + k) * right(k * Product::kColumns + i % Product::kColumns);
    }
    return sum;
  });
  for (const DType type : {DType::F16, DType::BF16}) {
    rig_->load({rig_->make_kernel(kThreads, [&](Builder& b) { Product{type}.build(b); })});
    const std::vector<Array> buffers = {array_of(type, Product::kPresentRows * Product::kDepth, left),
                                        array_of(type, Product::kDepth * Product::kColumns, right),
                                        filled(DType::F32, std::ssize(expected.elements))};
    EXPECT_TRUE(same(rig_->run(0, 1, buffers)[2], expected));
  }
}

}  // namespace
}  // namespace isorun::compiler::testing
