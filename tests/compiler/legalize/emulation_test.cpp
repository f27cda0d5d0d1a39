#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "base/error.h"
#include "compiler/ir/kernel/builder.h"
#include "compiler/legalize/legalize.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::legalize {
namespace {

using enum ScalarOp;
using enum DType;
using Operands = std::array<Bits, 3>;

class Random {
 public:
  uint64_t next() {
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  /// Bits with long runs of zeros and ones, which is where ties and carries are.
  uint64_t streaky() {
    uint64_t bits = next() % 2 == 0 ? next() << next() % 64 >> next() % 64 : 0;
    for (uint64_t runs = next() % 4; runs > 0; --runs) bits ^= ~uint64_t{0} >> next() % 64;
    return bits;
  }

 private:
  uint64_t state_ = 0;
};

Bits unfused_mul_add(DType type, const Operands& x) {
  return apply(Add, type, type, apply(Mul, type, type, x[0], x[1]), x[2]);
}

/// Runs a straight kernel as the worst device that Vulkan allows would: it flushes subnormals, rounds a multiply-add
/// twice, and its F32 division and square root are some places out.
class LooseDevice {
 public:
  explicit LooseDevice(const Kernel& kernel) : kernel_(kernel), values_(kernel.types.size()) {}

  /// The 64 bits that the kernel stores.
  Bits run(const Operands& arguments) {
    Bits stored = 0;
    for (const Instruction& instruction : kernel_.body.instructions) {
      if (instruction.op != Op::Store) {
        values_[instruction.results[0].id] = evaluate(instruction, arguments);
        continue;
      }
      const Lanes& lanes = values_[instruction.operands[1].id];
      stored = kernel_.type(instruction.operands[1]).lanes == 2 ? lanes[0] | lanes[1] << 32 : lanes[0];
    }
    return stored;
  }

 private:
  using Lanes = std::array<Bits, 2>;

  Lanes evaluate(const Instruction& instruction, const Operands& arguments) {
    const auto operand = [&](size_t i) -> const Lanes& { return values_[instruction.operands[i].id]; };
    const Type type = kernel_.type(instruction.results[0]);
    switch (instruction.op) {
      case Op::Constant: return {instruction.get<Literal>().bits};
      case Op::Argument: {
        const Bits bits = arguments[instruction.get<ArgumentNumber>().number];
        return type.lanes == 2 ? Lanes{bits & 0xffffffff, bits >> 32} : Lanes{bits};
      }
      case Op::Build: return {operand(0)[0], operand(1)[0]};
      case Op::Extract: return {operand(0)[instruction.get<FirstLane>().lane]};
      default: break;
    }
    Operands x{};
    for (size_t i = 0; i < instruction.operands.size(); ++i) x[i] = operand(i)[0];
    return {compute(instruction.scalar, type.element, kernel_.type(instruction.operands.back()).element, x)};
  }

