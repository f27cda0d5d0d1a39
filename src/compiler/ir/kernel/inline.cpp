#include "compiler/ir/kernel/inline.h"

namespace isorun::compiler::kernel {
namespace {

class Inliner {
 public:
  Inliner(Builder& builder, const Kernel& kernel, const Call& call)
      : builder_(builder), kernel_(kernel), call_(call), values_(kernel.types.size()) {}

  Values copy(const Block& block, const Values& parameters) {
    bind(block.parameters, parameters);
    for (const Instruction& old : block.instructions) bind(old.results, copy(old, mapped(old.operands)));
    return mapped(block.yields);
  }

 private:
  Values copy(const Instruction& old, const Values& operands) {
    if (!old.blocks.empty())
      return builder_.control_like(
          old, operands, [&](const Block& block, const Values& parameters) { return copy(block, parameters); });
    if (old.op == Op::GroupId) return {call_.group_id};
    if (old.op == Op::Argument) return {call_.arguments[old.get<ArgumentNumber>().number]};
    if (old.op == Op::GridWait || old.op == Op::GridRelease) return {};
    Instruction instruction = old;
    instruction.operands = operands;
    if (old.memory >= 0) instruction.memory = call_.memories[old.memory];
    if (auto* source = std::get_if<CopySource>(&instruction.attribute)) source->memory = call_.memories[source->memory];
    std::vector<Type> types;
    for (const Value result : old.results) types.push_back(kernel_.type(result));
    return builder_.append(std::move(instruction), types);
  }

  Values mapped(Values old) const {
    for (Value& value : old) value = values_[value.id];
    return old;
  }

  void bind(const Values& old, const Values& values) {
    for (size_t i = 0; i < old.size(); ++i) values_[old[i].id] = values[i];
  }

  Builder& builder_;
  const Kernel& kernel_;
  const Call& call_;
  Values values_;
};

}  // namespace

void inline_kernel(Builder& builder, const Kernel& kernel, const Call& call) {
  Inliner(builder, kernel, call).copy(kernel.body, {});
}

}  // namespace isorun::compiler::kernel
