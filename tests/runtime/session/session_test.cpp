#include "runtime/session/session.h"

#include <thread>

#include "base/error.h"
#include "format/module/verify.h"
#include "runtime/session/fake_device.h"
#include "support/files.h"

namespace isorun::runtime {
namespace {

using module::Function;
using module::HostInstruction;
using test::fails_with;
using Ints = std::vector<int32_t>;
using enum module::HostOp;

enum ScalarRegister { kZero, kOne, kFour, kN, kBytes, kCount, kFlag };
enum BufferRegister { kX, kY, kTemporary };
enum LaunchPlace { kXToY, kYInPlace };

HostInstruction op(module::HostOp kind, Ints operands) { return {.op = kind, .a = std::move(operands)}; }

HostInstruction scalar(ScalarOp kind, Ints operands) {
  return {
      .op = Scalar, .scalar = kind, .type = kind == ScalarOp::Lt ? DType::Bool : DType::I64, .a = std::move(operands)};
}

/// A function from i32[n] "x" to i32[n] "y". Its guard works out kBytes.
Function function(std::vector<HostInstruction> body, std::string name = "main") {
  return {.name = std::move(name),
          .inputs = {{"x", DType::I32, {{-1, "n", kN}}, kX}},
          .outputs = {{"y", DType::I32, {{-1, "n", kN}}, kY}},
          .scalars = {0, 1, 4, 0, 0, 0, 0},
          .buffer_count = 3,
          .guard = {scalar(ScalarOp::Mul, {kBytes, kN, kFour})},
          .applies = kOne,
          .body = std::move(body),
          .launches = {{.groups = kN, .buffers = {kX, kY}},
                       {.groups = kN, .buffers = {kY, kY}, .flops = kN, .bytes = kBytes}},
          .messages = {"n is {}, not below {}"}};
}

Function increment() { return function({op(Allocate, {kY, kBytes}), op(Launch, {kXToY})}); }

/// Adds x[0] to each element, one launch at a time.
Function counted_loop() {
  return function({{.op = Read, .type = DType::I32, .a = {kCount, kX, kZero}},
                   op(Take, {kY, kX}),
                   op(JumpUnless, {6, kCount}),
                   op(Launch, {kYInPlace}),
                   scalar(ScalarOp::Sub, {kCount, kCount, kOne}),
                   op(Jump, {2})});
}

HostTensor tensor(const Ints& values) {
  const FreshBytes aligned(values.size() * sizeof(int32_t));
  std::ranges::copy(std::as_bytes(std::span(values)), aligned.writable.begin());
  return {DType::I32, {std::ssize(values)}, aligned.bytes};
}

Ints ints(const Tensor& value) { return test::elements_of<int32_t>(std::get<HostTensor>(value).bytes); }

class SessionTest : public testing::TestWithParam<bool> {
 protected:
  /// Weight 0 is {10, 20}, and is also the initial value of variable 0.
  void load(std::vector<Function> functions) {
    module::Module module = {.executables = {{.code = {{Bytes()}, {{.name = "increment", .writes = {false, true}}}},
                                              .functions = std::move(functions)}},
                             .weights = {{.size = 8, .bytes = tensor({10, 20}).bytes}},
                             .variables = {{"state", DType::I32, {2}, 0}}};
    module::verify(module);
    session_ = std::make_unique<Session>(std::make_shared<module::Module>(module), device_);
  }

  std::vector<Tensor> run(const std::vector<Input>& inputs, const RunOptions& options = {}) {
    return session_->run(inputs, options);
  }

  Ints answer(const Ints& x, const RunOptions& options = {}) { return ints(run({{"x", tensor(x)}}, options)[0]); }

  testing::AssertionResult refuses(const std::vector<Input>& inputs, std::string_view message) {
    return fails_with<UserError>(message, [&] { run(inputs); });
  }

