#include "compiler/ops/indexing.h"

#include <cmath>

#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

/// An index in a signed type that can hold a size.
Expr as_signed(const Expr& index) {
  const DType type = index.type();
  if (type == DType::U64) return cast(DType::I64, min(index, int_constant(type, INT64_MAX)));
  return cast(type == DType::I64 || type == DType::U32 ? DType::I64 : DType::I32, index);
}

Expr size_in(DType type, const Expr& extent) {
  return cast(type, type == DType::I32 ? min(extent, INT32_MAX) : extent);
}

/// Whether an integer element lies from `-extent` to `extent - 1`.
Expr is_valid_index(const Expr& index, const Expr& extent) {
  const Expr value = as_signed(index);
  const Expr size = size_in(value.type(), extent);
  return ge(value, -size) & lt(value, size);
}

void check_indices(Builder& b, const Shape& shape, FunctionRef<Expr(const Position&)> index, const Expr& extent,
                   Bounds bounds) {
  if (bounds == Bounds::Unchecked) return;
  const Expr low = bounds == Bounds::FromStart ? 0 : -extent;
  const auto judge = [&](const Position& p) {
    return tensor::Verdict{is_between(index(p), low, extent - 1), index(p)};
  };
  b.check_elements(shape, judge, "index {} is out of range for a dimension of size {}", {extent});
}

void check_indices(Builder& b, const Tensor& indices, const Expr& extent, Bounds bounds) {
  check_indices(b, indices.shape, [&](const Position& p) { return indices.at(p); }, extent, bounds);
}

/// The last dimension of `indices` holds a coordinate for each of `extents`.
void check_coordinates(Builder& b, const Tensor& indices, const Shape& extents, Bounds bounds) {
  for (size_t k = 0; k < extents.size(); ++k) {
    const auto coordinate = [&](const Position& p) { return indices.at(joined(p, {k})); };
    check_indices(b, erased(indices.shape, indices.rank() - 1), coordinate, extents[k], bounds);
  }
}

/// Clamping cannot make a read from an empty dimension safe.
void require_something_to_read(Builder& b, const Expr& extent, const Shape& result) {
  b.check(gt(extent, 0) | eq(product(result), 0), "cannot index an empty dimension");
}

/// The indices as host values that count from the start, if they are known before the run.
std::optional<Exprs> known_indices(Builder& b, const Tensor& indices, const Expr& extent, Bounds bounds) {
  if (!b.known_elements(indices)) return std::nullopt;
  Exprs values = b.read_ints(indices);
  for (Expr& index : values) {
    const Expr is_valid = ge(index, bounds == Bounds::FromStart ? 0 : -extent) & lt(index, extent);
    if (bounds == Bounds::Unchecked && !proves(b, is_valid)) return std::nullopt;
    b.check(is_valid, "index {} is out of range for a dimension of size {}", {index, extent});
    index = likely(b, ge(index, 0)) ? index : choose(b, lt(index, 0), index + extent, index);
  }
  return values;
}

/// The step between `values`, if they are evenly spaced.
std::optional<Expr> common_step(const Exprs& values) {
  const Expr step = values.size() > 1 ? values[1] - values[0] : 0;
  for (size_t k = 2; k < values.size(); ++k) {
    if (values[k] - values[k - 1] != step) return std::nullopt;
  }
  return step;
}

Expr apply_update(Update how, const Expr& old, const Expr& update) {
  const bool is_bool = old.type() == DType::Bool;
  switch (how) {
    case Update::Replace:
    case Update::Mean: break;
    case Update::Add: return is_bool ? old | update : old + update;
    case Update::Mul: return is_bool ? old & update : old * update;
    case Update::Min: return is_bool ? old & update : min(old, update);
    case Update::Max: return is_bool ? old | update : max(old, update);
  }
  return update;
}

