#include <unordered_map>

#include "base/format.h"
#include "compiler/ir/expr/contraction_hints.h"
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {
namespace {

class Printer {
 public:
  explicit Printer(const Expr& root) {
    visit(root, [&](const Expr& e) {
      for (const Expr& operand : e.operands()) ++uses_[operand];
      return true;
    });
  }

  std::string whole(const Expr& root) {
    const std::string body = compose(root);
    return definitions_.empty() ? body : format("({}{})", definitions_, body);
  }

 private:
  std::string text(const Expr& e) {
    if (const auto found = names_.find(e); found != names_.end()) return found->second;
    std::string body = compose(e);
    constexpr size_t kShort = 32;
    if (uses_[e] < 2 || body.size() <= kShort) return body;
    const std::string name = format("t{}", names_.size());
    definitions_ += format("{} = {}; ", name, body);
    return names_[e] = name;
  }

  std::string grouped(const Expr& e) {
    const bool needs_brackets = e.kind() == ExprKind::Sum || e.kind() == ExprKind::Product ||
                                e.kind() == ExprKind::FloorDiv || e.kind() == ExprKind::FloorMod;
    return needs_brackets ? format("({})", text(e)) : text(e);
  }

  std::string list(std::span<const Expr> items) {
    return join(items, ", ", [&](const Expr& e) { return text(e); });
  }

  std::string sum(const Expr& e) {
    std::string result;
    for (size_t i = 0; i < e.operands().size(); ++i) {
      const int64_t scale = e.coefficients()[i];
      result += scale < 0 ? (i == 0 ? "-" : " - ") : (i == 0 ? "" : " + ");
      const uint64_t size = magnitude(scale);
      result += size == 1 ? text(e.operand(i)) : format("{}*{}", size, grouped(e.operand(i)));
    }
    return e.offset() == 0 ? result : format("{} {} {}", result, e.offset() < 0 ? '-' : '+', magnitude(e.offset()));
  }

  std::string compose(const Expr& e) {
    switch (e.kind()) {
      case ExprKind::Constant: return scalar_to_string(e.type(), e.bits());
      case ExprKind::Symbol:
        if (e.id() < 0) return format("p{}", -e.id());
        return e.is_defined_symbol() ? "d" + to_string(e.hash()).substr(0, 8) : format("s{}", e.id());
      case ExprKind::Axis: return format("i{}", e.id());
      case ExprKind::Variable: return format("v{}", e.id());
      case ExprKind::Load:
        return format("%{}[{}{}]", e.id(), list(e.position()),
                      e.predicate().is_true() ? "" : " if " + text(e.predicate()));
      case ExprKind::Scalar:
        if (e.op() == ScalarOp::Cast) return format("{}({})", to_string(e.type()), text(e.operand(0)));
        if (e.op() == ScalarOp::Bitcast) return format("bitcast_{}({})", to_string(e.type()), text(e.operand(0)));
        return format("{}({})", to_string(e.op()), list(e.operands()));
      case ExprKind::Math: return format("{}({})", to_string(static_cast<MathFunction>(e.id())), list(e.operands()));
      case ExprKind::Sum: return sum(e);
      case ExprKind::Product: return join(e.operands(), "*", [&](const Expr& factor) { return grouped(factor); });
      case ExprKind::FloorDiv: return format("{}/{}", grouped(e.operand(0)), grouped(e.operand(1)));
      case ExprKind::FloorMod: return format("{}%{}", grouped(e.operand(0)), grouped(e.operand(1)));
    }
    return {};
  }

  static uint64_t magnitude(int64_t x) { return x < 0 ? -static_cast<uint64_t>(x) : static_cast<uint64_t>(x); }

  std::unordered_map<Expr, int, ExprHasher> uses_;
  std::unordered_map<Expr, std::string, ExprHasher> names_;
  std::string definitions_;
};

}  // namespace

std::string to_string(const Expr& e) { return e.defined() ? Printer(e).whole(e) : "undefined"; }

std::string to_string(std::span<const Expr> list) {
  return format("[{}]", join(list, ",", [](const Expr& e) { return to_string(e); }));
}

std::string to_string(const ContractionHints& hints) {
  return format("{}{}{}", hints.weight_scale.defined() ? " weight_scale " + to_string(hints.weight_scale) : "",
                hints.has_small_weights ? " small_weights" : "", hints.may_round_to_tf32 ? " tf32" : "") +
         (hints.may_round_to_int8 ? " int8" : "");
}

}  // namespace isorun::compiler