  std::shared_ptr<FakeDevice> device_ = std::make_shared<FakeDevice>(GetParam());
  std::unique_ptr<Session> session_;
};

INSTANTIATE_TEST_SUITE_P(LocalAndRemote, SessionTest, testing::Bool());

TEST_P(SessionTest, ServesEverySize) {
  load({increment()});
  EXPECT_EQ(answer({1, 2, 3}), (Ints{2, 3, 4}));
  EXPECT_EQ(answer({}), Ints{});
  EXPECT_EQ(answer(Ints(1000, 7)), Ints(1000, 8));
  EXPECT_EQ(device_->batches.size(), 2) << "a launch with no groups is skipped";
}

TEST_P(SessionTest, BorrowsAlignedInputsAndWeightsWhereItCan) {
  load({increment()});
  answer({1});
  EXPECT_EQ(device_->uploads, GetParam() ? 2 : 0);
  const HostTensor unaligned = {DType::I32, {1}, tensor({0, 5}).bytes.slice(4, 4)};
  EXPECT_EQ(ints(run({{"x", unaligned}})[0]), Ints{6});
  EXPECT_EQ(device_->uploads, GetParam() ? 3 : 1);
}

TEST_P(SessionTest, OutputsOutliveLaterRunsAndTheSession) {
  load({increment()});
  std::vector<Tensor> kept;
  for (int i = 0; i < 100; ++i) kept.push_back(run({{"x", tensor({i})}})[0]);
  session_.reset();
  for (int i = 0; i < 100; ++i) EXPECT_EQ(ints(kept[i]), Ints{i + 1});
}

TEST_P(SessionTest, OutputsNeverShareMemoryWithInputsOrEachOther) {
  Function twice = function({op(Share, {kY, kX})});
  twice.outputs.push_back(twice.outputs[0]);
  load({twice});
  const HostTensor x = tensor({4, 5});
  const std::vector<Tensor> outputs = run({{"x", x}});
  const auto start = [&](int place) { return std::get<HostTensor>(outputs[place]).bytes.data(); };
  EXPECT_TRUE(start(0) != start(1) && start(0) != x.bytes.data() && start(1) != x.bytes.data());
  EXPECT_EQ(ints(outputs[0]), (Ints{4, 5}));
  EXPECT_EQ(ints(outputs[1]), (Ints{4, 5}));
}

TEST_P(SessionTest, DeviceOutputsFeedBackWithoutCopies) {
  load({increment()});
  Tensor state = session_->to_device(tensor({0, 100}));
  const int uploads = device_->uploads;
  for (int i = 0; i < 50; ++i) state = run({{"x", state}}, {.outputs_on_device = true})[0];
  EXPECT_EQ(ints(session_->to_host(std::get<DeviceTensor>(state))), (Ints{50, 150}));
  EXPECT_EQ(device_->uploads, uploads);
  EXPECT_EQ(device_->copies, 0);
}

TEST_P(SessionTest, TakeNeverWritesTheCallersMemory) {
  load({counted_loop()});
  const HostTensor host = tensor({3, 10});
  const DeviceTensor resident = session_->to_device(host);
  EXPECT_EQ(ints(run({{"x", host}})[0]), (Ints{6, 13}));
  EXPECT_EQ(ints(run({{"x", resident}})[0]), (Ints{6, 13}));
  EXPECT_EQ(ints(host), (Ints{3, 10}));
  EXPECT_EQ(ints(session_->to_host(resident)), (Ints{3, 10}));
}

TEST_P(SessionTest, TakeCopiesOnlySharedMemory) {
  const auto taking = [](HostInstruction between, const char* name) {
    return function(
        {op(Allocate, {kY, kBytes}), op(Launch, {kXToY}), between, op(Take, {kY, kY}), op(Launch, {kYInPlace})}, name);
  };
  load({taking(op(Release, {kTemporary}), "alone"), taking(op(Slice, {kTemporary, kY, kZero, kFour}), "shared")});
  EXPECT_EQ(answer({1}, {.entry = "alone"}), Ints{3});
  EXPECT_EQ(device_->copies, 0);
  EXPECT_EQ(answer({1}, {.entry = "shared"}), Ints{3});
  EXPECT_EQ(device_->copies, 1);
  EXPECT_TRUE(fails_with<UserError>("alone, shared", [&] { answer({1}, {.entry = "other"}); }));
}

TEST_P(SessionTest, LongLoopsGoInBoundedBatches) {
  load({counted_loop()});
  EXPECT_EQ(answer({10000}), Ints{20000});
  for (const Batch& batch : device_->batches) EXPECT_LE(batch.dispatches.size(), 512);
}

TEST_P(SessionTest, RepeatedRunsSubmitTheSameBatch) {
  load({increment()});
  const DeviceTensor x = session_->to_device(tensor({1, 2}));
  for (int i = 0; i < 40; ++i) run({{"x", x}});
  for (const Batch& batch : device_->batches) EXPECT_EQ(batch, device_->batches[0]);
}

TEST_P(SessionTest, VariablesLastUntilResetAndSurviveFailedRuns) {
  load({function({op(ReadVariable, {kTemporary, 0}),
                  op(Take, {kY, kTemporary}),
                  op(Launch, {kYInPlace}),
                  op(WriteVariable, {0, kY}),
                  {.op = Read, .type = DType::I32, .a = {kFlag, kX, kZero}},
                  op(Check, {kFlag, 0, kN, kFour})})});
  EXPECT_EQ(answer({1, 1}), (Ints{11, 21}));
  EXPECT_TRUE(refuses({{"x", tensor({0, 0})}}, "n is 2, not below 4"));
  EXPECT_EQ(answer({1, 1}), (Ints{12, 22}));
  session_->reset();
  EXPECT_EQ(answer({1, 1}), (Ints{11, 21}));
}

TEST_P(SessionTest, ACheckpointFollowsALargeLaunchAndMayEndTheRun) {
  Function large = function({op(Take, {kY, kX}), op(Launch, {kYInPlace}), op(Launch, {kYInPlace})});
  large.scalars[kCount] = Bits{1} << 40;
  large.launches[kYInPlace].flops = kCount;
  load({large});
  const auto reenter = [&] { session_->reset(); };
  EXPECT_TRUE(fails_with<UserError>("within its own run", [&] { run({{"x", tensor({1})}}, {.checkpoint = reenter}); }));
  EXPECT_EQ(device_->batches.at(0).dispatches.size(), 1);
  EXPECT_EQ(answer({1}), Ints{3});
}

TEST_P(SessionTest, AVariableCopiesTheCallersMemory) {
  load({function({op(ReadVariable, {kY, 0}), op(WriteVariable, {0, kX})})});
  const HostTensor x = tensor({1, 2});
  run({{"x", x}});
  std::memset(const_cast<std::byte*>(x.bytes.data()), 0, x.bytes.size());
  EXPECT_EQ(answer({0, 0}), (Ints{1, 2}));
}

TEST_P(SessionTest, TakesTheFirstSpecializationThatFits) {
  Function pairs = function({op(Weight, {kY, 0})});
  pairs.inputs[0].shape = pairs.outputs[0].shape = {{2}};
  Function small = function({op(Share, {kY, kX})});
  small.guard.push_back(scalar(ScalarOp::Lt, {kFlag, kN, kFour}));
  small.applies = kFlag;
  load({pairs, small, increment()});
  EXPECT_EQ(answer({0, 0}), (Ints{10, 20}));
  EXPECT_EQ(answer({0, 0, 0}), Ints(3, 0));
  EXPECT_EQ(answer({0, 0, 0, 0}), Ints(4, 1));
}

TEST_P(SessionTest, AnInputThatIsLeftOutTakesItsDefault) {
  Function form = increment();
  form.inputs[0].default_weight = 0;
  form.inputs[0].default_shape = {2};
  load({form});
  EXPECT_EQ(ints(run({})[0]), (Ints{11, 21}));
  EXPECT_EQ(answer({5}), Ints{6});
}

TEST_P(SessionTest, WrongInputsAreExplained) {
  Function form = increment();
  form.inputs.push_back({"w", DType::I32, {{-1, "n", kN}, {1}}, kTemporary});
  load({form});
  const Input x = {"x", tensor({1, 2})};
  const auto w = [](DType type, std::vector<int64_t> shape) {
    return Input{"w", HostTensor{type, shape, tensor({1, 2}).bytes}};
  };
  EXPECT_TRUE(refuses({x}, "missing input: \"w\" i32[n,1]"));
  EXPECT_TRUE(refuses({x, x}, "\"x\" is given twice"));
  EXPECT_TRUE(refuses({{"z", x.tensor}}, "no input \"z\"; its inputs are: \"x\" i32[n]"));
  EXPECT_TRUE(refuses({x, w(DType::F32, {2, 1})}, "element type: given f32[2,1], expected i32[n,1]"));
  EXPECT_TRUE(refuses({x, w(DType::I32, {2})}, "rank must be 2"));
  EXPECT_TRUE(refuses({x, w(DType::I32, {1, 2})}, "dimension 1 must be 1"));
  EXPECT_TRUE(refuses({x, w(DType::I32, {3, 1})}, "\"w\" i32[3,1] must equal dimension 0 of \"x\" i32[2]"));
  EXPECT_TRUE(refuses({{"x", tensor({1})}, w(DType::I32, {1, 1})}, "its 8 bytes do not match"));
  EXPECT_EQ(ints(run({w(DType::I32, {2, 1}), x})[0]), (Ints{2, 3}));
}

TEST_P(SessionTest, ProfilesSumTheCallsOfALaunch) {
  load({counted_loop()});
  Profile profile;
  EXPECT_EQ(answer({3, 0}, {.profile = &profile}), (Ints{6, 3}));
  ASSERT_EQ(profile.size(), 1);
  EXPECT_EQ(profile[0].kernel->name, "increment");
  EXPECT_EQ(profile[0].calls, 3);
  EXPECT_EQ(profile[0].flops, 6);
  EXPECT_EQ(profile[0].bytes, 24);
}

TEST_P(SessionTest, ThreadsShareASession) {
  load({increment()});
  std::vector<std::jthread> threads;
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back([this, id] {
      for (int i = 1; i < 50; ++i) EXPECT_EQ(answer(Ints(i, id)), Ints(i, id + 1));
    });
  }
}

TEST(ChooseExecutable, TakesTheRichestThatRunsAndNamesMissingFeatures) {
  const module::Module module = {.executables = {{.target = {.name = "low", .features = {"sse"}}},
                                                 {.target = {.name = "mid", .features = {"avx2", "sse"}}},
                                                 {.target = {.name = "top", .features = {"avx2", "avx512f", "sse"}}}}};
  const DeviceInfo device = {.id = "cpu:0", .target = {.features = {"avx2", "sse"}}};
  EXPECT_EQ(choose_executable(module, device).target.name, "mid");
  EXPECT_EQ(choose_executable(module, device, "low").target.name, "low");
  EXPECT_TRUE(fails_with<DeviceError>("lacks avx512f", [&] { choose_executable(module, device, "top"); }));
  EXPECT_TRUE(fails_with<DeviceError>("no code for device cuda, only for cpu:low",
                                      [&] { choose_executable(module, {.target = {.kind = DeviceKind::Cuda}}); }));
}

}  // namespace
}  // namespace isorun::runtime