/// `add` scatters its second argument into its first, by sums.
Tensor scatter_mean(Builder& b, const Tensor& x, const Tensor& updates,
                    FunctionRef<Tensor(const Tensor&, const Tensor&)> add) {
  require_number(x, "the data");
  const auto total = [&](FunctionRef<Expr(const Expr&)> term) {
    const Tensor base = unary(b, x, term);
    return add(base, unary(b, updates, term));
  };
  const Tensor counts = total([](const Expr&) { return int_constant(DType::I32, 1); });
  if (is_float(x.type)) {
    // Terms that are scaled down give the mean where the plain sum would overflow.
    constexpr double kShrink = 0x1p-32;
    const Tensor sums = total([](const Expr& e) { return widen(e); });
    const Tensor small = total([](const Expr& e) { return widen(e) * like(widen(e), kShrink); });
    return elementwise(b, {sums, small, counts}, [&](const Exprs& e) {
      const Expr count = cast(sums.type, e[2]);
      const Expr is_finite = lt(abs(e[0]), like(count, INFINITY));
      return cast(x.type, select(is_finite, e[0] / count, e[1] / count * like(count, 1 / kShrink)));
    });
  }
  // The high and low halves are summed apart, so that neither overflows.
  const DType wide = is_signed(x.type) ? DType::I64 : DType::U64;
  const Tensor highs = total([&](const Expr& e) { return cast(wide, e) >> 32; });
  const Tensor lows = total([&](const Expr& e) { return cast(wide, e) & UINT32_MAX; });
  return elementwise(b, {highs, lows, counts}, [&](const Exprs& e) {
    const Expr count = cast(wide, e[2]);
    const Expr rest = cast(DType::U64, floor_mod(e[0], count) << 32) + cast(DType::U64, e[1]);
    return cast(x.type, (floor_div(e[0], count) << 32) + cast(wide, rest / cast(DType::U64, count)));
  });
}

void require_fit_beside_axis(Builder& b, const Tensor& x, const Tensor& indices, int axis) {
  require_integer(indices, "the indices");
  require_rank(indices, x.rank(), "the indices");
  const std::string message = isorun::format("indices {0} are larger than the data {0}", shape_pattern(x.rank()));
  for (int d = 0; d < x.rank(); ++d) {
    if (d != axis) b.check(le(indices.shape[d], x.shape[d]), message, joined(indices.shape, x.shape));
  }
}

/// How many coordinates each index of gather_nd or scatter_nd has.
int coordinate_count(const Tensor& indices, int available) {
  require_integer(indices, "the indices");
  require_min_rank(indices, 1, "the indices");
  const int64_t count = fixed(indices.shape.back(), "the last dimension of the indices");
  if (count > available) user_error("the indices have {} coordinates for {} dimensions", count, available);
  return static_cast<int>(count);
}

}  // namespace

Expr is_between(const Expr& value, const Expr& low, const Expr& high) {
  const Expr number = as_signed(value);
  const auto bound = [&](const Expr& e) {
    return cast(number.type(), number.type() == DType::I32 ? clamp(e, INT32_MIN, INT32_MAX) : e);
  };
  return ge(number, bound(low)) & le(number, bound(high));
}

void check_between(Builder& b, const Tensor& values, const Expr& low, const Expr& high, std::string_view what) {
  const auto judge = [&](const Position& p) {
    return tensor::Verdict{is_between(values.at(p), low, high), values.at(p)};
  };
  b.check_elements(values.shape, judge, std::string(what) + " {} is out of range: it must be from {} to {}",
                   {low, high});
}

Expr safe_index(const Expr& index, const Expr& extent) {
  const Expr value = as_signed(index);
  const Expr size = size_in(value.type(), extent);
  return cast(DType::Index, max(min(select(lt(value, 0), value + size, value), size - 1), 0));
}

