#include "compiler/import/checkpoints/products.h"

#include "compiler/ops/elementwise.h"
#include "compiler/ops/experts.h"

namespace isorun::compiler::import::checkpoints {

using tensor::Builder;
using tensor::Position;
using tensor::Tensor;

namespace {

/// The activations and the weight of a product, in types that suit each other.
std::pair<Tensor, Weight> operands_of(const Products& products, const Tensor& x, Weight weight) {
  if (!products.rounds_inputs_of(weight)) return {x, weight};
  // F16 keeps three more bits of each activation than BF16 would, and has the range for any trained weight.
  if (weight.data.type == DType::BF16) weight.data = ops::convert(products.b, weight.data, DType::F16);
  return {round_activations(products.b, x, DType::F16), weight};
}

/// GGUF's block formats are made for activations of 8 bits.
ContractionHints hints_for(const Weight& weight) { return {.may_round_to_int8 = weight.format != nullptr}; }

}  // namespace

Tensor round_activations(Builder& b, const Tensor& x, DType type) {
  constexpr double kGreatestHalf = 65504;
  if (type != DType::F16) return ops::convert(b, x, type);
  return ops::unary(b, x, [](const Expr& e) {
    return cast(DType::F16, clamp(e, ops::like(e, -kGreatestHalf), ops::like(e, kGreatestHalf)));
  });
}

Tensor Products::multiply(const Tensor& x, const Weight& weight) const {
  const int last = x.rank() - 1;
  const auto [input, matrix] = operands_of(*this, x, weight);
  return b.contract(
      DType::F32, ops::replaced(x.shape, last, matrix.shape[0]), {matrix.shape[1]},
      [&](const Position& p, const Position& k) {
        return Exprs{input.at(ops::replaced(p, last, k[0])), matrix.at({p[last], k[0]})};
      },
      hints_for(matrix));
}

Tensor Products::multiply_by_chosen(const Tensor& x, const Weight& weights, const Tensor& chosen) const {
  const auto [input, stack] = operands_of(*this, x, weights);
  return ops::multiply_by_experts(
      b, input, {stack.shape, [&](const Position& p) { return stack.at(p); }, {}, hints_for(stack)}, chosen);
}

}  // namespace isorun::compiler::import::checkpoints
