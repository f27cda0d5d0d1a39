#include "compiler/schedule/masks.h"

#include <cmath>

#include <algorithm>
#include "compiler/ir/expr/affine.h"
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

/// `e` with each operation on a choice between two constants made such a choice itself.
Expr fold_choices(const Expr& e) {
  const auto is_choice = [](const Expr& x) {
    return x.is(ScalarOp::Select) && x.operand(1).is_constant() && x.operand(2).is_constant();
  };
  return transform(e, ExprKind::Scalar, [&](const Expr& node) {
    if (node.kind() != ExprKind::Scalar || node.is(ScalarOp::Select)) return node;
    const auto choice = std::ranges::find_if(node.operands(), is_choice);
    if (choice == node.operands().end()) return node;
    const Expr then = substitute(node, {{*choice, choice->operand(1)}});
    const Expr otherwise = substitute(node, {{*choice, choice->operand(2)}});
    if (!then.is_constant() || !otherwise.is_constant()) return node;
    return node.type() == DType::Bool ? either(choice->operand(0), then, otherwise)
                                      : select(choice->operand(0), then, otherwise);
  });
}

/// Narrows `span` to the keys for which `condition` is `wanted`. False if they are no span.
bool narrow(KeySpan& span, const Expr& condition, bool wanted, const Expr& key) {
  if (!depends_on(condition, key)) {
    span.end = select(wanted ? condition : !condition, span.end, 0);
    return true;
  }
  if (condition.is(wanted ? ScalarOp::And : ScalarOp::Or))
    return narrow(span, condition.operand(0), wanted, key) && narrow(span, condition.operand(1), wanted, key);
  if (condition.is(ScalarOp::Xor) && condition.operand(1).is_true())
    return narrow(span, condition.operand(0), !wanted, key);
  if (!condition.is(ScalarOp::Le) || operand_type(condition) != DType::Index) return false;
  const Expr slack = condition.operand(1) - condition.operand(0);
  const std::optional<Affine> line = split_affine(wanted ? slack : -slack - 1, key);
  if (line && line->stride.as_int() == 1) span.first = max(span.first, -line->base);
  if (line && line->stride.as_int() == -1) span.end = min(span.end, line->base + 1);
  return line && std::abs(line->stride.as_int().value_or(0)) == 1;
}

}  // namespace

std::optional<KeySpan> span_where(const Expr& condition, const Expr& key) {
  KeySpan span{0, key.extent()};
  return condition.tree_size() <= kMostPositionSize && narrow(span, fold_choices(condition), true, key)
             ? std::optional(span)
             : std::nullopt;
}

Mask find_mask(const Attention& group) { return MaskFinder(group).find(group.score); }

}  // namespace isorun::compiler::schedule
