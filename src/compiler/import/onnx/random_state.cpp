#include "compiler/import/onnx/random_state.h"

#include <algorithm>

#include "compiler/ir/tensor/nodes.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::onnx {
namespace {

/// The only variables that an ONNX model has.
constexpr int kDraws = 0;
constexpr int kSeed = 1;

bool draws(const tensor::Block& block) {
  return std::ranges::any_of(block.nodes, [](const tensor::Node& node) {
    return node.is<tensor::ReadVariable>() || std::ranges::any_of(blocks_of(node), draws);
  });
}

}  // namespace

ops::RandomKey next_key(tensor::Builder& b, std::optional<uint32_t> seed) {
  const tensor::Tensor count = b.read_variable(kDraws, {DType::U32});
  b.write_variable(kDraws, ops::unary(b, count, [](const Expr& before) { return before + 1; }));
  const ops::RandomKey key{int_constant(DType::U32, seed.value_or(0)), count.at({})};
  return seed ? key : ops::with_session_seed(b, kSeed, key);
}

void declare_random_state(tensor::Program& program) {
  if (!std::ranges::any_of(program.functions, draws, &tensor::Function::body)) return;
  const Bytes zero(std::vector<std::byte>(byte_size(DType::U32)));
  program.variables.push_back({"random_draws", {DType::U32, {}, tensor::Constant::stored(DType::U32, zero)}});
  program.variables.push_back(ops::seed_variable());
}

}  // namespace isorun::compiler::import::onnx
