#pragma once

#include "compiler/schedule/writer.h"

/// Scatters on GPUs by integer atomics, whose outcome no order changes.
namespace isorun::compiler::schedule {

/// Gives the old value.
Expr update_atomically(Writer& writer, ScalarOp op, int buffer, const Expr& address, const Expr& operand);

/// Adds a launch in which each update that applies has a thread. `body` gets its address, and `value` at its place.
void for_each_update(const Scatter& group, const Expr& value, const Target& target, Plan& plan, const std::string& name,
                     FunctionRef<void(Writer&, const Expr& address, const Expr& value)> body);

/// A host value: whether there are updates enough to repay passes over all the elements.
Expr updates_densely(const Scatter& group);

/// A host value: whether the group combines 32-bit integers as an atomic does, or overwrites densely in many steps.
Expr suits_atomics(const Scatter& group);

/// Adds the launches for such a group.
void scatter_by_atomics(const Scatter& group, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
