#include "compiler/legalize/rewriter.h"

#include <algorithm>

#include "base/error.h"

namespace isorun::compiler::legalize {

Rewriter::Rewriter(const Kernel& source)
    : source_(source),
      result_{.name = source.name,
              .threads = source.threads,
              .index_type = source.index_type,
              .tensor_maps = source.tensor_maps,
              .is_paired = source.is_paired},
      builder_(result_),
      values_(source.types.size()) {}

Kernel Rewriter::run() {
  for (const Memory& memory : source_.memories) builder_.add_memory(lower_memory(memory));
  for (const DType argument : source_.arguments) {
    // One that is split is read as two words, and keeps its type.
    const Type lowered = lower({argument});
    result_.arguments.push_back(lowered.lanes == 1 ? lowered.element : argument);
  }
  rewrite_block(source_.body, {});
  return std::move(result_);
}

Memory Rewriter::lower_memory(Memory memory) const {
  const Type element = lower({memory.element});
  memory.element = element.element;
  memory.elements *= element.lanes;
  return memory;
}

Values Rewriter::copy(const Instruction& old, const Values& operands) {
  std::vector<Type> types;
  for (const Value result : old.results) types.push_back(lower(source_.type(result)));
  Instruction instruction = old;
  instruction.operands = operands;
  return builder_.append(std::move(instruction), types);
}

Values Rewriter::rewrite_block(const Block& block, const Values& parameters) {
  const auto body = [&](const Block& inner, const Values& given) { return rewrite_block(inner, given); };
  bind(block.parameters, parameters);
  for (const Instruction& old : block.instructions) {
    const Values operands = mapped(old.operands);
    bind(old.results, old.blocks.empty() ? rewrite(old, operands) : builder_.control_like(old, operands, body));
  }
  return mapped(block.yields);
}

Values Rewriter::mapped(const Values& old) const {
  Values values;
  for (const Value value : old) values.push_back(values_[value.id]);
  return values;
}

void Rewriter::bind(const Values& old, const Values& values) {
  ISORUN_ASSERT(old.size() == values.size());
  for (size_t i = 0; i < old.size(); ++i) {
    ISORUN_ASSERT(builder_.type(values[i]) == lower(source_.type(old[i])));
    values_[old[i].id] = values[i];
  }
}

bool uses_type(const Kernel& kernel, FunctionRef<bool(DType)> matches) {
  return std::ranges::any_of(kernel.types, [&](const Type& type) { return matches(type.element); }) ||
         std::ranges::any_of(kernel.memories, [&](const Memory& memory) { return matches(memory.element); });
}

}  // namespace isorun::compiler::legalize
