#include "compiler/import/stablehlo/registry.h"

#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::stablehlo {

#define ISORUN_FAMILY(name) void add_##name##_operators(Registry& registry);
#include "operator_families.inc"
#undef ISORUN_FAMILY

namespace {

Registry all_families() {
  Registry registry;
#define ISORUN_FAMILY(name) add_##name##_operators(registry);
#include "operator_families.inc"
#undef ISORUN_FAMILY
  return registry;
}

bool is_taken(DType type, Takes takes) {
  switch (takes) {
    case Takes::Any: break;
    case Takes::Numbers: return type != DType::Bool;
    case Takes::Floats: return is_float(type);
    case Takes::Integers: return is_integer(type);
    case Takes::IntegersAndBool: return !is_float(type);
  }
  return true;
}

std::string full_name(std::string_view name) {
  const bool is_full = name.starts_with('@') || name.find('.') != std::string_view::npos;
  return format("{}{}", is_full ? "" : "stablehlo.", name);
}

Expr widen_float(const Expr& x) { return is_float(x.type()) ? ops::widen(x) : x; }

Expr rounded_like(const Expr& x, const Expr& result) {
  return is_float(result.type()) ? cast(x.type(), result) : result;
}

}  // namespace

void require_elements(const Exprs& elements, Takes takes) {
  const DType type = elements[0].type();
  for (const Expr& element : elements) {
    if (element.type() != type)
      user_error("element types differ: {} and {}", to_string(type), to_string(element.type()));
  }
  if (!is_taken(type, takes)) user_error("it does not take elements of {}", to_string(type));
}

const Registry& Registry::built_in() {
  static const Registry registry = all_families();
  return registry;
}

void Registry::insert(std::string_view name, Operator entry) {
  const bool is_new = operators_.emplace(full_name(name), std::move(entry)).second;
  if (!is_new) internal_error("{} is registered twice", name);
}

void Registry::add(std::string_view name, Lower lower) { insert(name, {.lower = lower}); }

void Registry::add_elementwise(std::string_view name, size_t operand_count, Element element) {
  insert(name, {.element = [operand_count, element = std::move(element)](const Operation& op, const Exprs& operands) {
           if (operands.size() != operand_count)
             user_error("it takes {} operands, not {}", operand_count, operands.size());
           return element(op, operands);
         }});
}

void Registry::add_unary(std::string_view name, Takes takes, Expr (*function)(const Expr&)) {
  add_elementwise(name, 1, [=](const Operation&, const Exprs& e) {
    require_elements(e, takes);
    return rounded_like(e[0], function(widen_float(e[0])));
  });
}

void Registry::add_binary(std::string_view name, Takes takes, Expr (*function)(const Expr&, const Expr&)) {
  add_elementwise(name, 2, [=](const Operation&, const Exprs& e) {
    require_elements(e, takes);
    return rounded_like(e[0], function(widen_float(e[0]), widen_float(e[1])));
  });
}

void Registry::add_complex(std::string_view name, size_t operand_count, ComplexElement element) {
  complex_elements_[full_name(name)] = [=](const Operation& op, const std::vector<ops::Complex>& operands) {
    if (operands.size() != operand_count) user_error("it takes {} operands, not {}", operand_count, operands.size());
    return element(op, operands);
  };
}

const ComplexElement* Registry::find_complex(const std::string& name) const {
  const auto found = complex_elements_.find(name);
  return found == complex_elements_.end() ? nullptr : &found->second;
}

const Operator* Registry::find(const std::string& name) const {
  const auto found = operators_.find(name);
  return found == operators_.end() ? nullptr : &found->second;
}

}  // namespace isorun::compiler::import::stablehlo
