#include "compiler/import/onnx/named_activations.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/error.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/activation.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::onnx {
namespace {

using ops::like;

constexpr ActivationKind kActivations[] = {
    {"Sigmoid", {}, {}, [](const Expr& x, double, double) { return math::sigmoid(x); }},
    {"Tanh", {}, {}, [](const Expr& x, double, double) { return math::tanh(x); }},
    {"Relu", {}, {}, [](const Expr& x, double, double) { return ops::relu(x); }},
    {"Softsign", {}, {}, [](const Expr& x, double, double) { return ops::softsign(x); }},
    {"Softplus", {}, {}, [](const Expr& x, double, double) { return ops::softplus(x); }},
    {"LeakyRelu", 0.01f, {}, [](const Expr& x, double a, double) { return ops::leaky_relu(x, like(x, a)); }},
    {"ThresholdedRelu", 1, {}, [](const Expr& x, double a, double) { return ops::thresholded_relu(x, a); }},
    {"Elu", 1, {}, [](const Expr& x, double a, double) { return ops::elu(x, a); }},
    {"HardSigmoid", 0.2f, 0.5f, ops::hard_sigmoid},
    {"Affine", 1, 0, [](const Expr& x, double a, double b) { return x * like(x, a) + like(x, b); }},
    {"ScaledTanh", 1, 1, [](const Expr& x, double a, double b) { return like(x, a) * math::tanh(x * like(x, b)); }},
    {"Selu", 1.67326319f, 1.05070102f, [](const Expr& x, double a, double b) { return like(x, b) * ops::elu(x, a); }},
    {"HardSwish", {}, {}, [](const Expr& x, double, double) { return ops::hard_swish(x); }},
    {"Clip", -INFINITY, INFINITY, [](const Expr& x, double a, double b) { return clamp(x, like(x, a), like(x, b)); }},
};

}  // namespace

const ActivationKind& find_activation(std::string_view name) {
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  for (const ActivationKind& kind : kActivations) {
    if (std::ranges::equal(kind.name, name, same_letter)) return kind;
  }
  user_error("\"{}\" is not an activation", name);
}

}  // namespace isorun::compiler::import::onnx
