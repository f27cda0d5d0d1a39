#pragma once

#include "compiler/ops/dimensions.h"

/// Operators whose positions come from data. An index out of range fails the run. Until the host learns of that, a read
/// takes the nearest element and a write is dropped, so no kernel leaves its buffers.
namespace isorun::compiler::ops {

/// The indices that are valid.
enum class Bounds : uint8_t {
  FromEitherEnd,  ///< Negative ones count from the end.
  FromStart,
  Unchecked,  ///< As FromEitherEnd, for indices that are known to be valid or whose faults the caller handles.
};

/// Whether an integer element lies from `low` to `high`, which are host values.
Expr is_between(const Expr& value, const Expr& low, const Expr& high);
/// Fails the run unless each of the integers lies from `low` to `high`. `what` names one of them.
void check_between(Builder& b, const Tensor& values, const Expr& low, const Expr& high, std::string_view what);

/// An integer element as a position from 0 to `extent - 1`. `extent` must not be 0 where this is evaluated.
Expr safe_index(const Expr& index, const Expr& extent);

/// result[outer..., i..., rest...] = x[outer..., indices[i...], rest...]
Tensor gather(Builder& b, const Tensor& x, const Tensor& indices, int axis, Bounds bounds);
/// result[p] = x[p with indices[p] along axis]
Tensor gather_elements(Builder& b, const Tensor& x, const Tensor& indices, int axis, Bounds bounds);
/// The last dimension of `indices` holds coordinates in `x`, after the `batch_rank` dimensions that both share.
Tensor gather_nd(Builder& b, const Tensor& x, const Tensor& indices, int batch_rank, Bounds bounds);

/// What a scatter does to the element it writes. Updates of one element apply in row-major order.
/// A mean counts the old element too, and rounds integers down.
enum class Update : uint8_t { Replace, Add, Mul, Min, Max, Mean };

/// The reverses of gather_elements and gather_nd.
Tensor scatter_elements(Builder& b, const Tensor& x, const Tensor& indices, const Tensor& updates, int axis, Update how,
                        Bounds bounds);
Tensor scatter_nd(Builder& b, const Tensor& x, const Tensor& indices, const Tensor& updates, Update how, Bounds bounds);

/// `x` with the rows of `rows` along `axis` written from starts[sample] on, where the sample is dimension 0. `starts`
/// may be undefined, for 0. Rows past the end are an error, or with `circular` continue from the start.
Tensor update_rows(Builder& b, const Tensor& x, const Tensor& rows, const Tensor& starts, int axis, bool circular);

/// Reverses the first lengths[sample] elements along `time_axis`.
Tensor reverse_sequences(Builder& b, const Tensor& x, const Tensor& lengths, int batch_axis, int time_axis);

/// `x` with `part` as its part at `index`, a host value in range, along `axis`.
Tensor put(Builder& b, const Tensor& x, int axis, const Expr& index, const Tensor& part);

}  // namespace isorun::compiler::ops
