#pragma once

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/group/ir.h"

namespace isorun::compiler::group {

/// A group whose dynamic sizes are parameters, numbered in order of use. Layers that do the same work on sizes of
/// different origin give the same one, and so are scheduled and compiled once.
struct ParametricGroup {
  Group group;
  /// The size that each parameter stands for.
  ExprMap arguments;
};

ParametricGroup parametrize_sizes(Group group);

}  // namespace isorun::compiler::group
