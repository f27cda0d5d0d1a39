#include "compiler/ops/random.h"

#include "compiler/import/stablehlo/registry.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/conversion.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::stablehlo {
namespace {

/// As XLA has it. The counter has 128 bits, and a state of two words lends it the key as its upper half.
Tensors philox_bits(Builder& b, const Tensor& state, DType type, const Shape& shape) {
  const int words_each = bit_width(type) == 64 ? 2 : 1;
  const auto counter_after = [&](const Expr& blocks) {
    const Expr low = state.at({1}) + cast(DType::U64, blocks);
    return Exprs{low, state.at({state.shape[0] == Expr(2) ? 0 : 2}) + cast(DType::U64, lt(low, state.at({1})))};
  };
  const Tensor bits = b.map(shape, [&](const Position& p) {
    const Expr place = linearize(p, shape) * words_each;
    const Exprs counter = counter_after(floor_div(place, 4));
    const Exprs block = ops::philox_block(state.at({0}), counter[0], counter[1]);
    const auto word = [&](int k) { return cast(DType::U64, ops::pick(block, floor_mod(place + k, 4))); };
    return ops::reinterpret(
        type, cast(ops::integer_type(bit_width(type), false), words_each == 1 ? word(0) : word(0) | word(1) << 32));
  });
  const Tensor next = b.map(state.shape, [&](const Position& p) {
    const Exprs counter = counter_after(ceil_div(product(shape) * words_each, 4));
    return select(eq(p[0], 1), counter[0], select(eq(p[0], 2), counter[1], state.at(p)));
  });
  return {next, bits};
}

/// The counter goes up by one for each element.
Tensors threefry_bits(Builder& b, const Tensor& state, DType type, const Shape& shape) {
  const ops::RandomKey key{cast(DType::U32, state.at({0})), cast(DType::U32, state.at({0}) >> 32)};
  const Tensor bits = b.map(shape, [&](const Position& p) {
    const Expr word = ops::random_bits(key, state.at({1}) + cast(DType::U64, linearize(p, shape)));
    return ops::reinterpret(type, cast(ops::integer_type(bit_width(type), false), word));
  });
  const Tensor next = b.map(state.shape, [&](const Position& p) {
    return state.at(p) + cast(DType::U64, select(eq(p[0], 1), product(shape), 0));
  });
  return {next, bits};
}

/// The first 64 bits of the state are a key, and a counter follows.
Tensors generate_bits(Context& c, const Shape& shape) {
  const std::string algorithm = c.attributes.text_at("rng_algorithm");
  if (algorithm != "DEFAULT" && algorithm != "PHILOX" && algorithm != "THREE_FRY")
    user_error("the algorithm {} is not supported", algorithm);
  const Tensor given = c.input(0);
  ops::require_rank(given, 1, "the state");
  ops::require_integer(given, "the state");
  const int64_t parts = 64 / bit_width(given.type);
  const int64_t words = ops::fixed(given.shape[0], "the length of the state") / parts;
  if (words < 2 || given.shape[0] != Expr(words * parts)) user_error("the state must be two or more words of 64 bits");
  const Tensor state =
      ops::reinterpret_elements(c.b, parts == 1 ? given : ops::reshape(c.b, given, {words, parts}), DType::U64);
  const Tensors results = (algorithm == "THREE_FRY" ? threefry_bits : philox_bits)(c.b, state, c.result_type(1), shape);
  return {ops::reshape(c.b, ops::reinterpret_elements(c.b, results[0], given.type), given.shape), results[1]};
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
