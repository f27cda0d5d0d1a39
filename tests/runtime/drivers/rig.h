#pragma once

#include <gtest/gtest.h>

#include "compiler/ir/kernel/builder.h"
#include "runtime/device/device.h"

namespace isorun::compiler::testing {

/// A buffer's contents on the host.
struct Array {
  DType type = DType::F32;
  std::vector<Bits> elements;

  bool operator==(const Array&) const = default;
};

Array array_of(DType type, int64_t count, FunctionRef<double(int64_t)> element);
Array filled(DType type, int64_t count, double value = 0);
/// Names the first elements that differ.
::testing::AssertionResult same(const Array& actual, const Array& expected);

/// Takes hand-built kernels through legalisation and a device's emitter, and runs them there.
class Rig {
 public:
  explicit Rig(const std::string& device);

  const Target& target() const { return target_; }
  runtime::Device& device() { return *device_; }
  runtime::Queue& queue() { return *queue_; }

  /// A kernel that `build` fills in.
  kernel::Kernel make_kernel(int threads, FunctionRef<void(kernel::Builder&)> build) const;
  /// Replaces the kernels loaded before.
  void load(const std::vector<kernel::Kernel>& kernels);

  /// The memory lasts as long as the rig.
  runtime::Range upload(const Array& array);
  Array download(const runtime::Range& range, DType type);

  /// Launches a loaded kernel, and gives its buffers afterwards.
  std::vector<Array> run(int kernel, int64_t groups, const std::vector<Array>& buffers,
                         const std::vector<Bits>& scalars = {});

 private:
  Target target_;
  std::shared_ptr<runtime::Device> device_;
  std::vector<std::shared_ptr<runtime::Memory>> memories_;
  module::Code code_;
  std::unique_ptr<runtime::Program> program_;
  std::unique_ptr<runtime::Queue> queue_;
};

/// A test that runs on each device, and is skipped for a GPU that this machine lacks.
class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  const Target& target() const { return rig_->target(); }

  std::unique_ptr<Rig> rig_;
};

/// Index arithmetic in few words.
inline kernel::Value plus(kernel::Builder& b, kernel::Value x, kernel::Value y) {
  return b.scalar(ScalarOp::Add, {x, y});
}
inline kernel::Value plus(kernel::Builder& b, kernel::Value x, int64_t y) { return plus(b, x, b.index(y)); }
inline kernel::Value times(kernel::Builder& b, kernel::Value x, int64_t y) {
  return b.scalar(ScalarOp::Mul, {x, b.index(y)});
}
inline kernel::Value over(kernel::Builder& b, kernel::Value x, int64_t y) {
  return b.scalar(ScalarOp::Div, {x, b.index(y)});
}
inline kernel::Value modulo(kernel::Builder& b, kernel::Value x, int64_t y) {
  return b.scalar(ScalarOp::Rem, {x, b.index(y)});
}
inline kernel::Value below(kernel::Builder& b, kernel::Value x, int64_t y) {
  return b.scalar(ScalarOp::Lt, {x, b.index(y)});
}

/// The thread's number in the whole launch.
kernel::Value global_id(kernel::Builder& b);

}  // namespace isorun::compiler::testing
