// A driver's compiler works out what it can about each value, and fuses neighbouring instructions. NVIDIA's, in driver
// 580, gets these wrong on CUDA, on Vulkan or on both:
//
// - it takes abs(x) to be positive, though x be the least integer or NaN;
// - it does not wrap an 8- or 16-bit negation, which it finds in x * -1, a - (a + x) and the like;
// - it drops a negation when it fuses two minimums or maximums;
// - it confuses a 16-bit max(x, 0) with its comparison with 0.
//
// There is no listing all that it may take for a negation or a maximum. But a fault only shows at an instruction that
// depends on its operand's sign or size, so that operand is hidden there: it is ORed with a HiddenZero.

#include <algorithm>
#include <utility>

#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"

namespace isorun::compiler::legalize {
namespace {

using enum ScalarOp;

/// Whether the driver may believe something false of a value.
enum class Doubt : uint8_t {
  None,
  /// Only that a float is not below zero, which is harmless beside a positive number. The maths library has many such.
  NotNegative,
  Any,
};

/// Finds the operands to hide. Arithmetic on positions is left in view, since the driver's knowledge of it makes loops
/// fast, and only its negations are doubted.
class Doubts {
 public:
  explicit Doubts(const Kernel& kernel) : kernel_(kernel), facts_(kernel.types.size()) {
    // Loops carry facts backwards.
    while (std::exchange(changed_, false)) visit(kernel.body);
  }

  bool must_hide(const Instruction& instruction, size_t place) const {
    const Doubt doubt = facts_[instruction.operands[place].id].doubt;
    if (instruction.op != Op::Scalar || doubt == Doubt::None) return false;
    const DType from = element(instruction.operands[place]);
    const DType to = element(instruction.results[0]);
    switch (instruction.scalar) {
      case Lt:
      case Le:
      case Min:
      case Max: return doubt == Doubt::Any || constant(instruction.operands[1 - place]).value_or(0) <= 0;
      case Eq:
      case Abs:
      case Div:
      case Rem:
      case Shr: return is_integer(from);
      case Cast:
        if (is_storage_only(from)) return false;
        return is_float(from) ? !is_float(to) : !is_integer(to) || bit_width(to) > bit_width(from);
      default: return false;
    }
  }

  bool must_hide_any(const Instruction& instruction) const {
    for (size_t place = 0; place < instruction.operands.size(); ++place) {
      if (must_hide(instruction, place)) return true;
    }
    return false;
  }

 private:
  struct Facts {
    /// It depends on a tensor's elements, or is too narrow to be a position.
    bool is_data = false;
    Doubt doubt = Doubt::None;
    std::optional<double> constant;
  };

  DType element(Value value) const { return kernel_.type(value).element; }
  std::optional<double> constant(Value value) const { return facts_[value.id].constant; }

  void learn(Value value, bool is_data, Doubt doubt) {
    Facts& facts = facts_[value.id];
    changed_ |= (is_data && !facts.is_data) || doubt > facts.doubt;
    facts.is_data |= is_data;
    facts.doubt = std::max(facts.doubt, doubt);
  }

  /// The last `count` values of `from` become the last of `to`. What comes before is a count, counter or condition.
  void pass_on(const Values& from, const Values& to, size_t count) {
    for (size_t back = 1; back <= count; ++back) {
      const Facts& facts = facts_[from[from.size() - back].id];
      learn(to[to.size() - back], facts.is_data, facts.doubt);
    }
  }

  void visit(const Block& block) {
    for (const Instruction& instruction : block.instructions) {
      const size_t count = instruction.results.size();
      if (instruction.blocks.empty() && count > 0) visit_plain(instruction);
      for (const Block& inner : instruction.blocks) {
        visit(inner);
        pass_on(inner.yields, instruction.results, count);
        if (instruction.op == Op::If) continue;
        pass_on(instruction.operands, instruction.results, count);
        pass_on(instruction.results, inner.parameters, count);
      }
    }
  }

