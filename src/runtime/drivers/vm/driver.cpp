#include "runtime/drivers/vm/driver.h"

#include <algorithm>

#include "base/error.h"
#include "format/target/profiles.h"
#include "runtime/drivers/vm/interpreter.h"

namespace isorun::runtime {
namespace {

DeviceInfo vm_info() {
  return {.id = "vm:0",
          .name = "portable interpreter",
          .vendor = "isorun",
          .driver = format("bytecode {}", bytecode::kVersion),
          .target = vm_target()};
}

bool suits_vm(const BytecodeKernel& kernel) {
  return kernel.program.threads == 1 && kernel.program.index_type == DType::I64 &&
         std::ranges::none_of(kernel.steps, [](const Step& step) { return needs_workgroups(step.instruction.op); });
}

class VmDevice final : public HostDevice {
 public:
  explicit VmDevice(const DeviceOptions& options) : HostDevice(vm_info(), options) {}

  std::unique_ptr<Program> load(const module::Code& code, const Target& /*target*/) override {
    auto program = std::make_unique<BytecodeProgram>(code, threads(), [] { return make_vm_interpreter(); });
    for (const BytecodeKernel& kernel : program->kernels()) {
      if (!suits_vm(kernel))
        user_error("kernel {} was compiled for a GPU; run it on sim, or compile for vm", kernel.name);
    }
    return program;
  }
};

std::shared_ptr<Device> open_vm(int index, const DeviceOptions& options) {
  if (index != 0) device_error("there is no vm:{}; the only one is vm:0", index);
  return std::make_shared<VmDevice>(options);
}

}  // namespace

Driver vm_driver() {
  return {[] { return std::vector{vm_info()}; }, open_vm};
}

}  // namespace isorun::runtime
