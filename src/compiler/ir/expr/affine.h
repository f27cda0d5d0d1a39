#pragma once

#include "compiler/ir/expr/expr.h"

namespace isorun::compiler {

/// An Index expression as base + stride * axis, where neither part depends on the axis.
struct Affine {
  Expr base;
  Expr stride;
};

std::optional<Affine> split_affine(const Expr& e, const Expr& axis);

/// The largest number known to divide an Index expression; 0 for the constant 0.
int64_t known_divisor(const Expr& e);

/// The row-major offset of `position` in `shape`, and the reverse. The first coordinate is not wrapped round.
Expr linearize(std::span<const Expr> position, std::span<const Expr> shape);
Exprs delinearize(const Expr& offset, std::span<const Expr> shape);

/// The extents of axes; 1 for the constant that stands for an axis of extent 1.
Exprs extents_of(std::span<const Expr> axes);

Exprs joined(Exprs first, const Exprs& second);

/// Axes over `shape`, numbered from `first_id`.
Exprs make_axes(std::span<const Expr> shape, int64_t first_id = 0);

/// About how far `address` moves when `axis` advances by one, with symbols at their hints. For cost models.
int64_t typical_stride(const Expr& address, const Expr& axis);

/// From the longest typical stride to the shortest, with equals in their order. Axes that `address` ignores come first.
void sort_by_stride(Exprs& axes, const Expr& address);

}  // namespace isorun::compiler
