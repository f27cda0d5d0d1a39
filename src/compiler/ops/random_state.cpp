#include "compiler/ops/random_state.h"

#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {

std::vector<tensor::Variable> random_variables() {
  const Bytes zero(std::vector<std::byte>(byte_size(DType::U32)));
  return {{"random_draws", {DType::U32, {}, tensor::Constant::stored(DType::U32, zero)}}, seed_variable()};
}

RandomKey next_random_key(Builder& b, int first, std::optional<uint32_t> seed) {
  const Tensor count = b.read_variable(first, {DType::U32});
  b.write_variable(first, unary(b, count, [](const Expr& before) { return before + 1; }));
  const RandomKey key{int_constant(DType::U32, seed.value_or(0)), count.at({})};
  return seed ? key : with_session_seed(b, first + 1, key);
}

}  // namespace isorun::compiler::ops
