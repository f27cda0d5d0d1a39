#include "runtime/session/output_shapes.h"

#include <algorithm>

#include "base/host_tensor.h"

namespace isorun::runtime {
namespace {

using module::HostInstruction;
using module::HostOp;

/// For each scalar register, how many instructions of the body write it.
std::vector<int32_t> count_writers(const module::Function& function) {
  std::vector<int32_t> writers(function.scalars.size());
  for (const HostInstruction& instruction : function.body) {
    switch (instruction.op) {
      case HostOp::Scalar:
      case HostOp::Move:
      case HostOp::Read:
      case HostOp::Grow:
      case HostOp::Threads:
      case HostOp::Coarsen: ++writers[instruction.a[0]]; break;
      case HostOp::HostCall:
        for (const int32_t size : function.host_calls[instruction.a[0]].sizes) ++writers[size];
        break;
      case HostOp::Jump:
      case HostOp::JumpUnless:
      case HostOp::Check:
      case HostOp::Allocate:
      case HostOp::Slice:
      case HostOp::Weight:
      case HostOp::Share:
      case HostOp::Release:
      case HostOp::Take:
      case HostOp::ReadVariable:
      case HostOp::WriteVariable:
      case HostOp::MoveVariable:
      case HostOp::Launch:
      case HostOp::Flag:
      case HostOp::StoreWords: break;
    }
  }
  return writers;
}

}  // namespace

OutputShapes foresee_output_shapes(const module::Function& function, Interpreter& interpreter) {
  // A register is known once no writer is left. A branch or a loop may skip its instructions, so those stay.
  std::vector<int32_t> writers = count_writers(function);
  const auto is_known = [&](int32_t index) { return writers[index] == 0; };
  OutputShapes shapes(function.outputs.size());
  size_t skippable_end = 0;
  for (size_t place = 0; place < function.body.size(); ++place) {
    const HostInstruction& instruction = function.body[place];
    const std::span<const int32_t> a(instruction.a);
    if (instruction.op == HostOp::Jump || instruction.op == HostOp::JumpUnless) {
      skippable_end = std::max<size_t>(skippable_end, a[0]);
    }
    if (place < skippable_end) continue;
    if (instruction.op == HostOp::Check && is_known(a[0]) && interpreter.scalar(a[0]) == 0) return shapes;
    const bool computes = instruction.op == HostOp::Scalar || instruction.op == HostOp::Move;
    if (computes && writers[a[0]] == 1 && std::ranges::all_of(a.subspan(1), is_known)) {
      interpreter.compute(instruction);
      writers[a[0]] = 0;
    }
  }
  for (size_t place = 0; place < shapes.size(); ++place) {
    const module::Port& port = function.outputs[place];
    std::vector<int64_t> shape;
    for (const module::Dimension& dimension : port.shape) {
      shape.push_back(dimension.size >= 0 || is_known(dimension.scalar) ? interpreter.size_of(dimension) : -1);
    }
    if (!port.is_text && tensor_bytes(port.type, shape)) shapes[place] = std::move(shape);
  }
  return shapes;
}

}  // namespace isorun::runtime
