#include "compiler/schedule/masks.h"

#include <cmath>

#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::schedule {
namespace {

constexpr double kHidden = -60000;

double number_in(const Expr& number) { return to_double(number.type(), number.bits()); }

Expr either(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return (condition & then) | ((!condition) & otherwise);
}

class MaskFinder {
 public:
  explicit MaskFinder(const Attention& group) : group_(group) {}

  Mask find(const Expr& e) {
    if (!has_dot(e)) return of_filler(e);
    // Sharing makes a walk as a tree costly, and no mask is this deep.
    constexpr int kMostVisits = 64;
    if (++visits_ > kMostVisits) return unmasked(e);
    if (e.is(ScalarOp::Select) && !has_dot(e.operand(0)))
      return of_choice(e.operand(0), find(e.operand(1)), find(e.operand(2)));
    if (e.is(ScalarOp::Cast) && is_float(operand_type(e)) && bit_width(e.type()) >= 16) {
      Mask mask = find(e.operand(0));
      mask.plain_score = cast(e.type(), mask.plain_score);
      return mask;
    }
    if ((!e.is(ScalarOp::Add) && !e.is(ScalarOp::Max)) || has_dot(e.operand(0)) == has_dot(e.operand(1)))
      return unmasked(e);
    const int place = has_dot(e.operand(0)) ? 0 : 1;
    const Expr& other = e.operand(1 - place);
    Mask mask = find(e.operand(place));
    if (e.is(ScalarOp::Add)) return with_bias(mask, other);
    // Some models raise scores to the lowest finite number.
    if (!other.is_constant() || !(number_in(other) <= kHidden)) return unmasked(e);
    mask.plain_score = max(mask.plain_score, other);
    mask.is_outright = false;
    return mask;
  }

 private:
  bool has_dot(const Expr& e) const { return depends_on(e, group_.dot); }

  static Mask unmasked(const Expr& e) { return {boolean(false), boolean(true), boolean(true), e}; }

  static Mask of_filler(const Expr& e) {
    const Expr wide = cast(DType::F32, e);
    const bool is_outright = e.is_constant() && (number_in(e) > kHidden || std::isinf(number_in(e)));
    return {le(wide, constant(DType::F32, kHidden)), gt(wide, constant(DType::F32, kHidden / 2)), boolean(false), e,
            is_outright};
  }

  static Mask of_choice(const Expr& condition, const Mask& then, const Mask& otherwise) {
    const bool is_then_plain = !then.is_plain.is_false();
    return {either(condition, then.is_hidden, otherwise.is_hidden),
            either(condition, then.is_clear, otherwise.is_clear),
            is_then_plain ? condition & then.is_plain : (!condition) & otherwise.is_plain,
            (is_then_plain ? then : otherwise).plain_score, then.is_outright && otherwise.is_outright};
  }

  static Mask with_bias(const Mask& mask, const Expr& bias) {
    const Mask added = of_filler(bias);
    return {mask.is_hidden | added.is_hidden, mask.is_clear & added.is_clear,
            mask.is_plain & eq(bias, constant(bias.type(), 0)), mask.plain_score,
            mask.is_outright && added.is_outright};
  }

  const Attention& group_;
  int visits_ = 0;
};

}  // namespace

Mask find_mask(const Attention& group) { return MaskFinder(group).find(group.score); }

}  // namespace isorun::compiler::schedule
