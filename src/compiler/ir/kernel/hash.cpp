#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::kernel {
namespace {

/// Flattens a kernel to words. Values are numbered in order of definition, so the gaps that dead code leaves in
/// Kernel::types do not count.
class Flattener {
 public:
  explicit Flattener(const Kernel& kernel) : kernel_(kernel), numbers_(kernel.types.size(), -1) {}

  Hash hash() {
    add(kernel_.threads, kernel_.index_type, kernel_.memories.size(), kernel_.arguments.size());
    for (const Memory& memory : kernel_.memories) {
      add(memory.space, memory.element, memory.elements, memory.written, memory.constant, memory.overlays);
    }
    for (const DType argument : kernel_.arguments) add(argument);
    add(kernel_.is_paired, kernel_.tensor_maps.size());
    for (const TensorMap& map : kernel_.tensor_maps) {
      add(map.buffer, map.element_bytes, map.first_scalar, map.box.size(), map.windows.size());
      for (const int32_t side : map.box) add(side);
      for (const auto& [lower, upper, step] : map.windows) add(lower, upper, step);
    }
    add_block(kernel_.body);
    return hash_bytes(std::as_bytes(std::span(words_)));
  }

 private:
  template <typename... Fields>
  void add(Fields... fields) {
    (words_.push_back(static_cast<int64_t>(fields)), ...);
  }

  void define(const Values& values) {
    add(values.size());
    for (const Value value : values) {
      numbers_[value.id] = defined_++;
      const Type& type = kernel_.type(value);
      add(type.element, type.lanes, type.matrix.role, type.matrix.rows, type.matrix.columns);
    }
  }

  void use(const Values& values) {
    add(values.size());
    for (const Value value : values) add(numbers_[value.id]);
  }

  void add_block(const Block& block) {
    define(block.parameters);
    add(block.instructions.size());
    for (const Instruction& instruction : block.instructions) {
      const Hash attribute = hash_of(instruction.attribute);
      add(instruction.op, instruction.scalar, instruction.memory, attribute.low, attribute.high);
      use(instruction.operands);
      for (const Block& inner : instruction.blocks) add_block(inner);
      define(instruction.results);
    }
    use(block.yields);
  }

  const Kernel& kernel_;
  std::vector<int32_t> numbers_;
  int32_t defined_ = 0;
  std::vector<int64_t> words_;
};

}  // namespace

Hash hash_of(const Kernel& kernel) { return Flattener(kernel).hash(); }

}  // namespace isorun::compiler::kernel
