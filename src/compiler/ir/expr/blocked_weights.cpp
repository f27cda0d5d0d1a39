#include "compiler/ir/expr/blocked_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/ir/expr/fresh.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {
namespace {

constexpr int kLevelBits = 4;
/// Bounds a walk that does not share its results.
constexpr int kMostDepth = 12;

int bits_for(int64_t greatest) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(greatest))); }

std::optional<Interval> type_range(DType type) {
  if (!is_integer(type) || bit_width(type) > 8) return std::nullopt;
  return Interval{static_cast<int64_t>(lowest_value(type)), static_cast<int64_t>(highest_value(type))};
}

/// As byte_range, for any range that 16 bits hold.
std::optional<Interval> small_range(const Expr& e, int depth) {
  if (!is_integer(e.type()) || depth > kMostDepth) return std::nullopt;
  if (const auto value = e.as_int())
    return *value >= INT16_MIN && *value <= INT16_MAX ? std::optional(Interval{*value, *value}) : std::nullopt;
  if (e.kind() != ExprKind::Scalar || bit_width(e.type()) <= 8) return type_range(e.type());
  if (!is_signed(e.type())) return std::nullopt;
  const auto last = small_range(e.operands().back(), depth + 1);
  if (e.is(ScalarOp::Cast)) return last;
  if (e.is(ScalarOp::And) && last && last->low >= 0) return Interval{0, last->high};
  const auto first = e.operands().size() > 1 ? small_range(e.operands().end()[-2], depth + 1) : std::nullopt;
  if (!first || !last) return std::nullopt;
  const bool are_fields = first->low >= 0 && last->low >= 0;
  const bool shifts_field = are_fields && last->low == last->high && last->low < 8;
  std::optional<Interval> range;
  if (e.is(ScalarOp::Add)) range = {first->low + last->low, first->high + last->high};
  if (e.is(ScalarOp::Sub)) range = {first->low - last->high, first->high - last->low};
  if (e.is(ScalarOp::Select)) range = {std::min(first->low, last->low), std::max(first->high, last->high)};
  if (e.is(ScalarOp::Or) && are_fields) range = {0, (1 << bits_for(first->high | last->high)) - 1};
  if (e.is(ScalarOp::Shl) && shifts_field) range = {0, first->high << last->low};
  if (e.is(ScalarOp::Shr) && shifts_field) range = {0, first->high >> last->low};
  return range && range->low >= INT16_MIN && range->high <= INT16_MAX ? range : std::nullopt;
}

bool is_small_whole(const Expr& real) {
  constexpr double kLargest = 512;
  if (real.is_constant()) {
    const double value = to_double(real.type(), real.bits());
    return std::fabs(value) <= kLargest && value == std::floor(value);
  }
  const auto range = real.is(ScalarOp::Cast) ? byte_range(real.operand(0)) : std::nullopt;
  return range && static_cast<double>(std::max(-range->low, range->high)) <= kLargest;
}

class Matcher {
 public:
  Matcher(Expr step, int64_t least_block) : step_(std::move(step)), least_block_(least_block) {}

  std::optional<BlockedWeights> match(Expr e) {
    while (e.is(ScalarOp::Cast) && is_float(operand_type(e))) e = Expr(e.operand(0));
    if (e.type() != DType::F32) return std::nullopt;
    found_.zero = constant(DType::F32, 0);
    found_.scale = constant(DType::F32, 1);
    if (e.is(ScalarOp::Add) || e.is(ScalarOp::Sub)) {
      if (e.operand(0).is(ScalarOp::Mul) && is_parameter(e.operand(1))) {
        found_.offset = e.is(ScalarOp::Add) ? e.operand(1) : -e.operand(1);
        e = Expr(e.operand(0));
      }
    }
    if (e.is(ScalarOp::Mul)) {
      const size_t side = is_parameter(e.operand(0)) ? 0 : 1;
      if (side == 1 && !is_parameter(e.operand(1))) return std::nullopt;
      found_.scale = e.operand(side);
      e = Expr(e.operand(1 - side));
    }
    if (e.is(ScalarOp::Sub) && is_parameter(e.operand(1))) {
      found_.zero = e.operand(1);
      found_.has_whole_zero = is_small_whole(found_.zero);
      e = Expr(e.operand(0));
    }
    if (!e.contains(ExprKind::Load) || !(match_integer(e) || match_table(e))) return std::nullopt;
    if (found_.block == 0) found_.block = whole();
    return found_;
  }

 private:
  int64_t whole() const { return *step_.extent().as_int(); }

  /// Whether `e` stays the same through blocks, which from now on are no longer than its own.
  bool is_parameter(const Expr& e) {
    const int64_t length = block_length(e, step_);
    if (length == whole()) return true;
    if (length % least_block_ != 0) return false;
    found_.block = std::gcd(found_.block, length);
    return true;
  }

  bool match_integer(const Expr& level) {
    const auto range = level.is(ScalarOp::Cast) ? byte_range(level.operand(0)) : std::nullopt;
    if (!range || range->low < -UINT8_MAX || range->high > UINT8_MAX) return false;
    found_.code = cast(DType::I32, level.operand(0)) - range->low;
    found_.bits = std::max(bits_for(range->high - range->low), 1);
    if (range->low != 0) found_.zero = found_.zero - range->low;
    return true;
  }

  /// A level may be any function of one field of four bits.
  bool match_table(const Expr& level) {
    Expr field;
    visit(level, [&](const Expr& e) {
      if (e.is(ScalarOp::And) && e.type() == DType::I32 && e.operand(1).as_int() == (1 << kLevelBits) - 1) field = e;
      return !field.defined();
    });
    if (!field.defined()) return false;
    for (int code = 0; code < 1 << kLevelBits; ++code) {
      const Expr value = substitute(level, {{field, int_constant(DType::I32, code)}});
      if (!value.is_constant()) return false;
      found_.levels.push_back(static_cast<float>(to_double(DType::F32, value.bits())));
    }
    found_.code = field;
    found_.bits = kLevelBits;
    return true;
  }

  Expr step_;
  int64_t least_block_;
  BlockedWeights found_;
};

}  // namespace

std::optional<Interval> byte_range(const Expr& e) {
  const auto range = small_range(e, 0);
  return range && range->high - range->low <= UINT8_MAX ? range : std::nullopt;
}

int64_t block_length(const Expr& e, const Expr& step) {
  const int64_t whole = *step.extent().as_int();
  if (!depends_on(e, step)) return whole;
  std::vector<int64_t> lengths = {256, 128, 64, 32, 16, 8, 4, 2};
  for (const Expr& quotient : collect(e, ExprKind::FloorDiv))
    lengths.push_back(quotient.operand(1).as_int().value_or(1));
  std::ranges::sort(lengths, std::greater{});
  for (const int64_t length : lengths) {
    if (length < 2 || length >= whole) continue;
    const Exprs parts = FreshNames(FreshNames::Scope::Probe).axes(Exprs{ceil_div(whole, length), length});
    if (!depends_on(substitute(e, {{step, parts[0] * length + parts[1]}}), parts[1])) return length;
  }
  return 1;
}

std::optional<BlockedWeights> match_blocked_weights(const Expr& element, const Expr& step, int64_t least_block) {
  if (step.is_constant() || !step.extent().is_constant()) return std::nullopt;
  return Matcher(step, least_block).match(element);
}

}  // namespace isorun::compiler
