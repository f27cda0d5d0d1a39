#include "compiler/ops/folds.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduction.h"

namespace isorun::compiler::ops {
namespace {

/// What one step gives to a fold: `values`, or nothing.
struct Term {
  Exprs values;
  Expr is_present = boolean(true);
};

using Terms = FunctionRef<Term(const Position&, const Position&)>;

/// The operation that `combine` is, if it is one that has an identity.
std::optional<ScalarOp> plain_operation(const Exprs& init, Combiner combine) {
  if (init.size() != 1) return std::nullopt;
  using enum ScalarOp;
  const DType type = init[0].type();
  const Expr x = variable(0, type);
  const Expr y = variable(1, type);
  const Expr body = combine({x}, {y})[0];
  for (const ScalarOp op : {And, Or, Add, Mul, Min, Max}) {
    if (is_float(type) && (op == And || op == Or)) continue;
    if (body == scalar_op(op, {x, y}) || body == scalar_op(op, {y, x})) return op;
  }
  return std::nullopt;
}

bool is_identity(ScalarOp op, const Expr& value) {
  return value.is_constant() && eq(widen(value), tensor::identity_of(op, compute_type(value.type()))).is_true();
}

/// Storage-only types are rounded once.
Tensor fold_plainly(Builder& b, ScalarOp op, const Shape& shape, const Shape& inner, const Expr& init, Terms terms) {
  const auto element = [&](const Position& p, const Position& k) {
    const Term term = terms(p, k);
    return select(term.is_present, widen(term.values[0]), tensor::identity_of(op, compute_type(init.type())));
  };
  const Tensor folded = product(inner).as_int() == 1
                            ? b.map(shape, [&](const Position& p) { return element(p, Position(inner.size(), 0)); })
                            : b.reduce(op, shape, inner, element);
  return unary(b, folded, [&](const Expr& e) {
    return cast(init.type(), is_identity(op, init) ? e : scalar_op(op, {widen(init), e}));
  });
}

Exprs select_each(const Expr& condition, const Exprs& then, Exprs otherwise) {
  for (size_t i = 0; i < otherwise.size(); ++i) otherwise[i] = select(condition, then[i], otherwise[i]);
  return otherwise;
}

Exprs elements_at(const Tensors& tensors, const Position& position) {
  Exprs elements;
  for (const Tensor& x : tensors) elements.push_back(x.at(position));
  return elements;
}

/// Gives a combiner an identity: a last Bool says whether the tuple holds anything.
Tensors fold_with_flag(Builder& b, const Shape& shape, const Shape& inner, const Exprs& init, Combiner combine,
                       Terms terms) {
  const int count = static_cast<int>(init.size());
  const auto flagged = [&](const Exprs& x, const Exprs& y) {
    const Exprs both = joined(combine(erased(x, count), erased(y, count)), {boolean(true)});
    return select_each(x[count], select_each(y[count], both, x), y);
  };
  Exprs nothing;
  for (const Expr& value : init) nothing.push_back(constant_bits(value.type(), 0));
  const Tensors folded =
      b.reduce(shape, inner, {joined(nothing, {boolean(false)}), flagged}, [&](const Position& p, const Position& k) {
        const Term term = terms(p, k);
        return joined(term.values, {term.is_present});
      });
  Tensors results;
  for (int i = 0; i < count; ++i) {
    results.push_back(b.map(
        shape, [&](const Position& p) { return flagged(joined(init, {boolean(true)}), elements_at(folded, p))[i]; }));
  }
  return results;
}

Tensors fold(Builder& b, const Shape& shape, Shape inner, const Exprs& init, Combiner combine, Terms terms) {
  if (inner.empty()) inner = {1};
  if (const auto op = plain_operation(init, combine)) return {fold_plainly(b, *op, shape, inner, init[0], terms)};
  // An `init` that absorbs itself, as that of argmax does, may be folded in any number of times.
  if (!std::ranges::all_of(init, &Expr::is_constant) || combine(init, init) != init) {
    return fold_with_flag(b, shape, inner, init, combine, terms);
  }
  return b.reduce(shape, inner, {init, combine}, [&](const Position& p, const Position& k) {
    const Term term = terms(p, k);
    return select_each(term.is_present, term.values, init);
  });
}

void require_foldable(Builder& b, const Tensors& operands, const Exprs& init) {
  for (size_t i = 0; i < operands.size(); ++i) {
    require_shape(b, operands[i], operands[0].shape, "each operand");
    require_type(operands[i], init[i].type(), "an operand");
  }
}

/// Sliding takes a batch and channels before the dimensions that the window moves along.
Sliding slide_everywhere(Builder& b, const Window& window, Tensor x) {
  x.shape = joined({1, 1}, x.shape);
  return {b, window, x};
}

/// Running sums and the like are written as a window that is as long as its dimension.
std::optional<Tensor> as_running_fold(Builder& b, const Tensor& x, const Window& window, ScalarOp op) {
  std::optional<int> along;
  for (int d = 0; d < x.rank(); ++d) {
    const WindowAxis& axis = window.axes[d];
    const bool is_padded_once = axis.before.as_int() == 0 || axis.after.as_int() == 0;
    if (axis.stride != 1 || axis.dilation != 1 || !is_padded_once || axis.before + axis.after != axis.size - 1)
      return {};
    if (axis.size.as_int() == 1) continue;
    if (along || !proves(b, eq(axis.size, x.shape[d]))) return {};
    along = d;
  }
  if (!along || x.type == DType::Bool) return {};
  return cumulate(b, op, x, *along, false, window.axes[*along].before.as_int() == 0);
}

/// For each window, the row-major offset in it of the place that it selects; -1 if it lies in padding.
Tensor selected_offsets(Builder& b, const Tensor& x, const Window& window, const Sliding& sliding,
                        FunctionRef<Expr(const Expr&, const Expr&)> keeps_first) {
  const Shape sizes = window.sizes();
  const auto choose_one = [&](const Exprs& one, const Exprs& other) {
    const Expr in_order = lt(one[1], other[1]);
    const Exprs first = select_each(in_order, one, other);
    const Exprs second = select_each(in_order, other, one);
    return select_each(ge(first[1], 0) & keeps_first(first[0], second[0]), first, second);
  };
  const Exprs none{constant_bits(x.type, 0), int_constant(DType::I32, -1)};
  return b.reduce(sliding.places(), sizes, {none, choose_one}, [&](const Position& p, const Position& offset) {
    const Position source = sliding.source(p, offset);
    const Expr inside = sliding.is_inside(source);
    return Exprs{x.at(source, inside), select(inside, cast(DType::I32, linearize(offset, sizes)), none[1])};
  })[1];
}

}  // namespace

Tensors fold_dimensions(Builder& b, const Tensors& operands, const Dimensions& dimensions, const Exprs& init,
                        Combiner combine) {
  require_foldable(b, operands, init);
  const Shape& shape = operands[0].shape;
  const Dimensions kept = other_dimensions(operands[0].rank(), dimensions);
  const Dimensions folded = other_dimensions(operands[0].rank(), kept);
  return fold(b, picked(shape, kept), picked(shape, folded), init, combine, [&](const Position& p, const Position& k) {
    Position source(shape.size());
    place_items(source, kept, p);
    place_items(source, folded, k);
    return Term{elements_at(operands, source)};
  });
}

Tensor dilate(Builder& b, const Tensor& x, const Exprs& gaps, const Expr& value) {
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    b.check(ge(gaps[d], 0) & le(gaps[d], INT32_MAX), "cannot put {} elements between neighbours", {gaps[d]});
    shape.push_back(x.shape[d] + max(x.shape[d] - 1, 0) * gaps[d]);
  }
  return b.map(checked_shape(b, shape), [&](Position p) {
    Expr is_element = boolean(true);
    for (int d = 0; d < x.rank(); ++d) {
      is_element = is_element & eq(floor_mod(p[d], gaps[d] + 1), 0);
      p[d] = floor_div(p[d], gaps[d] + 1);
    }
    return select(is_element, x.at(p, is_element), value);
  });
}

