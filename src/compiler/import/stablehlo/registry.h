#pragma once

#include <functional>

#include "compiler/import/stablehlo/context.h"
#include "compiler/ops/fourier.h"

namespace isorun::compiler::import::stablehlo {

using Lower = Results (*)(Context& c);
/// An element of the result from those of the operands. It serves tensors and the scalars of combiners alike.
using Element = std::function<Expr(const Operation& op, const Exprs& operands)>;

/// One of the two is set.
struct Operator {
  Lower lower = nullptr;
  Element element;
};

/// The same from complex operands. A real one has an imaginary part of 0, and a real result is given as the real part.
using ComplexElement = std::function<ops::Complex(const Operation& op, const std::vector<ops::Complex>& operands)>;

/// The element types that an operator takes.
enum class Takes : uint8_t { Any, Numbers, Floats, Integers, IntegersAndBool };

/// The operators that the importer knows. A name with no dialect is StableHLO's, and "@TARGET" is a custom call.
///
/// Each file operators/NAME.cpp defines `void add_NAME_operators(Registry&)`, which the build finds by that name.
class Registry {
 public:
  static const Registry& built_in();

  void add(std::string_view name, Lower lower);
  void add_elementwise(std::string_view name, size_t operand_count, Element element);
  /// The operands have one type. `function` gets small floats widened, and its result is rounded once.
  void add_unary(std::string_view name, Takes takes, Expr (*function)(const Expr&));
  void add_binary(std::string_view name, Takes takes, Expr (*function)(const Expr&, const Expr&));

  /// What an elementwise operator does where an operand or its result is complex.
  void add_complex(std::string_view name, size_t operand_count, ComplexElement element);

  /// By its full name.
  const Operator* find(const std::string& name) const;
  const ComplexElement* find_complex(const std::string& name) const;
  const std::map<std::string, Operator>& operators() const { return operators_; }

 private:
  void insert(std::string_view name, Operator entry);

  std::map<std::string, Operator> operators_;
  std::map<std::string, ComplexElement> complex_elements_;
};

/// Refuses elements that differ in type, or are not what an operator takes.
void require_elements(const Exprs& elements, Takes takes);

}  // namespace isorun::compiler::import::stablehlo
