#include "compiler/schedule/ordered/compiled.h"

#include <algorithm>

#include "base/format.h"
#include "compiler/pipeline/compile.h"
#include "runtime/drivers/registry.h"

namespace isorun::compiler::testing {
namespace {

std::string test_name(const ::testing::TestParamInfo<std::string>& device) {
  std::string name = device.param;
  std::ranges::replace(name, ':', '_');
  return name;
}

}  // namespace

Compiled::Compiled(const std::string& device, FunctionRef<tensor::Tensors(tensor::Builder&)> build) {
  tensor::Program program{.functions = {{.name = "main"}}};
  tensor::Builder builder(program.functions[0]);
  for (const tensor::Tensor& output : build(builder)) builder.output({.name = format("output{}", output.id)}, output);
  const runtime::DeviceName name = runtime::parse_device_name(device);
  session_ = std::make_unique<runtime::Session>(
      std::make_shared<module::Module>(compiler::compile(program, {runtime::find_target(name)}, {})),
      runtime::open_device(name));
}

std::vector<HostTensor> Compiled::run(const std::vector<HostTensor>& inputs) {
  std::vector<runtime::Input> named;
  for (const HostTensor& input : inputs) named.push_back({std::to_string(named.size()), input});
  std::vector<HostTensor> outputs;
  for (const runtime::Tensor& output : session_->run(named)) outputs.push_back(std::get<HostTensor>(output));
  return outputs;
}

void Schedules::SetUp() {
  const runtime::Backend backend = runtime::survey(runtime::parse_device_name(GetParam()).kind);
  if (backend.devices.empty()) GTEST_SKIP() << backend.problem;
}

void Schedules::for_sizes(const std::vector<Size>& open, const std::vector<Size>& fixed, Build build,
                          FunctionRef<void(Compiled&, Size)> check) {
  Compiled general(GetParam(), [&](tensor::Builder& b) {
    const Expr rows = b.input_size(2);
    return build(b, rows, b.input_size(100));
  });
  for (const Size size : open) {
    SCOPED_TRACE(format("open size {} x {}", size.rows, size.length));
    check(general, size);
  }
  for (const Size size : fixed) {
    SCOPED_TRACE(format("fixed size {} x {}", size.rows, size.length));
    Compiled special(GetParam(), [&](tensor::Builder& b) { return build(b, size.rows, size.length); });
    check(special, size);
  }
}

INSTANTIATE_TEST_SUITE_P(Ordered, Schedules,
                         ::testing::Values("cpu", "vm", "sim:sm_90", "sim:gfx942", "sim:gfx1100", "sim:min", "vulkan",
                                           "cuda", "hip"),
                         test_name);

}  // namespace isorun::compiler::testing
