#include "compiler/import/aten/numbers.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/os/numbers.h"
#include "compiler/import/common/limits.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"

namespace isorun::compiler::import::aten {
namespace {

Expr as_real(const Expr& x) { return cast(DType::F64, x); }
Expr as_truth(const Expr& x) { return cast(DType::Bool, x); }
Expr as_arithmetic(const Expr& x) { return x.type() == DType::Bool ? select(x, 1, 0) : x; }
Expr as_whole(const Expr& x) { return is_float(x.type()) ? cast(DType::Index, cast(DType::I64, x)) : x; }

Expr raise_number(const Expr& base, const Expr& exponent) {
  constexpr int64_t kMostFactors = 8;
  if (is_float(base.type())) return math::expand_math(math::pow(base, exponent));
  if (base.as_int() == 2 || exponent.as_int().value_or(-1) < 0 || *exponent.as_int() > kMostFactors) {
    if (exponent.as_int() < 0 && exponent.is_constant()) return raise_number(as_real(base), as_real(exponent));
    return cast(DType::Index, ops::power(cast(DType::I64, base), cast(DType::I64, exponent)));
  }
  return product(Exprs(*exponent.as_int(), base));
}

Expr apply_to_one(std::string_view function, const Expr& given) {
  const auto is = [&](std::string_view names) { return has_word(names, function); };
  if (is("sym_not not Not")) return !as_truth(given);
  const Expr x = as_arithmetic(given);
  const auto rounded = [&](Expr (*round)(const Expr&)) { return is_float(x.type()) ? as_whole(round(x)) : x; };
  if (is("pos Integer Identity")) return x;
  if (is("neg")) return -x;
  if (is("abs Abs")) return abs(x);
  if (is("sym_float float ToFloat Float")) return as_real(x);
  if (is("sym_int int trunc TruncToInt")) return as_whole(x);
  if (is("floor FloorToInt")) return rounded(floor);
  if (is("ceil ceiling CeilToInt")) return rounded(math::ceil);
  if (is("round RoundToInt")) return rounded(round_even);
  if (is("sym_sqrt _sym_sqrt sqrt OpaqueUnaryFn_sqrt")) return sqrt(as_real(x));
  return {};
}

Expr apply_to_two(std::string_view function, Expr x, Expr y) {
  const auto is = [&](std::string_view names) { return has_word(names, function); };
  const bool are_truths = x.type() == DType::Bool && y.type() == DType::Bool;
  if (is("and And") || (are_truths && is("and_"))) return as_truth(x) & as_truth(y);
  if (is("or Or") || (are_truths && is("or_"))) return as_truth(x) | as_truth(y);
  x = as_arithmetic(x);
  y = as_arithmetic(y);
  const bool is_real = is_float(x.type()) || is_float(y.type()) || is("truediv IntTrueDiv FloatTrueDiv Rational");
  if (is_real) {
    x = as_real(x);
    y = as_real(y);
  }
  if (is("add Add sym_sum")) return x + y;
  if (is("sub")) return x - y;
  if (is("mul Mul")) return x * y;
  if (is("truediv IntTrueDiv FloatTrueDiv Rational")) return x / y;
  if (is("floordiv FloorDiv CleanDiv")) return is_real ? floor(x / y) : floor_div(x, y);
  if (is("mod Mod PythonMod")) return math::expand_math(ops::floor_remainder(x, y));
  if (is("pow Pow PowByNatural FloatPow")) return raise_number(x, y);
  if (is("sym_max max Max")) return max(x, y);
  if (is("sym_min min Min")) return min(x, y);
  if (is("eq Equality")) return eq(x, y);
  if (is("ne Unequality")) return ne(x, y);
  if (is("lt StrictLessThan")) return lt(x, y);
  if (is("le LessThan")) return le(x, y);
  if (is("gt StrictGreaterThan")) return gt(x, y);
  if (is("ge GreaterThan")) return ge(x, y);
  if (is_real) return {};
  if (is("lshift")) return x * raise_number(2, y);
  if (is("rshift")) return floor_div(x, raise_number(2, y));
  if (is("and_")) return cast(DType::Index, cast(DType::I64, x) & cast(DType::I64, y));
  if (is("or_")) return cast(DType::Index, cast(DType::I64, x) | cast(DType::I64, y));
  return {};
}

/// Recursive descent. Whatever has an undefined part is undefined.
class PythonReader {
 public:
  PythonReader(std::string_view text, const NumberLookup& lookup) : rest_(text), lookup_(lookup) {}

  Expr read_all() {
    const Expr value = conditional();
    skip_spaces();
    return rest_.empty() ? value : Expr();
  }

 private:
  struct Infix {
    std::string_view sign;
    std::string_view function;
    int precedence;
  };

  static constexpr int kNot = 2;
  static constexpr int kComparison = 3;
  static constexpr int kSign = 8;
  /// A sign comes before any that it starts with.
  static constexpr Infix kInfixes[] = {
      {"or", "or", 0}, {"and", "and", 1},     {"<<", "lshift", 5}, {">>", "rshift", 5}, {"==", "eq", 3},
      {"!=", "ne", 3}, {"<=", "le", 3},       {">=", "ge", 3},     {"<", "lt", 3},      {">", "gt", 3},
      {"|", "or_", 4}, {"&", "and_", 4},      {"+", "add", 6},     {"-", "sub", 6},     {"**", "pow", 9},
      {"*", "mul", 7}, {"//", "floordiv", 7}, {"/", "truediv", 7}, {"%", "mod", 7}};

