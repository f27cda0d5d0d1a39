#pragma once

#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler::passes {

/// Appends to `nodes` a copy of the tensor that `window`, a Load, reads, with `fill` wherever its predicate
/// fails, and gives a Load of the copy that needs no predicate. Gives nothing if there is no such copy of modest size.
std::optional<Expr> pad_window(tensor::Function& function, const std::vector<int>& origins, const Expr& window,
                               const Expr& fill, std::vector<tensor::Node>& nodes);

}  // namespace isorun::compiler::passes