Tensor gather(Builder& b, const Tensor& x, const Tensor& indices, int axis, Bounds bounds) {
  require_integer(indices, "the indices");
  const Shape shape = joined(joined(sublist(x.shape, 0, axis), indices.shape), sublist(x.shape, axis + 1));
  require_something_to_read(b, x.shape[axis], shape);

  // Evenly spaced indices are a slice, which later passes see through.
  const std::optional<Exprs> known = known_indices(b, indices, x.shape[axis], bounds);
  if (!known) check_indices(b, indices, x.shape[axis], bounds);
  const bool is_list = known && !known->empty() && (indices.rank() == 1 || known->size() == 1);
  const std::optional<Expr> step = is_list ? common_step(*known) : std::nullopt;

  return b.map(shape, [&](const Position& p) {
    const Position which = sublist(p, axis, axis + indices.rank());
    const Expr index =
        step ? known->front() + *step * (which.empty() ? 0 : which[0]) : safe_index(indices.at(which), x.shape[axis]);
    return x.at(joined(inserted(sublist(p, 0, axis), axis, index), sublist(p, axis + indices.rank())));
  });
}

Tensor gather_elements(Builder& b, const Tensor& x, const Tensor& indices, int axis, Bounds bounds) {
  require_fit_beside_axis(b, x, indices, axis);
  require_something_to_read(b, x.shape[axis], indices.shape);
  check_indices(b, indices, x.shape[axis], bounds);
  return b.map(indices.shape,
               [&](const Position& p) { return x.at(replaced(p, axis, safe_index(indices.at(p), x.shape[axis]))); });
}

Tensor gather_nd(Builder& b, const Tensor& x, const Tensor& indices, int batch_rank, Bounds bounds) {
  if (batch_rank < 0 || batch_rank >= std::min(x.rank(), indices.rank())) {
    user_error("{} batch dimensions do not fit shapes {} and {}", batch_rank, to_string(x.shape),
               to_string(indices.shape));
  }
  const int count = coordinate_count(indices, x.rank() - batch_rank);
  const int outer = indices.rank() - 1;
  const Shape shape = joined(sublist(indices.shape, 0, outer), sublist(x.shape, batch_rank + count));
  for (int d = 0; d < batch_rank; ++d) require_equal(b, x.shape[d], indices.shape[d], "the batch sizes");
  for (int k = 0; k < count; ++k) require_something_to_read(b, x.shape[batch_rank + k], shape);
  check_coordinates(b, indices, sublist(x.shape, batch_rank, batch_rank + count), bounds);
  return b.map(shape, [&](const Position& p) {
    Position source = sublist(p, 0, batch_rank);
    for (int k = 0; k < count; ++k) {
      source.push_back(safe_index(indices.at(joined(sublist(p, 0, outer), {k})), x.shape[batch_rank + k]));
    }
    return x.at(joined(source, sublist(p, outer)));
  });
}

Tensor scatter_elements(Builder& b, const Tensor& x, const Tensor& indices, const Tensor& updates, int axis, Update how,
                        Bounds bounds) {
  require_same_type({x, updates});
  if (how == Update::Mean) {
    return scatter_mean(b, x, updates, [&](const Tensor& base, const Tensor& terms) {
      return scatter_elements(b, base, indices, terms, axis, Update::Add, bounds);
    });
  }
  require_fit_beside_axis(b, x, indices, axis);
  require_shape(b, updates, indices.shape, "the updates");
  check_indices(b, indices, x.shape[axis], bounds);
  return b.scatter(
      x, erased(indices.shape, axis), {indices.shape[axis]},
      [&](const Expr& old, const Expr& update) { return apply_update(how, old, update); },
      [&](const Position& p, const Position& along) {
        const Position source = inserted(p, axis, along[0]);
        const Expr index = indices.at(source);
        return tensor::Write{0, inserted(p, axis, safe_index(index, x.shape[axis])), updates.at(source),
                             is_valid_index(index, x.shape[axis])};
      });
}

