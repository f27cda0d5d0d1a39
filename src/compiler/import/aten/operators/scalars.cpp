#include "compiler/import/aten/registry.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::aten {
namespace {

Lower of_numbers(std::string_view function) {
  return [=](Context& c) {
    Exprs operands;
    for (const Value& value : c.values_from(0)) operands.push_back(value.number);
    const Expr result = apply_to_numbers(function, operands);
    if (!result.defined()) user_error("it does not take these operands");
    // A whole number may be a size, so the host must know it.
    if (result.type() != DType::Index || result.is_host_value()) return result;
    return c.b.read_ints(ops::fill(c.b, {}, result))[0];
  };
}

/// The host reads integers and truths back. A float stays on the device.
Results element_as_number(Context& c) {
  const Tensor x = c.tensor("self");
  if (is_float(x.type)) return c.scalar("self", DType::F64);
  return x.type == DType::Bool ? c.condition_of(x) : c.size("self");
}

Results assert_holds(Context& c) {
  const std::string message =
      format("the model asserts what does not hold: {}", without_braces(std::string(c.text("assert_msg"))));
  const Value claim = c.value("self");
  if (claim.number.defined()) {
    c.b.check(c.condition_of(claim), message);
    return {};
  }
  const Tensor x = c.elements_of(claim);
  c.b.check_elements(x.shape, [&](const Position& p) { return tensor::Verdict{cast(DType::Bool, x.at(p))}; }, message);
  return {};
}

Results constrain_range(Context& c) {
  const Expr size = c.size("size");
  const Expr low = c.size("min", c.node.target.find("for_size") != std::string::npos ? 0 : -kMaxExtent);
  const Expr high = c.size("max", kMaxExtent);
  c.b.check(ge(size, low) & le(size, high), "the model needs {} to be from {} to {}", {size, low, high});
  return {};
}

}  // namespace

void add_scalars_operators(Registry& registry) {
  for (const std::string_view name :
       split_at("abs add and_ eq floordiv ge gt le lshift lt mod mul ne neg or_ pos pow rshift sub truediv", " ")) {
    registry.add_other(format("_operator.{}", name), of_numbers(name));
  }
  for (const std::string_view name :
       split_at("_sym_sqrt sym_float sym_int sym_ite sym_max sym_min sym_not sym_sqrt sym_sum", " ")) {
    registry.add_other(format("torch.{}", name), of_numbers(name));
  }
  for (const std::string_view name : {"ceil", "floor", "trunc"})
    registry.add_other(format("math.{}", name), of_numbers(name));
  registry.add_other("builtins.round", of_numbers("round"));
  registry.add("sym_size.int", [](Context& c) {
    const Tensor x = c.tensor("self");
    return x.shape[ops::normalize_axis(c.integer("dim"), x.rank())];
  });
  registry.add("sym_numel", [](Context& c) { return c.tensor("self").elements(); });
  registry.add("item _local_scalar_dense", element_as_number);
  registry.add("is_nonzero", [](Context& c) { return c.condition_of(c.value("self")); });
  registry.add("_assert_scalar _assert_async.default,msg", assert_holds);
  registry.add("sym_constrain_range sym_constrain_range_for_size", constrain_range);
  // Inputs are checked where they come in, and every other tensor against its declared type.
  registry.add("_assert_tensor_metadata", [](Context& c) {
    c.ignore("a size stride");
    return Results();
  });
}

}  // namespace isorun::compiler::import::aten
