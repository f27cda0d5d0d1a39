#pragma once

#include "base/error.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/tensor/builder.h"

/// What each operator means, for any model format and any device. Invalid operands raise a UserError, or become a
/// run-time check where sizes are open. An `int axis` has already been through normalize_axis.
namespace isorun::compiler::ops {

using tensor::Builder;
using tensor::Position;
using tensor::Shape;
using tensor::Tensor;
using tensor::Tensors;

// Axes.

/// Counts a negative axis from the end, and refuses one that is out of range.
int normalize_axis(int64_t axis, int rank);
/// The same for Index host values, which must also be distinct.
Exprs normalize_axes(Builder& b, const Exprs& axes, int rank);
/// first, first + 1, ... up to, not including, `end`.
Exprs axis_range(int first, int end);

// Shapes and positions as lists.

Exprs replaced(Exprs list, int place, const Expr& item);
Exprs inserted(Exprs list, int place, const Expr& item);
Exprs erased(Exprs list, int place);
using compiler::joined;
/// The items from `first` up to, not including, `end`.
Exprs sublist(const Exprs& list, int first, int end);
inline Exprs sublist(const Exprs& list, int first) { return sublist(list, first, static_cast<int>(list.size())); }

// Lists indexed by values that may only be known at run time. With constants these fold away.

/// list[which], which must exist.
Expr pick(const Exprs& list, const Expr& which);
/// `defaults`, with values[k] at place axes[k]. The axes are normalised.
Exprs spread(Exprs defaults, const Exprs& axes, const Exprs& values);
/// Three sizes: the product of those before `axis`, which is normalised, its own, and the product of those after it.
Shape sizes_around(const Shape& shape, const Expr& axis);
/// Whether `place` is one of `axes`.
Expr is_among(const Expr& place, const Exprs& axes);

// Sizes. Simple sizes make fast kernels, so these use what the builder knows.

bool proves(const Builder& b, const Expr& condition);
/// select, for a Bool host value.
Expr choose(const Builder& b, const Expr& condition, const Expr& then, const Expr& otherwise);
/// Whether the caller may take `condition` as true: it is proved, or holds for typical sizes and can be assumed.
inline bool likely(Builder& b, const Expr& condition) { return b.assume(condition); }
/// A number of any type, which may come from data, as a size: truncated, and 0 if negative.
Expr read_size(Builder& b, const Expr& value);
/// `size`, once checked not to be negative. `message` and `shown` are as for Builder::check.
Expr checked_size(Builder& b, const Expr& size, const std::string& message, const Exprs& shown);
/// The same for each of `sizes`.
Shape checked_shape(Builder& b, const Exprs& sizes);
/// Of two sizes known to be equal, the one that is cheaper to compute with.
Expr simpler(const Expr& a, const Expr& b);
/// A size that must be known before the run. `what` starts the message otherwise.
int64_t fixed(const Expr& size, std::string_view what);

/// "[{},{}]": the place for a shape in the message of a check.
std::string shape_pattern(size_t rank);

// Requirements. `what` names the operand in messages.

/// Checks that two sizes are equal, and gives the simpler.
Expr require_equal(Builder& b, const Expr& first, const Expr& second, std::string_view what);
void require_shape(Builder& b, const Tensor& x, const Shape& shape, std::string_view what);
void require_rank(const Tensor& x, int rank, std::string_view what);
void require_min_rank(const Tensor& x, int rank, std::string_view what);
void require_float(const Tensor& x, std::string_view what);
void require_integer(const Tensor& x, std::string_view what);
void require_number(const Tensor& x, std::string_view what);
void require_type(const Tensor& x, DType type, std::string_view what);
/// Undefined tensors are passed over.
void require_same_type(const Tensors& tensors);

/// The element of a tensor that must have exactly one: a host value if it is known, else a load.
Expr only_element(Builder& b, const Tensor& x, std::string_view what);

}  // namespace isorun::compiler::ops
