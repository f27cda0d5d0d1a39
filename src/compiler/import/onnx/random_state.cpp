#include "compiler/import/onnx/random_state.h"

#include <algorithm>

#include "compiler/ir/tensor/nodes.h"
#include "compiler/ops/random_state.h"

namespace isorun::compiler::import::onnx {
namespace {

bool draws(const tensor::Block& block) {
  return std::ranges::any_of(block.nodes, [](const tensor::Node& node) {
    return node.is<tensor::ReadVariable>() || std::ranges::any_of(blocks_of(node), draws);
  });
}

}  // namespace

ops::RandomKey next_key(tensor::Builder& b, std::optional<uint32_t> seed) {
  // These are the only variables that an ONNX model has.
  return ops::next_random_key(b, 0, seed);
}

void declare_random_state(tensor::Program& program) {
  if (!std::ranges::any_of(program.functions, draws, &tensor::Function::body)) return;
  program.variables = ops::random_variables();
}

}  // namespace isorun::compiler::import::onnx
