#pragma once

#include "compiler/ir/kernel/builder.h"

namespace isorun::compiler::legalize {

using namespace kernel;

/// A value with its builder, so that bit manipulation reads as arithmetic. Operators mean what their ScalarOps do.
class Term {
 public:
  Term(Builder& builder, Value value) : builder_(&builder), value_(value) {}

  operator Value() const { return value_; }
  Builder& builder() const { return *builder_; }
  Type type() const { return builder_->type(value_); }

  /// A constant with this term's lanes and, unless one is given, its element type.
  Term constant(int64_t number) const { return constant(type().element, number); }
  Term constant(DType element, int64_t number) const;
  Term cast(DType element) const { return {*builder_, builder_->cast(element, value_)}; }
  Term bitcast(DType element) const { return {*builder_, builder_->bitcast(element, value_)}; }
  /// `op` on this term and then `others`.
  Term apply(ScalarOp op, Values others = {}) const;

 private:
  Builder* builder_;
  Value value_;
};

/// A term, or a number that takes the type of the term it meets.
class Operand {
 public:
  Operand(const Term& term) : value_(term) {}
  Operand(int64_t number) : number_(number) {}

  Term beside(const Term& other) const {
    return value_.defined() ? Term(other.builder(), value_) : other.constant(number_);
  }

 private:
  Value value_;
  int64_t number_ = 0;
};

Term operator+(Term a, Operand b);
Term operator-(Term a, Operand b);
Term operator*(Term a, Operand b);
Term operator&(Term a, Operand b);
Term operator|(Term a, Operand b);
Term operator^(Term a, Operand b);
Term operator<<(Term a, Operand b);
Term operator>>(Term a, Operand b);
Term operator<(Term a, Operand b);
Term operator<=(Term a, Operand b);
Term operator>(Term a, Operand b);
Term operator>=(Term a, Operand b);
Term operator-(Term a);
Term operator!(Term a);
Term equal(Term a, Operand b);
Term differs(Term a, Operand b);
Term min(Term a, Operand b);
Term max(Term a, Operand b);
Term select(Term condition, Operand then, Term otherwise);

}  // namespace isorun::compiler::legalize
