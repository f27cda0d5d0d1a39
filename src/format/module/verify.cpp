#include "format/module/verify.h"

#include "base/error.h"
#include "base/host_tensor.h"
#include "format/module/host_ops.h"

namespace isorun::module {
namespace {

constexpr int64_t kMaxBufferRegisters = int64_t{1} << 24;

void require_index(int64_t index, size_t count, std::string_view what) {
  if (index < 0 || index >= static_cast<int64_t>(count)) user_error("{} {} is out of range", what, index);
}

void require_type(DType type) { require_index(static_cast<int>(type), kDTypeCount, "element type"); }

void require_weight(const Module& module, int32_t weight, DType type, std::span<const int64_t> shape) {
  require_index(weight, module.weights.size(), "weight");
  const std::optional<size_t> bytes = tensor_bytes(type, shape);
  if (!bytes || *bytes > module.weights[weight].size)
    user_error("weight {} is too small for {}", weight, type_text(type, shape));
}

class FunctionVerifier {
 public:
  FunctionVerifier(const Module& module, const Code& code, const Function& function)
      : module_(module), code_(code), function_(function) {}

  void run() const {
    require_index(function_.buffer_count, kMaxBufferRegisters, "buffer count");
    require_scalar(function_.applies);
    for (const Port& port : function_.inputs) {
      check(port);
      if (port.growth.axis >= 0) require_scalar(port.growth.wants_room);
    }
    for (const Port& port : function_.outputs) check(port);
    for (const Launch& launch : function_.launches) check(launch);
    for (const HostCall& call : function_.host_calls) check(call);
    for (const HostInstruction& instruction : function_.body) check(instruction);
    for (const HostInstruction& instruction : function_.guard) {
      if (instruction.op != HostOp::Scalar && instruction.op != HostOp::Move) user_error("a guard is not scalar");
      check(instruction);
    }
  }

 private:
  void require_scalar(int32_t index) const { require_index(index, function_.scalars.size(), "scalar register"); }
  void require_buffer(int32_t index) const { require_index(index, function_.buffer_count, "buffer register"); }

  void check(const Port& port) const {
    require_type(port.type);
    require_buffer(port.buffer);
    if (port.is_text && (port.type != DType::U8 || port.shape.empty())) user_error("a tensor of strings has no bytes");
    if (const size_t keys = port.integer_keys.size() + port.string_keys.size(); keys != 0) {
      const bool is_mixed = !port.integer_keys.empty() && !port.string_keys.empty();
      if (is_mixed || port.shape.size() != 2 || port.shape[1].size != keys)
        user_error("a port's keys are not those of its columns");
    }
    for (const Dimension& dimension : port.shape) {
      if (dimension.size < 0) require_scalar(dimension.scalar);
    }
    if (port.default_weight >= 0) require_weight(module_, port.default_weight, port.type, port.default_shape);
    if (port.growth.axis >= 0) {
      require_index(port.growth.axis, port.shape.size(), "growing axis");
      require_scalar(port.growth.capacity);
    }
  }

  void check(const Launch& launch) const {
    require_index(launch.kernel, code_.kernels.size(), "kernel");
    const KernelInfo& kernel = code_.kernels[launch.kernel];
    if (launch.buffers.size() != kernel.writes.size() || std::ssize(launch.scalars) != kernel.scalar_count) {
      user_error("a launch of {} has the wrong number of arguments", kernel.name);
    }
    for (const int32_t index : {launch.groups, launch.flops, launch.bytes}) require_scalar(index);
    for (const int32_t index : launch.scalars) require_scalar(index);
    for (const int32_t index : launch.buffers) require_buffer(index);
    for (const int32_t index : launch.origins) require_index(index, module_.origins.size(), "model node");
  }

  void check(const HostCall& call) const {
    for (const Port& port : call.operands) check(port);
    for (const Port& port : call.results) check(port);
    for (const int32_t index : call.sizes) require_scalar(index);
    for (const int32_t index : call.origins) require_index(index, module_.origins.size(), "model node");
  }

  void check(const HostInstruction& instruction) const {
    require_index(static_cast<int>(instruction.scalar), kScalarOpCount, "scalar operation");
    require_type(instruction.type);
    require_type(instruction.operand_type);
    const std::string_view kinds = describe(instruction).operands;
    if (instruction.a.size() < kinds.size()) user_error("an instruction lacks operands");
    for (size_t i = 0; i < instruction.a.size(); ++i)
      check_operand(i < kinds.size() ? kinds[i] : 'r', instruction.a[i]);
  }

  void check_operand(char kind, int32_t operand) const {
    switch (kind) {
      case 'b': return require_buffer(operand);
      case 'i': return require_index(operand, function_.body.size() + 1, "jump to instruction");
      case 'f': return require_index(operand, function_.body.size(), "fault flag");
      case 'm': return require_index(operand, function_.messages.size(), "message");
      case 'w': return require_index(operand, module_.weights.size(), "weight");
      case 'v': return require_index(operand, module_.variables.size(), "variable");
      case 'l': return require_index(operand, function_.launches.size(), "launch");
      case 'h': return require_index(operand, function_.host_calls.size(), "host call");
      default: return require_scalar(operand);
    }
  }

  const Module& module_;
  const Code& code_;
  const Function& function_;
};

void verify_parameters(const Module& module) {
  for (const Parameter& parameter : module.parameters) require_type(parameter.type);
  for (const Weight& weight : module.weights) {
    if (weight.source != Weight::Source::Parameter) continue;
    require_index(weight.parameter, module.parameters.size(), "parameter");
    const Parameter& parameter = module.parameters[weight.parameter];
    if (tensor_bytes(parameter.type, parameter.shape) != weight.size || !parameter.digest.empty())
      user_error("a weight does not fit its parameter");
  }
}

}  // namespace

void verify(const Module& module) {
  if (module.executables.empty()) user_error("there is no code");
  verify_parameters(module);
  for (const Variable& variable : module.variables) {
    require_type(variable.type);
    require_weight(module, variable.initial, variable.type, variable.shape);
    if (variable.is_seed && tensor_bytes(variable.type, variable.shape) != sizeof(uint64_t)) {
      user_error("a seed does not have 8 bytes");
    }
  }
  for (const Executable& executable : module.executables) {
    require_index(static_cast<int>(executable.target.kind), kDeviceKindCount, "device kind");
    require_type(executable.target.index_type);
    if (executable.functions.empty()) user_error("there is no entry point");
    for (const KernelInfo& kernel : executable.code.kernels) {
      require_index(kernel.image, executable.code.images.size(), "image");
      if (kernel.threads < 1 || kernel.shared_bytes < 0 || kernel.scalar_count < 0) {
        user_error("kernel {} has an impossible size", kernel.name);
      }
      for (const TensorMap& map : kernel.tensor_maps) {
        require_index(map.buffer, kernel.writes.size(), "buffer");
        if (!map.is_valid() || map.first_scalar < 0 || map.first_scalar > kernel.scalar_count - 2 * map.rank())
          user_error("kernel {} has an impossible tensor map", kernel.name);
      }
    }
    for (const Function& function : executable.functions) FunctionVerifier(module, executable.code, function).run();
    for (const auto& [weight, function] : executable.initializers) {
      require_index(weight, module.weights.size(), "weight");
      if (module.weights[weight].source != Weight::Source::Computed || function.outputs.size() != 1) {
        user_error("an initializer does not compute one weight");
      }
      FunctionVerifier(module, executable.code, function).run();
    }
  }
}

}  // namespace isorun::module
