#include "base/small_float.h"
#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"

// Conversions work on the bits of an F32, so they hold on devices that flush subnormals.
namespace isorun::compiler::legalize {
namespace {

using Specials = FloatFormat::Specials;

constexpr int kMantissaBits = 23;
constexpr int kBias = 127;
constexpr int64_t kInfinity = 0x7f800000;
constexpr int64_t kNan = 0x7fc00000;
constexpr int64_t kMagnitude = 0x7fffffff;
constexpr int64_t kHalf = 0x400000;

int sign_shift(const FloatFormat& format) { return 31 - format.exponent_bits - format.mantissa_bits; }

/// The bits of the F32 that `code`, a U32, stands for.
Term decode_float(DType type, Term code) {
  if (type == DType::BF16) return code << 16;
  if (type == DType::F8E8M0) return select(equal(code, 0xff), kNan, max(code << kMantissaBits, kHalf));

  const FloatFormat format = float_format(type);
  const auto sign_bit = static_cast<int64_t>(format.sign_bit());
  const auto largest = static_cast<int64_t>(format.largest());
  const Term magnitude = code & (sign_bit - 1);
  const Term normal = (magnitude << (kMantissaBits - format.mantissa_bits)) + ((kBias - format.bias) << kMantissaBits);
  const Term unit = code.constant((kBias + 1 - format.bias - format.mantissa_bits) << kMantissaBits);
  const Term subnormal = magnitude.bitcast(DType::I32).cast(DType::F32) * unit.bitcast(DType::F32);
  Term bits = select(magnitude < (1 << format.mantissa_bits), subnormal.bitcast(DType::U32), normal);
  switch (format.specials) {
    case Specials::Ieee: bits = select(magnitude > largest, bits | kInfinity, bits); break;
    case Specials::NanIsAllOnes: bits = select(magnitude > largest, kNan, bits); break;
    case Specials::NanIsMinusZero: bits = select(equal(code, sign_bit), kNan, bits); break;
    case Specials::None: break;
  }
  return bits | ((code & sign_bit) << sign_shift(format));
}

Term shift_to_nearest_even(Term x, Term count) {
  return (x + ((x.constant(1) << (count - 1)) - 1) + ((x >> count) & 1)) >> count;
}

/// The code of an F32's magnitude, were there no largest exponent.
Term round_magnitude(const FloatFormat& format, Term magnitude) {
  const int dropped = kMantissaBits - format.mantissa_bits;
  if (format.bias == kBias) return shift_to_nearest_even(magnitude, magnitude.constant(dropped));
  const int least_normal = kBias - format.bias + 1;
  const Term exponent = min(max(magnitude >> kMantissaBits, 1), least_normal);
  const Term count = min(exponent.constant(dropped + least_normal) - exponent, 31);
  return shift_to_nearest_even(magnitude - ((exponent - 1) << kMantissaBits), count);
}

/// The code, as a U32, of the F32 that has `bits`.
Term encode_float(DType type, Term bits) {
  const Term magnitude = bits & kMagnitude;
  if (type == DType::F8E8M0) {
    return select(magnitude < kHalf + kHalf / 2, 0, min((magnitude + kHalf) >> kMantissaBits, 0xff));
  }
  const FloatFormat format = float_format(type);
  const auto sign_bit = static_cast<int64_t>(format.sign_bit());
  const auto largest = static_cast<int64_t>(format.largest());
  const Term sign = (bits >> sign_shift(format)) & sign_bit;
  const Term code = round_magnitude(format, magnitude);
  const Term is_nan = magnitude > kInfinity;
  switch (format.specials) {
    case Specials::Ieee:
      return sign | select(is_nan, (largest + 1) | (1 << (format.mantissa_bits - 1)), min(code, largest + 1));
    case Specials::NanIsAllOnes: return sign | min(code, largest + 1);
    case Specials::NanIsMinusZero: return select(code > largest, sign_bit, select(equal(code, 0), 0, sign | code));
    case Specials::None: break;
  }
  return select(is_nan, largest, sign | min(code, largest));
}

/// An F64 cut to 13 bits after the point, the last of them set if any was lost. That is exact as an F32, and rounds to
/// a small float as the F64 itself does.
Term round_to_odd(Term wide) {
  constexpr int64_t kLost = (int64_t{1} << (52 - 13)) - 1;
  const Term bits = wide.bitcast(DType::U64);
  return ((bits | ((bits & kLost) + kLost)) & ~kLost).bitcast(DType::F64).cast(DType::F32);
}

/// Drops the bits of a byte that `type` does not have.
Term wrap(DType type, Term byte) {
  const int unused = 8 - bit_width(type);
  return unused > 0 ? (byte << unused) >> unused : byte;
}

class StorageTypes final : public Rewriter {
 public:
  StorageTypes(const Kernel& kernel, bool keep_float16, bool rounds_to_bf16)
      : Rewriter(kernel), keep_float16_(keep_float16), rounds_to_bf16_(rounds_to_bf16) {}