  Bits compute(ScalarOp op, DType result, DType operand, Operands x) {
    const auto flush = [](Bits bits) { return (bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits; };
    const bool rounds = op != Select && op != Bitcast && operand == F32;
    if (rounds) x = {flush(x[0]), flush(x[1]), flush(x[2])};
    const Bits bits = op == MulAdd ? unfused_mul_add(operand, x) : apply(op, result, operand, x[0], x[1], x[2]);
    if (!rounds || result != F32) return bits;
    const Bits error = !std::isnormal(static_cast<float>(to_double(F32, bits))) ? 0
                       : op == Div                                              ? 2
                       : op == Sqrt                                             ? 4
                                                                                : 0;
    return flush(bits + error * (random_.next() % 3 - 1));
  }

  const Kernel& kernel_;
  std::vector<Lanes> values_;
  Random random_;
};

Target target_with(std::vector<std::string> features) {
  return {.architecture = "spirv", .features = std::move(features), .index_type = I32};
}

std::vector<Bits> edge_values(DType type) {
  std::vector<Bits> values{lowest_value(type), highest_value(type), highest_value(type) - 1, 1};
  for (const double x : {0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 31.0, 32.0, 63.0, 64.0, 65520.0, 0x1p31, 0x1p32, 0x1p63,
                         0x1p64, 0x1p-126, 0x1p-1022, std::nan("")}) {
    values.insert(values.end(), {from_double(type, x), from_double(type, -x)});
  }
  return values;
}

/// A float's exponent is often near that of `neighbour`, or near an end of its range.
Bits random_value(Random& random, DType type, Bits neighbour) {
  Bits bits = random.next() % 3 == 0 ? random.next() : random.streaky();
  if (type == F32 || type == F64) {
    const int mantissa = type == F32 ? 23 : 52;
    const Bits exponents = highest_value(type) >> mantissa;
    const std::array<Bits, 5> centres{neighbour >> mantissa, exponents / 2, exponents / 2, 0, random.next()};
    const Bits spread = Bits{1} << random.next() % 8;
    const Bits exponent = (centres[random.next() % 5] + random.next() % spread - spread / 2) & exponents;
    bits = (bits & ~(exponents << mantissa)) | exponent << mantissa;
  }
  return apply(Bitcast, type, type, bits);
}

std::vector<Operands> cases_for(DType type, int operands) {
  std::vector<Operands> cases;
  if (operands == 1 && bit_width(type) <= 8) {
    for (Bits bits = 0; bits < 256; ++bits) cases.push_back({apply(Bitcast, type, type, bits)});
    return cases;
  }
  for (const Bits a : edge_values(type)) {
    for (const Bits b : operands == 1 ? std::vector{a} : edge_values(type)) cases.push_back({a, b, a});
  }
  Random random;
  const char* const setting = std::getenv("ISORUN_TEST_CASES");
  for (int i = setting != nullptr ? std::atoi(setting) : 2000; i > 0; --i) {
    const Bits a = random_value(random, type, 0);
    cases.push_back({a, random_value(random, type, a), random_value(random, type, a)});
    // An addend that all but cancels the product.
    const Bits b = cases.back()[1];
    if (operands == 3)
      cases.push_back({a, b, apply(Neg, type, type, apply(Mul, type, type, a, b)) ^ random.next() % 4});
  }
  return cases;
}

void check(const Target& target, ScalarOp op, DType result, DType type) {
  Kernel kernel{.name = "test", .index_type = I32};
  Builder b(kernel);
  Values operands;
  for (int i = 0; i < arity(op); ++i) operands.push_back(b.add_argument(type));
  Value value = op == Cast      ? b.cast(result, operands[0])
                : op == Bitcast ? b.bitcast(result, operands[0])
                                : b.scalar(op, operands);
  if (is_float(result)) value = b.bitcast(unsigned_of_size(result), value);
  b.store(b.add_memory({.element = U64}), b.index(0), b.cast(U64, value));

  const Kernel legal = legalize(kernel, target);
  verify(legal);
  for (const Instruction& instruction : legal.body.instructions) {
    const DType made = instruction.results.empty() ? Bool : legal.type(instruction.results[0]).element;
    ASSERT_TRUE(made == Bool || bit_width(made) == 32 || (target.has(feature::kInt64) && is_integer(made)))
        << to_string(made);
  }
  LooseDevice device(legal);
  for (const Operands& x : cases_for(type, arity(op))) {
    const Bits expected =
        op == MulAdd && !is_reproducible(target) ? unfused_mul_add(type, x) : apply(op, result, type, x[0], x[1], x[2]);
    const Bits actual = device.run(x);
    if (op != Bitcast && std::isnan(to_double(result, expected)) && std::isnan(to_double(result, actual))) continue;
    ASSERT_EQ(actual, expected) << format("{} of {} {:#x}, {:#x}, {:#x} as {}", to_string(op), to_string(type), x[0],
                                          x[1], x[2], to_string(result));
  }
}

void check_all(const Target& target, DType type, std::initializer_list<ScalarOp> ops) {
  for (const ScalarOp op : ops) check(target, op, op == Eq || op == Lt || op == Le ? Bool : type, type);
}

TEST(Emulation, IntegersOfEveryWidthWorkInWords) {
  for (const DType type : {I8, U8, I16, U16, I64, U64}) {
    check_all(target_with({}), type, {Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor, Shl, Shr, Eq, Lt, Le, Neg, Abs});
  }
}

TEST(Emulation, DoublesAreCorrectlyRounded) {
  for (const Target& target : {target_with({}), target_with({"int64"})}) {
    check_all(target, F64, {Add, Sub, Mul, Div, Min, Max, Eq, Lt, Le, Neg, Abs, Sqrt, Floor, RoundEven, MulAdd});
  }
}

TEST(Emulation, LooseDivisionAndSquareRootBecomeExact) { check_all(target_with({}), F32, {Div, Sqrt}); }

TEST(Emulation, ReproducibleFloatsOweNothingToTheDevice) {
  for (const Target& target :
       {make_reproducible(target_with({})), make_reproducible(target_with({"float64", "int64"}))}) {
    for (const DType type : {F32, F64})
      check_all(target, type, {Add, Sub, Mul, Div, Min, Max, Eq, Lt, Le, Neg, Abs, Sqrt, Floor, RoundEven, MulAdd});
    for (int i = 0; i < kDTypeCount; ++i) {
      const auto other = static_cast<DType>(i);
      if (other == Index) continue;
      check(target, Cast, other, F32);
      check(target, Cast, F32, other);
    }
  }
}

TEST(Emulation, CastsAndBitcastsJoinEveryPairOfTypes) {
  for (int i = 0; i < kDTypeCount * kDTypeCount; ++i) {
    const auto from = static_cast<DType>(i / kDTypeCount);
    const auto to = static_cast<DType>(i % kDTypeCount);
    if (from == Index || to == Index) continue;
    // This is the device's own comparison of an F32, which cannot see a subnormal.
    const bool flushed = to == Bool && (from == F32 || from == BF16 || from == F8E8M0);
    if (!flushed) check(target_with({}), Cast, to, from);
    if (byte_size(from) == byte_size(to) && from != Bool && to != Bool) check(target_with({}), Bitcast, to, from);
  }
}

TEST(Emulation, TypesThatATargetHasAreLeftAlone) {
  Kernel kernel{.name = "test"};
  Builder b(kernel);
  const Value quotient = b.scalar(Div, {b.add_argument(F64), b.cast(F64, b.add_argument(I8))});
  b.store(b.add_memory({.element = F16}), b.index(0), b.cast(F16, b.cast(F32, quotient)));
  const Target target{.features = {"float16", "float64", "int64", "small-ints"}};
  EXPECT_EQ(to_string(legalize(kernel, target)), to_string(kernel));
}

}  // namespace
}  // namespace isorun::compiler::legalize