  void visit_plain(const Instruction& instruction) {
    const Value result = instruction.results[0];
    const DType type = element(result);
    if (instruction.op == Op::Constant) {
      facts_[result.id].constant = to_double(type, instruction.get<Literal>().bits);
      return;
    }
    if (!is_pure(instruction.op)) return learn(result, true, Doubt::None);
    if (instruction.op == Op::Splat) facts_[result.id].constant = constant(instruction.operands[0]);

    bool is_data = is_small_int(type);
    Doubt doubt = Doubt::None;
    for (size_t place = 0; place < instruction.operands.size(); ++place) {
      const Facts& facts = facts_[instruction.operands[place].id];
      is_data |= facts.is_data;
      if (!must_hide(instruction, place)) doubt = std::max(doubt, facts.doubt);
    }
    if (instruction.op == Op::Scalar && is_float(type)) {
      doubt = doubt_of_float(instruction, doubt);
    } else if (instruction.op == Op::Scalar) {
      const bool doubtful = is_integer(type) && doubts_integer(instruction, is_data, doubt != Doubt::None);
      doubt = doubtful ? Doubt::Any : Doubt::None;
    }
    learn(result, is_data, doubt);
  }

  /// `inherited` is the most that an operand in view is doubted.
  Doubt doubt_of_float(const Instruction& instruction, Doubt inherited) const {
    const bool with_constant = constant(instruction.operands.front()) || constant(instruction.operands.back());
    switch (instruction.scalar) {
      case Abs: return Doubt::NotNegative;
      case Sub:
      case Mul:
        if (!with_constant) return Doubt::None;
        [[fallthrough]];
      case Neg: return inherited == Doubt::None ? Doubt::None : Doubt::Any;
      case Min:
      case Max:
      case Select:
      case Cast: return inherited;
      default: return Doubt::None;
    }
  }

  bool doubts_integer(const Instruction& instruction, bool is_data, bool inherits) const {
    const Values& operands = instruction.operands;
    switch (instruction.scalar) {
      case Neg:
      case Abs: return true;
      case Add:
      case Rem: return is_data;
      case Sub: return is_data || constant(operands[0]) == 0;
      case Mul:
      case Div:
        return is_data || inherits || constant(operands[0]).value_or(0) < 0 || constant(operands[1]).value_or(0) < 0;
      case Min:
      case Max:
      case Xor:
      case Select: return is_data || inherits;
      case Cast: return is_integer(element(operands[0])) ? inherits : is_data;
      default: return inherits;
    }
  }

  const Kernel& kernel_;
  std::vector<Facts> facts_;
  bool changed_ = true;
};

class DriverWorkarounds final : public Rewriter {
 public:
  DriverWorkarounds(const Kernel& kernel, const Doubts& doubts) : Rewriter(kernel), doubts_(doubts) {}

 private:
  Values rewrite(const Instruction& old, const Values& operands) override {
    Values hidden = operands;
    for (size_t place = 0; place < operands.size(); ++place) {
      if (doubts_.must_hide(old, place)) hidden[place] = hide(term(operands[place]));
    }
    return copy(old, hidden);
  }

  /// An XOR would not do: the driver cancels two of them.
  Term hide(Term x) {
    const DType type = x.type().element;
    const DType bits = is_float(type) ? unsigned_of_size(type) : type;
    const Term zero = term(builder().append({.op = Op::HiddenZero}, {{DType::I32}})[0]);
    return (x.bitcast(bits) | zero.cast(bits)).bitcast(type);
  }

  const Doubts& doubts_;
};

}  // namespace

std::optional<Kernel> work_around_drivers(const Kernel& kernel) {
  const Doubts doubts(kernel);
  const auto hides = [&](const Instruction& instruction) { return doubts.must_hide_any(instruction); };
  if (!any_instruction(kernel.body, hides)) return std::nullopt;
  return DriverWorkarounds(kernel, doubts).run();
}

}  // namespace isorun::compiler::legalize