 private:
  DType holder(DType type) const {
    if (!is_storage_only(type) || (type == DType::F16 && keep_float16_)) return type;
    return is_float(type) ? unsigned_of_size(type) : compute_type(type);
  }

  Type lower(Type type) const override { return type.is_matrix() ? type : Type{holder(type.element), type.lanes}; }

  Memory lower_memory(Memory memory) const override {
    memory.element = memory.element == DType::Bool ? DType::U8 : holder(memory.element);
    return memory;
  }

  Values rewrite(const Instruction& old, const Values& operands) override {
    if (old.op == Op::Scalar && old.scalar == ScalarOp::Cast) {
      return {cast(result_type(old).element, operand_type(old, 0).element, term(operands[0]))};
    }
    if (old.op == Op::Scalar && old.scalar == ScalarOp::Bitcast) {
      const DType type = result_type(old).element;
      return {wrap(type, term(operands[0]).bitcast(holder(type)))};
    }
    if (old.op == Op::Load && result_type(old).element == DType::Bool) {
      Instruction load = old;
      load.operands = operands;
      return {term(builder().append(load, {{DType::U8, result_type(old).lanes}})[0]).cast(DType::Bool)};
    }
    Values changed = operands;
    if (old.op == Op::Store && operand_type(old, 1).element == DType::Bool) {
      changed[1] = builder().cast(DType::U8, operands[1]);
    }
    if (old.op == Op::MatrixMultiply) {
      for (const size_t i : {0, 1}) changed[i] = builder().bitcast(operand_type(old, i).element, operands[i]);
    }
    return copy(old, changed);
  }

  Term cast(DType to, DType from, Term x) {
    if (to == from) return x;
    if (is_float(from) && is_storage_only(from)) {
      x = holder(from) == from ? x.cast(DType::F32) : decode_float(from, x.cast(DType::U32)).bitcast(DType::F32);
    }
    if (!is_storage_only(to)) return x.cast(to);
    if (!is_float(to)) {
      const Term byte = x.cast(holder(to));
      if (!is_float(from)) return wrap(to, byte);
      return min(max(byte, static_cast<int64_t>(lowest_value(to))), static_cast<int64_t>(highest_value(to)));
    }
    const Term single = from == DType::F64 ? round_to_odd(x) : x.cast(DType::F32);
    if (to == DType::BF16 && rounds_to_bf16_) {
      return term(builder().append(
          {.op = Op::Native, .attribute = NativeFunction{NativeFunction::Kind::ToBf16}, .operands = {single}},
          {{DType::U16, single.type().lanes}})[0]);
    }
    return (holder(to) == to ? single : encode_float(to, single.bitcast(DType::U32))).cast(holder(to));
  }

  bool keep_float16_;
  bool rounds_to_bf16_;
};

}  // namespace

Kernel lower_storage_types(const Kernel& kernel, bool keep_float16, bool rounds_to_bf16) {
  return StorageTypes(kernel, keep_float16, rounds_to_bf16).run();
}

}  // namespace isorun::compiler::legalize
