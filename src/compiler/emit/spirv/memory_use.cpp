#include "compiler/emit/spirv/memory_use.h"

#include <algorithm>
#include <bit>

namespace isorun::compiler::emit::spirv {
namespace {

using kernel::Op;

/// Numbers instructions in program order, to tell where accesses lie among the fences.
class Survey {
 public:
  explicit Survey(const kernel::Kernel& kernel)
      : kernel_(kernel), uses_(kernel.memories.size()), last_access_(kernel.memories.size(), 0) {}

  std::vector<MemoryUse> run() {
    visit(kernel_.body);
    return std::move(uses_);
  }

 private:
  void visit(const kernel::Block& block) {
    for (const kernel::Instruction& instruction : block.instructions) {
      const int64_t start = ++clock_;
      if (instruction.op == Op::Barrier || instruction.op == Op::Atomic) last_fence_ = start;
      if (instruction.op == Op::Load || instruction.op == Op::Store || instruction.op == Op::Atomic ||
          instruction.op == Op::CooperativeLoad || instruction.op == Op::CooperativeStore) {
        access(instruction);
      }
      for (const kernel::Block& inner : instruction.blocks) visit(inner);
      if ((instruction.op == Op::For || instruction.op == Op::Repeat) && last_fence_ > start) {
        for (size_t memory = 0; memory < uses_.size(); ++memory) {
          if (last_access_[memory] > start) mark_coherent(memory);
        }
      }
    }
  }

  void access(const kernel::Instruction& instruction) {
    const int memory = instruction.memory;
    if (last_access_[memory] != 0 && last_access_[memory] <= last_fence_) mark_coherent(memory);
    last_access_[memory] = clock_;
    MemoryUse& use = uses_[memory];
    if (instruction.op == Op::Atomic) {
      use.atomic = true;
    } else if ((instruction.op == Op::Load || instruction.op == Op::Store) &&
               kernel_.type(instruction.operands[0]).lanes == 1) {
      const kernel::Value value = instruction.op == Op::Load ? instruction.results[0] : instruction.operands[1];
      const auto aligned = static_cast<unsigned>(
          std::min<int64_t>(kernel_.type(value).lanes, instruction.get<kernel::Alignment>().elements));
      use.widest = std::max(use.widest, static_cast<int>(std::bit_floor(aligned)));
    }
  }

  void mark_coherent(size_t memory) {
    uses_[memory].coherent =
        kernel_.memories[memory].space == kernel::Space::Global && kernel_.memories[memory].written;
  }

  const kernel::Kernel& kernel_;
  std::vector<MemoryUse> uses_;
  std::vector<int64_t> last_access_;
  int64_t last_fence_ = 0;
  int64_t clock_ = 0;
};

}  // namespace

std::vector<MemoryUse> find_memory_use(const kernel::Kernel& kernel) { return Survey(kernel).run(); }

}  // namespace isorun::compiler::emit::spirv
