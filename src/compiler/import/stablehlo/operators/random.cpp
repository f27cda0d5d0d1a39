#include "compiler/ops/random.h"

#include "compiler/import/stablehlo/registry.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/conversion.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::stablehlo {
namespace {

/// The first 64 bits of the state are a key, and the next a counter that goes up by one for each element.
Tensors generate_bits(Context& c, const Shape& shape) {
  const std::string algorithm = c.attributes.text_at("rng_algorithm");
  if (algorithm != "DEFAULT" && algorithm != "THREE_FRY") user_error("the algorithm {} is not supported", algorithm);
  const Tensor given = c.input(0);
  ops::require_rank(given, 1, "the state");
  ops::require_integer(given, "the state");
  const int64_t parts = 64 / bit_width(given.type);
  const int64_t words = ops::fixed(given.shape[0], "the length of the state") / parts;
  if (words < 2 || given.shape[0] != Expr(words * parts)) user_error("the state must be two or more words of 64 bits");
  const Tensor state =
      ops::reinterpret_elements(c.b, parts == 1 ? given : ops::reshape(c.b, given, {words, parts}), DType::U64);

  const ops::RandomKey key{cast(DType::U32, state.at({0})), cast(DType::U32, state.at({0}) >> 32)};
  const DType type = c.result_type(1);
  const Tensor bits = c.b.map(shape, [&](const Position& p) {
    const Expr word = ops::random_bits(key, state.at({1}) + cast(DType::U64, linearize(p, shape)));
    return ops::reinterpret(type, cast(ops::integer_type(bit_width(type), false), word));
  });
  const Tensor next = c.b.map(state.shape, [&](const Position& p) {
    return state.at(p) + cast(DType::U64, select(eq(p[0], 1), product(shape), 0));
  });
  return {ops::reshape(c.b, ops::reinterpret_elements(c.b, next, given.type), given.shape), bits};
}

/// Each operation counts its own runs, so sessions of one seed give the same numbers on every device.
ops::RandomKey next_key(Context& c) {
  static const tensor::ConstantPtr zero = tensor::Constant::stored(DType::U32, Bytes(std::vector<std::byte>(4)));
  const tensor::Value initial{DType::U32, {}, zero};
  const int number = c.lowering.variables.number_of(format("draws_in_line_{}", c.op.place.line), initial);
  const Tensor count = c.b.read_variable(number, initial);
  c.b.write_variable(number, ops::unary(c.b, count, [](const Expr& before) { return before + 1; }));
  return ops::with_session_seed(c.b, c.lowering.variables.seed(), {int_constant(DType::U32, number), count.at({})});
}

Results rng(Context& c) {
  const Exprs bounds{c.scalar(0), c.scalar(1)};
  const bool is_normal = c.attributes.text_at("rng_distribution") == "NORMAL";
  require_elements(bounds, is_normal ? Takes::Floats : Takes::Any);
  const DType type = bounds[0].type();
  const Shape shape = c.read_shape(2);
  const ops::RandomKey key = next_key(c);
  if (!is_float(type)) {
    const Expr low = cast(DType::U64, bounds[0]);
    return c.b.map(shape, [&](const Position& p) {
      const Expr word = ops::random_bits(key, cast(DType::U64, linearize(p, shape)));
      return cast(type, low + word % (cast(DType::U64, bounds[1]) - low));
    });
  }
  const Tensor draws = (is_normal ? ops::random_normal : ops::random_uniform)(c.b, key, type, shape);
  return ops::unary(c.b, draws, [&](const Expr& draw) {
    const Expr first = ops::widen(bounds[0]);
    const Expr second = ops::widen(bounds[1]);
    if (is_normal) return cast(type, first + draw * second);
    // Rounding may reach the upper bound, which is excluded.
    return min(cast(type, first + draw * (second - first)), ops::next_after(bounds[1], bounds[0]));
  });
}

}  // namespace

void add_random_operators(Registry& registry) {
  registry.add("rng", rng);
  registry.add("rng_bit_generator", [](Context& c) -> Results { return generate_bits(c, c.result_shape(1)); });
  registry.add("@stablehlo.dynamic_rng_bit_generator",
               [](Context& c) -> Results { return generate_bits(c, c.read_shape(1, 1)); });
}

}  // namespace isorun::compiler::import::stablehlo