  static bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size())); }

  bool sees(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    return !is_in_word(token.back()) || rest_.size() == token.size() || !is_in_word(rest_[token.size()]);
  }

  bool accept(std::string_view token) {
    if (!sees(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_through(char last) { return take(std::min(rest_.find(last), rest_.size()) + 1); }

  Expr conditional() {
    const Level level(depth_);
    Expr value = operation(0);
    if (!accept("if")) return value;
    const Expr condition = operation(0);
    return accept("else") ? apply_to_numbers("sym_ite", {condition, value, conditional()}) : Expr();
  }

  Expr operation(int least) {
    const Level level(depth_);
    Expr left = accept("not") ? apply_to_numbers("not", {operation(kNot)})
                : accept("-") ? apply_to_numbers("neg", {operation(kSign)})
                              : atom();
    // In a chain of comparisons, the right side of the one before.
    Expr middle;
    while (left.defined()) {
      const auto* infix = std::ranges::find_if(kInfixes, [&](const Infix& one) { return sees(one.sign); });
      if (infix == std::end(kInfixes) || infix->precedence < least) break;
      accept(infix->sign);
      const Expr right = operation(infix->function == "pow" ? kSign : infix->precedence + 1);
      const bool compares = infix->precedence == kComparison;
      left = compares && middle.defined()
                 ? apply_to_numbers("and", {left, apply_to_numbers(infix->function, {middle, right})})
                 : apply_to_numbers(infix->function, {left, right});
      middle = compares ? right : Expr();
    }
    return left;
  }

  Expr atom() {
    if (accept("(")) {
      const Expr inner = conditional();
      return accept(")") ? inner : Expr();
    }
    if (accept("True") || accept("true")) return boolean(true);
    if (accept("False") || accept("false")) return boolean(false);
    if (accept("inf") || accept("math.inf")) return constant(DType::F64, INFINITY);
    if (rest_.empty() || !is_in_word(rest_[0])) return {};
    if (std::isdigit(static_cast<unsigned char>(rest_[0])) != 0) return literal();

    std::string path = name();
    if (path == "Symbol" || path == "Float") return quoted_call(path);
    if (path != "L" && accept("(")) return call(path.substr(path.rfind('.') + 1));
    while (rest_.starts_with('[') || rest_.starts_with('.') || rest_.starts_with("()")) {
      path += rest_[0] == '.' ? name() : take_through(rest_[0] == '[' ? ']' : ')');
    }
    return lookup_(path);
  }

  /// With any dots in it.
  std::string name() {
    const auto end = std::ranges::find_if_not(rest_, [](char c) { return is_in_word(c) || c == '.'; });
    return std::string(take(end - rest_.begin()));
  }

  Expr literal() {
    size_t length = std::min(rest_.find_first_not_of("0123456789.e"), rest_.size());
    if (rest_[length - 1] == 'e') length = std::min(rest_.find_first_not_of("0123456789", length + 1), rest_.size());
    return number_in(take(length));
  }

  static Expr number_in(std::string_view text) {
    const char* const end = text.data() + text.size();
    int64_t whole = 0;
    if (const auto [next, error] = std::from_chars(text.data(), end, whole); next == end && error == std::errc()) {
      return whole;
    }
    double real = 0;
    const auto [next, error] = os::read_number(text.data(), end, real);
    return next == end && error == std::errc() ? constant(DType::F64, real) : Expr();
  }

  /// SymPy gives these a string, and then keywords that change no value.
  Expr quoted_call(std::string_view function) {
    if (!accept("('")) return {};
    const std::string_view inside = split_at(take_through(')'), "'")[0];
    return function == "Symbol" ? lookup_(std::string(inside)) : number_in(inside);
  }

  Expr call(const std::string& function) {
    Exprs operands;
    do {
      if (!operands.emplace_back(conditional()).defined()) return {};
    } while (accept(","));
    return accept(")") ? apply_to_numbers(function, operands) : Expr();
  }

  std::string_view rest_;
  const NumberLookup& lookup_;
  int depth_ = 0;
};

}  // namespace

Expr apply_to_numbers(std::string_view function, const Exprs& operands) {
  if (operands.empty() || !std::ranges::all_of(operands, &Expr::defined)) return {};
  if (function == "sym_ite" && operands.size() == 3) {
    const DType type =
        is_float(operands[2].type()) || operands[1].type() == DType::Bool ? operands[2].type() : operands[1].type();
    return select(as_truth(operands[0]), cast(type, operands[1]), cast(type, operands[2]));
  }
  if (operands.size() == 1) return function == "sym_sum" ? operands[0] : apply_to_one(function, operands[0]);
  if (operands.size() > 2 && !has_word("Add Mul Max Min And Or max min sym_sum", function)) return {};
  Expr result = operands[0];
  for (size_t i = 1; i < operands.size() && result.defined(); ++i) result = apply_to_two(function, result, operands[i]);
  return result;
}

Expr evaluate_python(std::string_view text, const NumberLookup& lookup) {
  return PythonReader(text, lookup).read_all();
}

std::string symbol_name(std::string_view expression) {
  if (!expression.starts_with("Symbol('")) return "";
  return std::string(split_at(expression, "'")[1]);
}

}  // namespace isorun::compiler::import::aten
