#include "compiler/legalize/term.h"

namespace isorun::compiler::legalize {

Term Term::constant(DType element, int64_t number) const {
  return {*builder_, builder_->constant({element, type().lanes}, from_int(element, number))};
}

Term Term::apply(ScalarOp op, Values others) const {
  others.insert(others.begin(), value_);
  return {*builder_, builder_->scalar(op, std::move(others))};
}

Term operator+(Term a, Operand b) { return a.apply(ScalarOp::Add, {b.beside(a)}); }
Term operator-(Term a, Operand b) { return a.apply(ScalarOp::Sub, {b.beside(a)}); }
Term operator*(Term a, Operand b) { return a.apply(ScalarOp::Mul, {b.beside(a)}); }
Term operator&(Term a, Operand b) { return a.apply(ScalarOp::And, {b.beside(a)}); }
Term operator|(Term a, Operand b) { return a.apply(ScalarOp::Or, {b.beside(a)}); }
Term operator^(Term a, Operand b) { return a.apply(ScalarOp::Xor, {b.beside(a)}); }
Term operator<<(Term a, Operand b) { return a.apply(ScalarOp::Shl, {b.beside(a)}); }
Term operator>>(Term a, Operand b) { return a.apply(ScalarOp::Shr, {b.beside(a)}); }
Term operator<(Term a, Operand b) { return a.apply(ScalarOp::Lt, {b.beside(a)}); }
Term operator<=(Term a, Operand b) { return a.apply(ScalarOp::Le, {b.beside(a)}); }
Term operator>(Term a, Operand b) { return b.beside(a) < a; }
Term operator>=(Term a, Operand b) { return b.beside(a) <= a; }
Term operator-(Term a) { return a.apply(ScalarOp::Neg); }
Term operator!(Term a) { return a ^ 1; }
Term equal(Term a, Operand b) { return a.apply(ScalarOp::Eq, {b.beside(a)}); }
Term differs(Term a, Operand b) { return !equal(a, b); }
Term min(Term a, Operand b) { return a.apply(ScalarOp::Min, {b.beside(a)}); }
Term max(Term a, Operand b) { return a.apply(ScalarOp::Max, {b.beside(a)}); }

Term select(Term condition, Operand then, Term otherwise) {
  return condition.apply(ScalarOp::Select, {then.beside(otherwise), otherwise});
}

}  // namespace isorun::compiler::legalize