Tensor scatter_nd(Builder& b, const Tensor& x, const Tensor& indices, const Tensor& updates, Update how,
                  Bounds bounds) {
  require_same_type({x, updates});
  if (how == Update::Mean) {
    return scatter_mean(b, x, updates, [&](const Tensor& base, const Tensor& terms) {
      return scatter_nd(b, base, indices, terms, Update::Add, bounds);
    });
  }
  const int count = coordinate_count(indices, x.rank());
  const Shape entries = erased(indices.shape, indices.rank() - 1);
  const Shape part = sublist(x.shape, count);
  require_shape(b, updates, joined(entries, part), "the updates");
  check_coordinates(b, indices, sublist(x.shape, 0, count), bounds);
  return b.scatter(
      x, part, entries, [&](const Expr& old, const Expr& update) { return apply_update(how, old, update); },
      [&](const Position& p, const Position& entry) {
        Position target;
        Expr valid = boolean(true);
        for (int k = 0; k < count; ++k) {
          const Expr index = indices.at(joined(entry, {k}));
          target.push_back(safe_index(index, x.shape[k]));
          valid = valid & is_valid_index(index, x.shape[k]);
        }
        return tensor::Write{0, joined(target, p), updates.at(joined(entry, p)), valid};
      });
}

Tensor update_rows(Builder& b, const Tensor& x, const Tensor& rows, const Tensor& starts, int axis, bool circular) {
  if (axis == 0) user_error("the rows cannot lie along the batch axis");
  require_same_type({x, rows});
  require_rank(rows, x.rank(), "the update");
  require_shape(b, rows, replaced(x.shape, axis, rows.shape[axis]), "the update");
  b.check(le(rows.shape[axis], x.shape[axis]), "cannot write {} rows into {}", {rows.shape[axis], x.shape[axis]});
  if (starts.defined()) {
    require_integer(starts, "the starts");
    require_shape(b, starts, {x.shape[0]}, "the starts");
    check_between(b, starts, 0, circular ? INT64_MAX : x.shape[axis] - rows.shape[axis], "the first row");
  }
  return b.scatter(
      x, rows.shape, {}, [](const Expr&, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        if (!starts.defined()) return tensor::Write{0, p, rows.at(p), boolean(true)};
        const Expr start = as_signed(starts.at({p[0]}));
        const Expr size = size_in(start.type(), x.shape[axis]);
        const Expr row = start + cast(start.type(), p[axis]);
        const Expr place = circular ? floor_mod(row, size) : row;
        return tensor::Write{0, replaced(p, axis, safe_index(place, x.shape[axis])), rows.at(p),
                             ge(place, 0) & lt(place, size)};
      });
}

Tensor reverse_sequences(Builder& b, const Tensor& x, const Tensor& lengths, int batch_axis, int time_axis) {
  if (batch_axis == time_axis) user_error("the batch and time axes are both {}", time_axis);
  require_integer(lengths, "the lengths");
  require_shape(b, lengths, {x.shape[batch_axis]}, "the lengths");
  check_between(b, lengths, 0, x.shape[time_axis], "length");
  return b.map(x.shape, [&](const Position& p) {
    const Expr given = as_signed(lengths.at({p[batch_axis]}));
    const Expr length = cast(DType::Index, clamp(given, 0, size_in(given.type(), x.shape[time_axis])));
    const Expr& time = p[time_axis];
    return x.at(replaced(p, time_axis, select(lt(time, length), length - 1 - time, time)));
  });
}

Tensor put(Builder& b, const Tensor& x, int axis, const Expr& index, const Tensor& part) {
  require_same_type({x, part});
  require_shape(b, part, erased(x.shape, axis), "each part");
  return b.scatter(
      x, part.shape, {}, [](const Expr&, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        return tensor::Write{0, inserted(p, axis, index), part.at(p), boolean(true)};
      });
}

}  // namespace isorun::compiler::ops
