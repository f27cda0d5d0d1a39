// Scatter-add of f32 in fixed point, by integer atomics, whose outcome no order changes. One pass finds each element's
// largest term. A second adds the terms as 64-bit multiples of a unit that follows from the largest term, and a third
// rounds each total once.
#include "compiler/schedule/ordered/scatter_sum.h"

#include <cmath>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/ordered/points.h"
#include "compiler/schedule/ordered/scatter_atomics.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {
namespace {

constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;
constexpr int kSpecialExponent = 255;

/// Orders floats by magnitude, with NaN above infinity and -x just below x. So the largest term is -0 only if all terms
/// are.
Expr rank_of(const Expr& x) {
  const Expr bits = bitcast(DType::U32, x);
  return (bits << 1) | ((bits >> 31) ^ 1);
}

Expr value_of(const Expr& rank) { return bitcast(DType::F32, (rank >> 1) | ((rank ^ 1) << 31)); }

/// The biased exponent. Subnormal numbers have that of the least normal ones.
Expr exponent_of(const Expr& rank) { return max(rank >> (kFractionBits + 1), 1); }

Expr significand_of(const Expr& rank) { return (rank >> 1) - ((exponent_of(rank) - 1) << kFractionBits); }

Expr is_special(const Expr& rank) { return eq(exponent_of(rank), kSpecialExponent); }

Expr float_with_exponent(const Expr& biased) { return bitcast(DType::F32, biased << kFractionBits); }

class FixedPointSum {
 public:
  FixedPointSum(const Scatter& group, const Target& target, Plan& plan)
      : group_(group),
        target_(target),
        plan_(plan),
        sums_(group.update.buffer),
        elements_(plan.buffers[sums_].elements),
        element_(plan.names.axis(elements_)),
        largest_(plan.add_temporary(DType::U32, elements_)),
        lows_(plan.add_temporary(DType::U32, elements_)),
        highs_(plan.add_temporary(DType::U32, elements_)) {
    const Expr terms = product(extents_of(group_.inner)) + 1;
    extra_bits_ = cast(DType::U32, 63 - (kFractionBits + 1) - count_doublings(1, terms, int64_t{1} << 32));
  }

  void write() {
    const Expr old = rank_of(plan_.load(sums_, element_));
    const Expr zero = constant(DType::U32, 0);
    store_each_element({{largest_, element_, old}, {lows_, element_, zero}, {highs_, element_, zero}});
    for_each_update("scatter_peaks", [&](Writer& writer, const Expr& address, const Expr& rank) {
      update_atomically(writer, ScalarOp::Max, largest_, address, rank);
    });
    for_each_update("scatter_sum", [&](Writer& writer, const Expr& address, const Expr& rank) {
      add(writer, address, writer.compute({in_units(rank, plan_.load(largest_, address))})[0]);
    });
    const Expr largest = plan_.load(largest_, element_);
    const Expr added =
        (cast(DType::U64, plan_.load(highs_, element_)) << 32) | cast(DType::U64, plan_.load(lows_, element_));
    store_each_element({{sums_, element_, rounded(added + in_units(old, largest), largest)}});
  }

 private:
  /// A term in the units of its largest term, in two's complement. Beside a largest term that is not finite, it is 1
  /// for a term that makes the sum NaN, and else 0.
  Expr in_units(const Expr& rank, const Expr& largest) const {
    const Expr wide = cast(DType::U64, significand_of(rank)) << cast(DType::U64, extra_bits_);
    const Expr shift = cast(DType::U64, exponent_of(largest) - exponent_of(rank));
    const Expr magnitude = (((wide << 1) >> shift) + 1) >> 1;
    return select(is_special(largest), cast(DType::U64, is_special(rank) & ne(rank, largest)),
                  select(eq(rank & 1, 1), magnitude, -magnitude));
  }

  Expr rounded(const Expr& total, const Expr& largest) const {
    // Two factors, since their product may be too small for a float.
    const Expr scaled =
        cast(DType::F32, bitcast(DType::I64, total)) * float_with_exponent(kExponentBias - kFractionBits - extra_bits_);
    const Expr sum = scaled * float_with_exponent(exponent_of(largest));
    // A total that is just the largest term keeps its bits, even as -0 or on a device that flushes subnormal numbers.
    return select(eq(total, in_units(largest, largest)), value_of(largest),
                  select(is_special(largest), constant(DType::F32, NAN), sum));
  }

  /// Whichever thread makes the low word wrap adds the carry.
  void add(Writer& writer, const Expr& address, const Expr& term) const {
    const Expr low = cast(DType::U32, term);
    const Expr before = update_atomically(writer, ScalarOp::Add, lows_, address, low);
    const Expr high = cast(DType::U32, term >> 32) + cast(DType::U32, lt(before + low, before));
    update_atomically(writer, ScalarOp::Add, highs_, address, high);
  }

  void store_each_element(Stores stores) {
    serial({.buffers = plan_.buffers, .axes = {element_}, .stores = std::move(stores)}, target_, plan_);
  }

  /// `body` gets the address and rank of each update that applies, in a thread of its own.
  void for_each_update(const std::string& name, FunctionRef<void(Writer&, const Expr&, const Expr&)> body) {
    schedule::for_each_update(group_, rank_of(group_.update.value), target_, plan_, name, body);
  }

  const Scatter& group_;
  const Target& target_;
  Plan& plan_;
  const int sums_;
  const Expr elements_;
  const Expr element_;
  /// For each element: the rank of its largest term, and the two words of its total.
  const int largest_;
  const int lows_;
  const int highs_;
  /// How far the unit lies below the largest term's last place: as far as leaves room for every step to add the largest
  /// term.
  Expr extra_bits_;
};

}  // namespace

Expr suits_fixed_point_sum(const Scatter& group) {
  constexpr int64_t kManySteps = 4096;
  if (group.combine != combiner_of(ScalarOp::Add, DType::F32)[0]) return boolean(false);
  return gt(product(extents_of(group.inner)), kManySteps) & updates_densely(group);
}

void sum_in_fixed_point(const Scatter& group, const Target& target, Plan& plan) {
  FixedPointSum(group, target, plan).write();
}

}  // namespace isorun::compiler::schedule