Tensors fold_each_window(Builder& b, const Tensors& operands, const Window& window, const Exprs& init,
                         Combiner combine) {
  require_foldable(b, operands, init);
  const Sliding sliding = slide_everywhere(b, window, operands[0]);
  if (const auto op = plain_operation(init, combine); op && is_identity(*op, init[0])) {
    if (const std::optional<Tensor> running = as_running_fold(b, operands[0], window, *op)) return {*running};
  }
  return fold(b, sliding.places(), window.sizes(), init, combine, [&](const Position& p, const Position& offset) {
    const Position source = sliding.source(p, offset);
    const Expr inside = sliding.is_inside(source);
    Exprs elements;
    for (const Tensor& x : operands) elements.push_back(x.at(source, inside));
    return Term{select_each(inside, elements, init)};
  });
}

Tensor select_and_scatter(Builder& b, const Tensor& x, const Window& window,
                          FunctionRef<Expr(const Expr&, const Expr&)> keeps_first, const Tensor& source,
                          const Expr& init, Combiner combine) {
  if (x.rank() == 0) return fill(b, {}, combine({init}, {only_element(b, source, "the source")})[0]);
  const Sliding sliding = slide_everywhere(b, window, x);
  require_shape(b, source, sliding.places(), "the source");
  require_type(source, init.type(), "the source");
  const Tensor selected = selected_offsets(b, x, window, sliding, keeps_first);

  // Each place asks the few windows that cover it, which needs no scatter.
  Shape covering;
  for (const WindowAxis& axis : window.axes) covering.push_back(ceil_div(axis.size, axis.stride));
  return fold(b, x.shape, covering, {init}, combine, [&](const Position& p, const Position& k) {
    Position place;
    Position offset;
    Expr covers = boolean(true);
    for (int d = 0; d < x.rank(); ++d) {
      const WindowAxis& axis = window.axes[d];
      const Expr back = covering[d] - 1 - k[d];
      place.push_back(floor_div(p[d] + axis.before, axis.stride) - back);
      offset.push_back(floor_mod(p[d] + axis.before, axis.stride) + back * axis.stride);
      covers = covers & in_range(place[d], source.shape[d]) & lt(offset[d], axis.size);
    }
    const Expr is_selected = eq(selected.at(place, covers), cast(DType::I32, linearize(offset, window.sizes())));
    return Term{{source.at(place, covers)}, covers & is_selected};
  })[0];
}

}  // namespace isorun::compiler::ops
