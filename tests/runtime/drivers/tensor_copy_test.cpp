// What sim reports of a producer and a consumer that pass one stage between them.
#include "base/error.h"
#include "format/target/matrix_instructions.h"
#include "runtime/drivers/rig.h"

namespace isorun::compiler::testing {
namespace {

using kernel::Builder;
using kernel::Op;
using kernel::Space;
using kernel::Value;
using kernel::Values;

enum class Fault : uint8_t { None, NoWaitForFull, NoWaitForEmpty, EarlyRelease, WrongBytes, SkippedPhase };

constexpr int kSide = 64;
constexpr int kRounds = 2;

/// Sums each row of two tiles times the first eight rows of the same tile.
void write_pipeline(Builder& b, Fault fault) {
  b.add_memory({.element = DType::F16});
  const int sums = b.add_memory({});
  const int tile = b.add_memory({.space = Space::Shared, .element = DType::F16, .elements = int64_t{kSide} * kSide});
  const int barriers = b.add_memory({.space = Space::Shared, .element = DType::U64, .elements = 2});
  for (int scalar = 0; scalar < 4; ++scalar) b.add_argument(DType::I32);
  b.kernel().tensor_maps.push_back({.box = {kSide, kSide}});
  const Value full = b.index(0);
  const Value empty = b.index(1);
  const auto on_barrier = [&](Op op, const kernel::Attribute& attribute, const Values& operands) {
    b.append({.op = op, .memory = barriers, .attribute = attribute, .operands = operands});
  };
  const auto where = [&](ScalarOp test, int thread, FunctionRef<void()> body) {
    b.branch(b.scalar(test, {b.thread_id(), b.index(thread)}), [&] {
      body();
      return Values{};
    });
  };

  where(ScalarOp::Eq, 0, [&] {
    on_barrier(Op::PhaseInit, kernel::Arrivals{1}, {full});
    on_barrier(Op::PhaseInit, kernel::Arrivals{kWarpgroupThreads}, {empty});
  });
  b.append({.op = Op::Barrier});
  where(ScalarOp::Eq, kWarpgroupThreads, [&] {
    for (int round = 0; round < kRounds; ++round) {
      if (fault != Fault::NoWaitForEmpty) on_barrier(Op::PhaseWait, {}, {empty, b.index(round - 1)});
      on_barrier(Op::PhaseArrive, kernel::Arrival{kSide * kSide * (fault == Fault::WrongBytes ? 4 : 2)}, {full});
      b.append({.op = Op::TensorCopy,
                .memory = tile,
                .attribute = kernel::BoxSource{0, barriers},
                .operands = {b.index(0), full, b.build({b.index(0), b.index(int64_t{round} * kSide)})}});
    }
  });
  where(ScalarOp::Lt, kWarpgroupThreads, [&] {
    const kernel::Type type{DType::F32, 4};
    const kernel::WarpgroupForm form{{MatrixUnit::Warpgroup, {kWgmmaM, 8, kSide}, DType::F16, DType::F16}};
    Value total = b.constant(type, 0);
    for (int round = 0; round < kRounds; ++round) {
      if (fault != Fault::NoWaitForFull || round == 0)
        on_barrier(Op::PhaseWait, {}, {full, b.index(fault == Fault::SkippedPhase ? 1 : round)});
      total = b.append(
          {.op = Op::WarpgroupMultiply, .memory = tile, .attribute = form, .operands = {b.index(0), b.index(0), total}},
          {type})[0];
      if (fault == Fault::EarlyRelease) on_barrier(Op::PhaseArrive, kernel::Arrival{}, {empty});
      total = b.append({.op = Op::WarpgroupWait, .attribute = kernel::InFlight{0}, .operands = {total}}, {type})[0];
      if (fault != Fault::EarlyRelease) on_barrier(Op::PhaseArrive, kernel::Arrival{}, {empty});
    }
    b.store(sums, b.thread_id(), b.extract(total, 0));
  });
}

/// The tensor lacks the last eight columns of each tile.
Array run_pipeline(Fault fault) {
  Rig rig("sim:sm_90a");
  rig.load({rig.make_kernel(2 * kWarpgroupThreads, [&](Builder& b) { write_pipeline(b, fault); })});
  const Array tensor = array_of(DType::F16, int64_t{kRounds} * kSide * kSide,
                                [](int64_t i) { return i < int64_t{kSide} * kSide ? 1 : 2; });
  return rig.run(0, 1, {tensor, filled(DType::F32, kWarpgroupThreads)},
                 {0, kSide - 8, Bits{kRounds} * kSide, kSide})[1];
}

TEST(TensorCopies, FillWhatLiesOutsideWithZeros) {
  EXPECT_TRUE(same(run_pipeline(Fault::None), filled(DType::F32, kWarpgroupThreads, (1 + 4) * (kSide - 8))));
}

TEST(TensorCopies, SimReportsEachBrokenHandover) {
  for (const auto& [fault, report] : {std::pair{Fault::NoWaitForFull, "has not been waited for"},
                                      {Fault::NoWaitForEmpty, "a race"},
                                      {Fault::EarlyRelease, "a race"},
                                      {Fault::WrongBytes, "never ends"},
                                      {Fault::SkippedPhase, "could take for another"}}) {
    try {
      run_pipeline(fault);
      ADD_FAILURE() << "nothing was reported in place of: " << report;
    } catch (const DeviceError& error) {
      EXPECT_NE(std::string_view(error.what()).find(report), std::string_view::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace isorun::compiler::testing
