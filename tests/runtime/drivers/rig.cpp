#include "runtime/drivers/rig.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/emit/bytecode/emit.h"
#include "compiler/emit/llvm/emit.h"
#include "compiler/emit/spirv/emit.h"
#include "compiler/legalize/legalize.h"
#include "runtime/drivers/registry.h"

namespace isorun::compiler::testing {
namespace {

emit::Emitter emitter_for(const Target& target) {
  if (target.kind == DeviceKind::Cpu || target.kind == DeviceKind::Cuda || target.kind == DeviceKind::Hip) {
    return emit::emit_llvm;
  }
  if (target.kind == DeviceKind::Vulkan || target.kind == DeviceKind::Metal) return emit::emit_spirv;
  return emit::emit_bytecode;
}

std::string test_name(const ::testing::TestParamInfo<std::string>& device) {
  std::string name = device.param;
  std::ranges::replace(name, ':', '_');
  return name;
}

}  // namespace

Array array_of(DType type, int64_t count, FunctionRef<double(int64_t)> element) {
  Array array{type};
  for (int64_t i = 0; i < count; ++i) array.elements.push_back(from_double(type, element(i)));
  return array;
}

Array filled(DType type, int64_t count, double value) {
  return {type, std::vector<Bits>(count, from_double(type, value))};
}

::testing::AssertionResult same(const Array& actual, const Array& expected) {
  if (actual == expected) return ::testing::AssertionSuccess();
  std::string text = format("{}[{}] for {}[{}]", to_string(actual.type), actual.elements.size(),
                            to_string(expected.type), expected.elements.size());
  for (size_t i = 0, shown = 0; i < std::min(actual.elements.size(), expected.elements.size()) && shown < 5; ++i) {
    if (actual.elements[i] == expected.elements[i]) continue;
    text += format("; [{}] is {}, not {}", i, scalar_to_string(actual.type, actual.elements[i]),
                   scalar_to_string(expected.type, expected.elements[i]));
    ++shown;
  }
  return ::testing::AssertionFailure() << text;
}

Rig::Rig(const std::string& device)
    : target_(runtime::find_target(runtime::parse_device_name(device))),
      device_(runtime::open_device(runtime::parse_device_name(device))) {}

kernel::Kernel Rig::make_kernel(int threads, FunctionRef<void(kernel::Builder&)> build) const {
  kernel::Kernel kernel{
      .name = "test", .threads = target_.has_workgroups() ? threads : 1, .index_type = target_.index_type};
  kernel::Builder builder(kernel);
  build(builder);
  verify(kernel);
  return kernel;
}

void Rig::load(const std::vector<kernel::Kernel>& kernels) {
  std::vector<kernel::Kernel> legal;
  for (const kernel::Kernel& kernel : kernels) verify(legal.emplace_back(legalize::legalize(kernel, target_)));
  queue_.reset();
  program_.reset();
  code_ = emitter_for(target_)(legal, target_, {});
  program_ = device_->load(code_, target_);
  queue_ = program_->create_queue();
}

runtime::Range Rig::upload(const Array& array) {
  const size_t size = byte_size(array.type);
  std::vector<std::byte> bytes(array.elements.size() * size);
  for (size_t i = 0; i < array.elements.size(); ++i) store_scalar(array.type, array.elements[i], &bytes[i * size]);
  if (bytes.empty()) return {};
  // At an offset, as buffers in an arena are.
  const size_t offset = kernel::kBufferAlignment;
  const runtime::Range range{memories_.emplace_back(device_->allocate(bytes.size() + 2 * offset)).get(), offset,
                             bytes.size()};
  queue_->upload(bytes, range);
  return range;
}

Array Rig::download(const runtime::Range& range, DType type) {
  std::vector<std::byte> bytes(range.size);
  if (!bytes.empty()) queue_->download(range, bytes);
  Array array{type};
  for (size_t i = 0; i < bytes.size(); i += byte_size(type)) array.elements.push_back(load_scalar(type, &bytes[i]));
  return array;
}

std::vector<Array> Rig::run(int kernel, int64_t groups, const std::vector<Array>& buffers,
                            const std::vector<Bits>& scalars) {
  runtime::Batch batch{.dispatches = {{.kernel = kernel, .groups = groups}}, .scalars = scalars};
  for (const Array& buffer : buffers) batch.buffers.push_back(upload(buffer));
  queue_->submit(batch);
  std::vector<Array> results;
  for (size_t i = 0; i < buffers.size(); ++i) results.push_back(download(batch.buffers[i], buffers[i].type));
  return results;
}

void OnDevice::SetUp() {
  const runtime::Backend backend = runtime::survey(runtime::parse_device_name(GetParam()).kind);
  if (backend.devices.empty()) GTEST_SKIP() << backend.problem;
  rig_ = std::make_unique<Rig>(GetParam());
}

kernel::Value global_id(kernel::Builder& b) {
  if (b.kernel().threads == 1) return b.group_id();
  return plus(b, times(b, b.group_id(), b.kernel().threads), b.thread_id());
}

INSTANTIATE_TEST_SUITE_P(Drivers, OnDevice,
                         ::testing::Values("cpu", "vm", "sim", "sim:min", "vulkan", "vulkan:min", "cuda", "hip"),
                         test_name);

}  // namespace isorun::compiler::testing
