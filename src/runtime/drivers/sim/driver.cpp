#include "runtime/drivers/sim/driver.h"

#include <algorithm>

#include "base/error.h"
#include "format/target/matrix_instructions.h"
#include "format/target/profiles.h"
#include "runtime/drivers/sim/interpreter.h"

namespace isorun::runtime {
namespace {

using bytecode::Opcode;

DeviceInfo sim_info() {
  return {.id = "sim:0",
          .name = "checking GPU interpreter",
          .vendor = "isorun",
          .driver = format("bytecode {}", bytecode::kVersion),
          .software = true,
          .target = sim_target()};
}

/// Empty if every target has it.
std::string_view fixed_feature_for(const bytecode::Instruction& instruction, const Target& target) {
  switch (instruction.op) {
    case Opcode::ShuffleXor: return feature::kSubgroupShuffle;
    case Opcode::AsyncCopy: return feature::kAsyncCopy;
    case Opcode::MatrixLoad:
    case Opcode::MatrixMultiply: return target.has(feature::kMatrixFragments) ? "" : feature::kWarpMatrix;
    case Opcode::WarpgroupMultiply:
    case Opcode::WarpgroupWait: return feature::kWgmma;
    case Opcode::PhaseInit:
    case Opcode::TensorCopy: return feature::kTensorCopy;
    case Opcode::GridWait: return feature::kGridDependency;
    default: break;
  }
  if (instruction.type == DType::F64) return feature::kFloat64;
  return instruction.type == DType::I64 || instruction.type == DType::U64 ? feature::kInt64 : "";
}

std::string feature_for(const bytecode::Instruction& instruction, const Target& target) {
  if (instruction.op != Opcode::CooperativeMultiply) return std::string(fixed_feature_for(instruction, target));
  const auto form = bytecode::MatrixForm::of(instruction.number);
  return cooperative_feature(instruction.operand_type, {form.rows, form.columns, form.k});
}

/// Refuses what the real device would.
void check_limits(const BytecodeKernel& kernel, const module::KernelInfo& info, const Target& target) {
  if (kernel.program.threads > target.max_threads) {
    device_error("sim: kernel {} has {} threads, and {} allows {}", kernel.name, kernel.program.threads,
                 to_string(target), target.max_threads);
  }
  if (target.has_workgroups() && info.shared_bytes > target.shared_bytes) {
    device_error("sim: kernel {} has {} bytes of shared memory, and {} allows {}", kernel.name, info.shared_bytes,
                 to_string(target), target.shared_bytes);
  }
  for (const Step& step : kernel.steps) {
    const std::string needed = feature_for(step.instruction, target);
    if (!needed.empty() && !target.has(needed)) {
      device_error("sim: kernel {} uses {}, which {} lacks", kernel.name, needed, to_string(target));
    }
  }
}

class SimDevice final : public HostDevice {
 public:
  explicit SimDevice(const DeviceOptions& options) : HostDevice(sim_info(), options) {}

  std::unique_ptr<Program> load(const module::Code& code, const Target& target) override {
    auto program = std::make_unique<BytecodeProgram>(code, threads(), [&] { return make_sim_interpreter(target); });
    for (size_t i = 0; i < code.kernels.size(); ++i) check_limits(program->kernels()[i], code.kernels[i], target);
    return program;
  }
};

std::shared_ptr<Device> open_sim(int index, const DeviceOptions& options) {
  if (index != 0) device_error("there is no sim:{}; the only one is sim:0", index);
  return std::make_shared<SimDevice>(options);
}

}  // namespace

Driver sim_driver() {
  return {[] { return std::vector{sim_info()}; }, open_sim};
}

}  // namespace isorun::runtime
