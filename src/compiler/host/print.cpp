#include "compiler/host/print.h"

#include "base/format.h"
#include "format/module/host_ops.h"

namespace isorun::compiler::host {
namespace {

class Printer {
 public:
  Printer(const module::Function& function, const module::Code& code)
      : function_(function), code_(code), is_written_(function.scalars.size()) {
    for (const auto* instructions : {&function.guard, &function.body}) {
      for (const module::HostInstruction& instruction : *instructions) {
        const bool writes = describe(instruction).operands[0] == 'r' && instruction.op != module::HostOp::Check;
        if (writes) is_written_[instruction.a[0]] = true;
      }
    }
    for (const module::Port& input : function.inputs) {
      if (input.growth.axis >= 0) is_written_[input.growth.capacity] = is_written_[input.growth.wants_room] = true;
      for (const module::Dimension& dimension : input.shape) {
        if (dimension.size < 0) is_written_[dimension.scalar] = true;
      }
    }
    for (const module::HostCall& call : function.host_calls) {
      for (const int32_t size : call.sizes) is_written_[size] = true;
    }
  }

  std::string print() const {
    std::string text = format("function {}({})\n", function_.name, ports(function_.inputs));
    for (const module::HostInstruction& instruction : function_.guard) text += format("      {}\n", line(instruction));
    text += format("  applies if {}\n", scalar(function_.applies));
    for (size_t i = 0; i < function_.body.size(); ++i) text += format("{:>4}: {}\n", i, line(function_.body[i]));
    return text + format("  return {}\n", ports(function_.outputs));
  }

 private:
  /// A register that nothing writes is shown as its constant.
  std::string scalar(int32_t index) const {
    return is_written_[index] ? format("r{}", index) : std::to_string(static_cast<int64_t>(function_.scalars[index]));
  }

  std::string ports(const std::vector<module::Port>& list) const {
    return join(list, ", ", [&](const module::Port& port) {
      const auto size = [&](const module::Dimension& d) {
        return d.size < 0 ? scalar(d.scalar) : std::to_string(d.size);
      };
      return format("b{}: {}[{}]", port.buffer, isorun::to_string(port.type), join(port.shape, ", ", size));
    });
  }

  std::string launch(const module::Launch& launch) const {
    std::vector<std::string> arguments;
    for (const int32_t buffer : launch.buffers) arguments.push_back(format("b{}", buffer));
    for (const int32_t index : launch.scalars) arguments.push_back(scalar(index));
    return format("{}({}) in {} groups", code_.kernels[launch.kernel].name, join(arguments, ", "),
                  scalar(launch.groups));
  }

  std::string operand(char kind, int32_t number) const {
    switch (kind) {
      case 'r': return scalar(number);
      case 'm': return format("\"{}\"", function_.messages[number]);
      case 'l': return launch(function_.launches[number]);
      case 'h': return function_.host_calls[number].function;
      default: return format("{}{}", kind, number);
    }
  }

  std::string line(const module::HostInstruction& instruction) const {
    const auto [name, kinds] = describe(instruction);
    std::vector<std::string> operands;
    for (size_t i = 0; i < instruction.a.size(); ++i) {
      operands.push_back(operand(i < kinds.size() ? kinds[i] : 'r', instruction.a[i]));
    }
    return format("{} {}", name, join(operands, ", "));
  }

  const module::Function& function_;
  const module::Code& code_;
  std::vector<bool> is_written_;
};

}  // namespace

std::string to_string(const module::Executable& executable) {
  std::string text = join(executable.functions, "\n",
                          [&](const module::Function& function) { return Printer(function, executable.code).print(); });
  for (const module::Initializer& initializer : executable.initializers) {
    text += format("\nw{} = {}", initializer.weight, Printer(initializer.function, executable.code).print());
  }
  return text;
}

}  // namespace isorun::compiler::host
