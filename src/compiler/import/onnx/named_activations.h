#pragma once

#include <optional>
#include <string_view>

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler::import::onnx {

/// An activation that an attribute names, as in the recurrent and the fused operators.
struct ActivationKind {
  std::string_view name;
  /// The defaults of the parameters that it takes.
  std::optional<float> alpha;
  std::optional<float> beta;
  Expr (*apply)(const Expr& x, double alpha, double beta);
};

/// Case is ignored. Throws a UserError if there is none of that name.
const ActivationKind& find_activation(std::string_view name);

}  // namespace isorun::compiler::import::onnx
