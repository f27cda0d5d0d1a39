#include <isorun/isorun.hpp>
#include <mutex>
#include <thread>

#include "format/module/file.h"
#include "support/files.h"
#include "tools/cli/tiny_model.h"

namespace isorun {
namespace {

using test::contains;
using test::fails_with;
using Floats = std::vector<float>;

const Floats kInput = {1, 2, 3, 4};
const Floats kOutput = {11, 42, 33, 84};

Model tiny_model() {
  const std::string bytes = test::tiny_model();
  return Model::from_bytes(bytes.data(), bytes.size(), "tiny.onnx");
}

Session open(const Model& model, const std::string& device = "cpu") {
  Options options;
  options.set_device(device);
  options.set_cache("");
  return Session(model, options);
}

Tensor wrap(const std::vector<int64_t>& shape) { return Tensor::wrap(ISORUN_F32, shape, kInput.data(), 16); }

Floats floats_of(const Tensor& tensor) {
  const Tensor host = tensor.to_host();
  const auto* first = static_cast<const float*>(host.data());
  const size_t count = host.byte_size() / sizeof(float);
  return {first, first + count};
}

/// Its entry point "store" puts x in a variable, which starts as kOutput, and "fetch" gives that as y.
Model stateful_model(const test::ScratchFolder& folder) {
  using enum module::HostOp;
  const std::string path = folder / "stateful.isorun";
  tiny_model().compile({"vm"}).save(path);
  module::Module stateful = module::read_module(map_file(path), path);
  stateful.weights = {{.size = 16, .bytes = Bytes(nullptr, std::as_bytes(std::span(kOutput)))}};
  stateful.variables = {{"state", DType::F32, {4}, 0}};
  module::Function store{.name = "store", .scalars = {1}, .buffer_count = 1};
  module::Function fetch{.name = "fetch", .scalars = {1}, .buffer_count = 1};
  store.inputs = {{"x", DType::F32, {{4}}}};
  store.body = {{.op = WriteVariable, .a = {0, 0}}};
  fetch.outputs = {{"y", DType::F32, {{4}}}};
  fetch.body = {{.op = ReadVariable, .a = {0, 0}}};
  stateful.executables[0].functions = {store, fetch};
  OutputFile file(path);
  module::write_module(stateful, file);
  return Model::from_file(path);
}

TEST(Api, EntryPointsShareVariablesUntilReset) {
  const test::ScratchFolder folder;
  const Model model = stateful_model(folder);
  Session store = open(model, "vm");
  EXPECT_EQ(store.entry_names(), (std::vector<std::string>{"store", "fetch"}));
  EXPECT_TRUE(fails_with<Error>("the model has: store, fetch", [&] { store.for_entry("other"); }));
  Session fetch = store.for_entry("fetch");
  EXPECT_TRUE(fetch.inputs().empty());

  store.run({{"x", wrap({4})}});
  EXPECT_EQ(floats_of(fetch.run({})[0]), kInput);
  EXPECT_EQ(floats_of(open(model, "vm").for_entry("fetch").run({})[0]), kOutput);
  store.reset();
  EXPECT_EQ(floats_of(fetch.run({})[0]), kOutput);
}

TEST(Api, OutputsOutliveTheirSessionAndModel) {
  const std::vector<Tensor> outputs = open(tiny_model()).run({{"x", wrap({2, 2})}});
  EXPECT_EQ(outputs[0].type(), ISORUN_F32);
  EXPECT_EQ(outputs[0].shape(), (std::vector<int64_t>{2, 2}));
  EXPECT_EQ(floats_of(outputs[0]), kOutput);
}

TEST(Api, EightThreadsShareASessionAndItsThreadPool) {
  for (const char* device : {"cpu", "vm", "sim:sm_80"}) {
    Options options;
    options.set_device(device);
    options.set_cache("");
    options.set_threads(4);
    Session session(tiny_model(), options);
    std::vector<std::jthread> threads;
    for (int id = 0; id < 8; ++id) {
      threads.emplace_back([&session, id] {
        for (const int64_t rows : {1 + id, 40000 + id, 7, 30000}) {
          const Floats x(2 * rows, static_cast<float>(id));
          Floats y;
          for (int64_t row = 0; row < rows; ++row) y.insert(y.end(), {11 * x[0], 21 * x[0]});
          const Tensor input = Tensor::wrap(ISORUN_F32, {rows, 2}, x.data(), x.size() * sizeof(float));
          EXPECT_TRUE(floats_of(session.run({{"x", input}})[0]) == y) << rows << " rows in thread " << id;
        }
      });
    }
  }
}

TEST(Api, ThreadsRunDonateCancelCloneAndFreeAtOnce) {
  for (const char* device : {"cpu", "sim:sm_80"}) {
    Options options;
    options.set_device(device);
    options.set_threads(3);
    Session session(tiny_model(), options);
    const Floats ones(2 * 30000, 1);
    const Tensor input = Tensor::wrap(ISORUN_F32, {30000, 2}, ones.data(), ones.size() * sizeof(float));
    const Tensor shared = std::move(session.run_on_device({{"x", input}})[0]);
    std::mutex mutex;
    // Each thread frees what another made.
    std::vector<Tensor> passed_on;
    std::vector<std::jthread> threads;
    for (int id = 0; id < 8; ++id) {
      threads.emplace_back([&, id] {
        for (int round = 0; round < 6; ++round) {
          Session own = id % 2 == 0 ? session.clone() : session.for_entry("main");
          const std::vector<Tensor> first = own.run_on_device({{"x", shared}});
          const RunOptions cancelled{.should_stop = [](void*) { return 1; }};
          EXPECT_TRUE(fails_with<Error>("interrupted", [&] { own.run({{"x", first[0], true}}, cancelled); }));
          std::vector<Tensor> second = own.run_on_device({{"x", first[0], true}});
          EXPECT_EQ(floats_of(second[0]).back(), 21 * 21 * 21);
          EXPECT_TRUE(fails_with<Error>("donated", [&] { first[0].to_host(); }));
          const std::lock_guard lock(mutex);
          passed_on.swap(second);
        }
      });
    }
  }
}

TEST(Api, AnOutputGoesIntoItsDestination) {
  Floats y(4);
  const Tensor destination = Tensor::wrap(ISORUN_F32, {2, 2}, y.data(), 16);
  Session session = open(tiny_model());
  EXPECT_EQ(session.run({{"x", wrap({2, 2})}}, {.destinations = {&destination}}).at(0).get(), nullptr);
  EXPECT_EQ(y, kOutput);
  const isorun_run unsized = {};
  isorun_tensor* output = nullptr;
  EXPECT_EQ(isorun_session_execute(session.get(), &unsized, &output, 1), ISORUN_INVALID);
}

TEST(Api, AClonesVariablesAreItsOwn) {
  const test::ScratchFolder folder;
  Session store = open(stateful_model(folder), "vm");
  Session clone = store.clone();
  store.run({{"x", wrap({4})}}, {.donate_variables = true});
  EXPECT_EQ(floats_of(store.for_entry("fetch").run({})[0]), kInput);
  EXPECT_EQ(floats_of(clone.for_entry("fetch").run({})[0]), kOutput);
}

TEST(Api, DescribesPorts) {
  const Session session = open(tiny_model());
  const Port input = session.inputs().at(0);
  EXPECT_STREQ(input.name(), "x");
  EXPECT_EQ(input.shape(), (std::vector<int64_t>{-1, 2}));
  EXPECT_STREQ(input.dimension_name(0), "n");
  EXPECT_FALSE(input.has_default());
  EXPECT_STREQ(session.outputs().at(0).name(), "y");
}

TEST(Api, ASavedModuleRunsOnEachOfItsTargets) {
  const test::ScratchFolder folder;
  tiny_model().compile({"cpu", "vm"}).save(folder / "tiny.isorun");
  const Model module = Model::from_file(folder / "tiny.isorun");
  for (const char* device : {"cpu", "vm", "auto"}) {
    EXPECT_EQ(floats_of(open(module, device).run({{"x", wrap({2, 2})}})[0]), kOutput) << device;
  }
  EXPECT_TRUE(fails_with<Error>("compiled module", [&] { module.compile({"cpu"}); }));
  EXPECT_TRUE(fails_with<Error>("compile the model", [&] { tiny_model().save(folder / "source"); }));
}

TEST(Api, DeviceOutputsFeedSessionsOnThatDeviceOnly) {
  Session session = open(tiny_model(), "sim:sm_80");
  const std::vector<Tensor> first = session.run_on_device({{"x", wrap({2, 2})}});
  EXPECT_STREQ(first[0].device(), session.device());
  EXPECT_EQ(first[0].data(), nullptr);
  const Floats twice = {121, 882, 363, 1764};
  EXPECT_EQ(floats_of(session.run_on_device({{"x", first[0]}})[0]), twice);
  EXPECT_EQ(floats_of(open(tiny_model(), "sim:sm_80").run({{"x", first[0]}})[0]), twice);
  EXPECT_TRUE(fails_with<Error>("input \"x\" is on sim", [&] { open(tiny_model()).run({{"x", first[0]}}); }));
}

TEST(Api, ASessionStaysUsableAfterBadInputs) {
  Session session = open(tiny_model());
  EXPECT_TRUE(fails_with<Error>("no input \"z\"", [&] { session.run({{"z", wrap({2, 2})}}); }));
  EXPECT_TRUE(fails_with<Error>("given f32[4], expected f32[n,2]", [&] { session.run({{"x", wrap({4})}}); }));
  EXPECT_EQ(floats_of(session.run({{"x", wrap({2, 2})}})[0]), kOutput);
}

TEST(Api, BadArgumentsGiveAStatusAndAMessage) {
  isorun_session* session = nullptr;
  EXPECT_EQ(isorun_session_create(nullptr, nullptr, &session), ISORUN_INVALID);
  EXPECT_TRUE(contains(isorun_last_error(), "\"model\" is NULL"));
  EXPECT_EQ(session, nullptr);
  EXPECT_EQ(isorun_session_run(open(tiny_model()).get(), nullptr, nullptr, 0, nullptr, 0), ISORUN_INVALID);
  EXPECT_TRUE(contains(isorun_last_error(), "room for 0 outputs"));
  EXPECT_TRUE(fails_with<Error>("16 bytes are not a f32[3]", [] { wrap({3}); }));
  EXPECT_TRUE(fails_with<Error>("f32[-4]", [] { wrap({-4}); }));
  EXPECT_TRUE(fails_with<Error>("no element type 99", [] { Tensor::wrap(99, {0}, nullptr, 0); }));
  EXPECT_TRUE(fails_with<Error>("cannot be wrapped", [] { Tensor::wrap(ISORUN_U8, {0}, nullptr, 0, "vulkan"); }));
  EXPECT_TRUE(fails_with<Error>("threads is -1", [] { Options().set_threads(-1); }));
}

TEST(Api, StringsKeepTheirBytes) {
  const Tensor tensor = Tensor::from_strings({3}, {"one", "", "three"});
  EXPECT_EQ(tensor.type(), ISORUN_STRING);
  EXPECT_EQ(tensor.shape(), std::vector<int64_t>{3});
  EXPECT_EQ(tensor.string(0), "one");
  EXPECT_EQ(tensor.string(1), "");
  EXPECT_TRUE(fails_with<Error>("has no string 3", [&] { tensor.string(3); }));
}

}  // namespace
}  // namespace isorun
