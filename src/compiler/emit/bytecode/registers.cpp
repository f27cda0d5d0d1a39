#include "compiler/emit/bytecode/registers.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace isorun::compiler::emit {
namespace {

using bytecode::Register;

/// Instructions `first` to `last`.
struct Stretch {
  int64_t first = -1;
  int64_t last = -1;
};

/// Outer loops come before the loops they hold. The part that each group runs counts as the outermost.
std::vector<Stretch> find_loops(std::span<const Draft> drafts, int64_t entry) {
  std::vector<Stretch> loops = {{entry, std::ssize(drafts) - 1}};
  for (int64_t i = std::ssize(drafts) - 1; i >= 0; --i) {
    const bytecode::Instruction& jump = drafts[i].instruction;
    if (is_jump(jump.op) && jump.number <= i) loops.push_back({jump.number, i});
  }
  return loops;
}

std::vector<Stretch> find_lifetimes(std::span<const Draft> drafts, size_t variables, int64_t entry) {
  std::vector<Stretch> lifetimes(variables);
  for (int64_t i = 0; i < std::ssize(drafts); ++i) {
    for (const Variable variable : drafts[i].variables) {
      if (variable == kNoVariable) continue;
      if (lifetimes[variable].first < 0) lifetimes[variable].first = i;
      lifetimes[variable].last = i;
    }
  }
  // What enters a loop is needed again by its next iteration.
  for (const Stretch& loop : find_loops(drafts, entry)) {
    for (Stretch& life : lifetimes) {
      if (life.first < loop.first && life.last >= loop.first) life.last = std::max(life.last, loop.last);
    }
  }
  return lifetimes;
}

/// Hands out the most recently freed register of a size, or else a new one.
class Frame {
 public:
  uint32_t bytes() const { return bytes_; }

  Register take(uint32_t size) {
    std::vector<Register>& spare = free_[padded(size)];
    if (!spare.empty()) {
      const Register reused = spare.back();
      spare.pop_back();
      return reused;
    }
    const uint32_t alignment = std::min(padded(size), kLine);
    const Register fresh = (bytes_ + alignment - 1) / alignment * alignment;
    bytes_ = fresh + padded(size);
    return fresh;
  }

  void release(Register place, uint32_t size) { free_[padded(size)].push_back(place); }

 private:
  static constexpr uint32_t kLine = 64;

  static uint32_t padded(uint32_t size) {
    return size < kLine ? std::bit_ceil(size) : (size + kLine - 1) / kLine * kLine;
  }

  uint32_t bytes_ = 0;
  std::unordered_map<uint32_t, std::vector<Register>> free_;
};

}  // namespace

void assign_registers(std::span<const Draft> drafts, std::span<const uint32_t> sizes, bytecode::Program& program) {
  constexpr Register kUnplaced = ~Register{0};
  const std::vector<Stretch> lifetimes = find_lifetimes(drafts, sizes.size(), program.entry);
  std::vector<Register> places(sizes.size(), kUnplaced);
  std::vector<std::vector<Variable>> ending(drafts.size());
  const bool runs_in_step = std::ranges::none_of(
      drafts, [](const Draft& draft) { return draft.instruction.op == bytecode::Opcode::PhaseWait; });
  Frame frame;
  for (int64_t i = 0; i < std::ssize(drafts); ++i) {
    bytecode::Instruction& instruction = program.instructions.emplace_back(drafts[i].instruction);
    const std::array registers = {&instruction.data, &instruction.a, &instruction.b, &instruction.c};
    for (size_t slot = 0; slot < registers.size(); ++slot) {
      const Variable variable = drafts[i].variables[slot];
      if (variable == kNoVariable) continue;
      if (places[variable] == kUnplaced) {
        places[variable] = frame.take(sizes[variable]);
        ending[lifetimes[variable].last].push_back(variable);
      }
      *registers[slot] += places[variable];
    }
    if (!runs_in_step) continue;
    // Freed only now, so that no result overlaps an operand of another shape.
    for (const Variable variable : ending[i]) frame.release(places[variable], sizes[variable]);
  }
  program.frame_bytes = frame.bytes();
}

}  // namespace isorun::compiler::emit
