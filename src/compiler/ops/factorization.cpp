#include "compiler/ops/factorization.h"

#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/linear_solve.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::ops {
namespace {

/// Matrices with one dimension for the batch, in their compute type; and the way back.
class MatrixStack {
 public:
  MatrixStack(Builder& b, const Tensor& x) : b_(b), type_(x.type) {
    require_float(x, "the matrix");
    require_min_rank(x, 2, "the matrix");
    batch_ = sublist(x.shape, 0, x.rank() - 2);
    matrices = stacked(x);
  }

  Tensor stacked(const Tensor& x) const {
    return widen(b_, reshape(b_, x, inserted(sublist(x.shape, static_cast<int>(batch_.size())), 0, product(batch_))));
  }

  Tensor restored(const Tensor& x) const {
    return convert(b_, reshape(b_, x, joined(batch_, sublist(x.shape, 1))), is_float(x.type) ? type_ : x.type);
  }

  Tensor matrices;

 private:
  Builder& b_;
  DType type_;
  Shape batch_;
};

Tensor identity_matrices(Builder& b, DType type, const Shape& shape) {
  return b.map(shape, [&](const Position& p) { return cast(type, eq(p[1], p[2])); });
}

/// `place`, unless it is one of the two that change places.
Expr swapped_place(const Expr& place, const Expr& first, const Expr& second) {
  return select(eq(place, first), second, select(eq(place, second), first, place));
}

Tensors eliminate_column(Builder& b, const Tensor& x, const Tensor& pivots, const Expr& k) {
  const Tensor magnitudes = b.map(sublist(x.shape, 0, 2), [&](const Position& p) {
    const Expr element = x.at({p[0], p[1], k});
    return select(lt(p[1], k), like(element, -1), abs(element));
  });
  const Tensor chosen = convert(b, arg_extreme(b, magnitudes, 1, true, false), DType::I32);
  const Tensor factors = b.stored_map(magnitudes.shape, [&](const Position& p) {
    const Expr pivot_row = place_at(chosen, {p[0]});
    const Expr pivot = x.at({p[0], pivot_row, k});
    return select(eq(pivot, 0), pivot, x.at({p[0], swapped_place(p[1], k, pivot_row), k}) / pivot);
  });
  const Tensor reduced = b.map(x.shape, [&](const Position& p) {
    const Expr pivot_row = place_at(chosen, {p[0]});
    const Expr row = swapped_place(p[1], k, pivot_row);
    const Expr factor = factors.at({p[0], p[1]});
    const Expr old = x.at({p[0], row, p[2]});
    const Expr next = select(le(p[2], k), factor, old - factor * x.at({p[0], pivot_row, p[2]}));
    return select(gt(p[1], k) & ge(p[2], k), next, old);
  });
  return {reduced, put(b, pivots, 1, k, chosen)};
}

/// `x` reflected by Householder's vector number `k` of `factors`.
Tensor reflect(Builder& b, const QrFactors& factors, const Expr& k, const Tensor& x) {
  const auto vector = [&](const Expr& sample, const Expr& row) {
    return select(gt(row, k), factors.matrices.at({sample, row, k}), cast(x.type, eq(row, k)));
  };
  const Tensor products =
      b.reduce(ScalarOp::Add, erased(x.shape, 1), {x.shape[1]},
               [&](const Position& p, const Position& i) { return vector(p[0], i[0]) * x.at({p[0], i[0], p[1]}); });
  return b.map(x.shape, [&](const Position& p) {
    return x.at(p) - factors.scales.at({p[0], k}) * vector(p[0], p[1]) * products.at({p[0], p[2]});
  });
}

Tensors reflect_column(Builder& b, const Tensor& x, const Tensor& scales, const Expr& k) {
  const Expr zero = constant(x.type, 0);
  const auto below = [&](const Position& p, const Position& i) {
    return select(gt(i[0], k), x.at({p[0], i[0], k}), zero);
  };
  const auto head = [&](const Position& p) { return x.at({p[0], k, k}); };
  const Tensor largest = b.reduce(ScalarOp::Max, {x.shape[0]}, {x.shape[1]},
                                  [&](const Position& p, const Position& i) { return abs(below(p, i)); });
  const auto is_clear = [&](const Position& p) { return eq(largest.at({p[0]}), 0); };
  // Squares are taken in units of the largest element, so that they neither overflow nor vanish.
  const auto unit = [&](const Position& p) { return max(largest.at({p[0]}), abs(head(p))); };
  const Tensor squares = b.reduce(ScalarOp::Add, {x.shape[0]}, {x.shape[1]}, [&](const Position& p, const Position& i) {
    const Expr element = select(eq(i[0], k), head(p), below(p, i)) / unit(p);
    return element * element;
  });
  const Tensor diagonal = b.map({x.shape[0]}, [&](const Position& p) {
    const Expr norm = sqrt(squares.at(p)) * unit(p);
    return select(is_clear(p), head(p), select(lt(head(p), 0), norm, -norm));
  });
  const Tensor scale = b.map({x.shape[0]}, [&](const Position& p) {
    return select(is_clear(p), zero, (diagonal.at(p) - head(p)) / diagonal.at(p));
  });
  const Tensor vectors = b.map(
      x.shape, [&](const Position& p) { return select(is_clear(p), zero, x.at(p) / (head(p) - diagonal.at({p[0]}))); });
  const QrFactors step{vectors, put(b, scales, 1, k, scale)};
  const Tensor reflected = reflect(b, step, k, x);
  const Tensor next = b.map(x.shape, [&](const Position& p) {
    const Expr in_column = select(eq(p[1], k), diagonal.at({p[0]}), vectors.at(p));
    return select(lt(p[1], k) | lt(p[2], k), x.at(p), select(eq(p[2], k), in_column, reflected.at(p)));
  });
  return {next, step.scales};
}

/// One round of Jacobi's method. The columns meet in pairs, as the players of a round robin do, and each pair is turned
/// in its plane.
class JacobiRound {
 public:
  static Expr count_for(const Expr& columns) { return round_up(columns, 2) - 1; }

  JacobiRound(Builder& b, Expr columns, Expr round) : b_(b), columns_(std::move(columns)), round_(std::move(round)) {}

  /// The column itself, if it sits this round out.
  Expr partner(const Expr& column) const {
    const Expr last = max(count_for(columns_), 1);
    const Expr other =
        select(eq(column, last), round_, select(eq(column, round_), last, floor_mod(round_ * 2 + last - column, last)));
    return select(lt(other, columns_), other, column);
  }

  /// Finds the turns that clear a symmetric matrix's entries for the pairs, unless those are within `tolerance` of it.
  /// Both are [batch, columns], and `shared` is equal for the two columns of a pair.
  void aim(const Tensor& diagonal, const Tensor& shared, const Expr& tolerance) {
    tangents_ = b_.map(diagonal.shape, [&](const Position& p) {
      const Expr own = diagonal.at(p);
      const Expr other = diagonal.at({p[0], partner(p[1])});
      const Expr is_first = lt(p[1], partner(p[1]));
      const Expr ratio = select(is_first, other - own, own - other) / (shared.at(p) * like(own, 2));
      const Expr size = like(own, 1) / (abs(ratio) + sqrt(ratio * ratio + like(own, 1)));
      const Expr turns = ne(partner(p[1]), p[1]) & gt(abs(shared.at(p)), tolerance * sqrt(abs(own)) * sqrt(abs(other)));
      return select(turns, select(is_first ^ lt(ratio, 0), -size, size), like(own, 0));
    });
  }

  /// Turns the columns, or with `axis` 1 the rows.
  Tensor turn(const Tensor& x, int axis = 2) const {
    return b_.map(x.shape, [&](const Position& p) {
      const Expr tangent = tangents_.at({p[0], p[axis]});
      return (x.at(p) + tangent * x.at(replaced(p, axis, partner(p[axis])))) /
             sqrt(tangent * tangent + like(tangent, 1));
    });
  }

  /// `moved`, with the columns that this round turns marked too.
  Tensor mark(const Tensor& moved) const {
    return b_.map(moved.shape, [&](const Position& p) { return moved.at(p) | ne(tangents_.at(p), 0); });
  }

 private:
  Builder& b_;
  Expr columns_;
  Expr round_;
  Tensor tangents_;
};

Expr rounding_unit(DType type) { return constant(type, type == DType::F64 ? 0x1p-52 : 0x1p-23); }

/// Runs rounds until every pair has met without turning. `step` aims a round and gives the next matrices. The results
/// are those, and the product of the turns.
Tensors run_jacobi(Builder& b, const Tensor& x, FunctionRef<Tensor(JacobiRound&, const Tensor&)> step) {
  constexpr int kMostSweeps = 30;
  const Expr& columns = x.shape[2];
  const Tensors start{x, identity_matrices(b, x.type, {x.shape[0], columns, columns})};
  const auto proceed = [](const Exprs& sizes) { return lt(sizes[0], kMostSweeps) & ne(sizes[1], 0); };
  const auto sweep = [&](const tensor::LoopState& now) {
    const Tensors before{now.tensors[0], now.tensors[1], zeros(b, DType::Bool, {x.shape[0], columns})};
    const Tensors after =
        repeat(b, JacobiRound::count_for(columns), before, [&](const Expr& number, const Tensors& state) {
          JacobiRound round(b, columns, number);
          const Tensor next = step(round, state[0]);
          return Tensors{next, round.turn(state[1]), round.mark(state[2])};
        });
    const Tensor has_moved =
        b.reduce(ScalarOp::Or, {}, after[2].shape, [&](const Position&, const Position& p) { return after[2].at(p); });
    return tensor::LoopState{{after[0], after[1]}, {now.sizes[0] + 1, select(read_condition(b, has_moved), 1, 0)}};
  };
  return b.loop({start, {0, 1}}, proceed, sweep).tensors;
}

Tensor diagonals_of(Builder& b, const Tensor& x) {
  return b.map(erased(x.shape, 1), [&](const Position& p) { return x.at({p[0], p[1], p[1]}); });
}

Tensor columns_in_order(Builder& b, const Tensor& x, const Ranking& order) {
  return b.map(x.shape, [&](const Position& p) { return x.at({p[0], p[1], place_at(order.places, {p[0], p[2]})}); });
}

/// The products of each column with the one that `other` names.
Tensor column_products(Builder& b, const Tensor& x, FunctionRef<Expr(const Expr&)> other) {
  return b.reduce(ScalarOp::Add, erased(x.shape, 1), {x.shape[1]}, [&](const Position& p, const Position& i) {
    return x.at({p[0], i[0], p[1]}) * x.at({p[0], i[0], other(p[1])});
  });
}

/// Turns the columns until they are orthogonal. Their lengths are then the singular values.
SingularFactors factor_tall(Builder& b, const Tensor& given, bool is_full) {
  const Tensor largest = b.reduce(ScalarOp::Max, {given.shape[0]}, sublist(given.shape, 1),
                                  [&](const Position& p, const Position& i) { return abs(given.at(joined(p, i))); });
  const auto unit = [&](const Position& p) {
    return select(gt(largest.at({p[0]}), 0), largest.at({p[0]}), constant(given.type, 1));
  };
  const Tensor x = b.map(given.shape, [&](const Position& p) { return given.at(p) / unit(p); });
  const Expr tolerance = rounding_unit(x.type) * sqrt(cast(x.type, x.shape[1]));
  const Tensors turned = run_jacobi(b, x, [&](JacobiRound& round, const Tensor& now) {
    const Tensor squares = column_products(b, now, std::identity());
    round.aim(squares, column_products(b, now, [&](const Expr& column) { return round.partner(column); }), tolerance);
    return round.turn(now);
  });
  const Ranking order = top_k(b, column_products(b, turned[0], std::identity()), 1, x.shape[2], true);
  // Reflections also give the directions that columns of length 0 leave open.
  const QrFactors directions = factor_qr(b, columns_in_order(b, turned[0], order));
  const Tensor basis = multiply_reflections(b, directions, x.shape[is_full ? 1 : 2]);
  const Tensor left = b.map(basis.shape, [&](const Position& p) {
    return select(lt(directions.matrices.at({p[0], p[2], p[2]}, lt(p[2], x.shape[2])), 0), -basis.at(p), basis.at(p));
  });
  const Tensor values =
      b.map(order.values.shape, [&](const Position& p) { return sqrt(order.values.at(p)) * unit(p); });
  return {left, values, columns_in_order(b, turned[1], order)};
}

}  // namespace

LuFactors factor_lu(Builder& b, const Tensor& x) {
  const MatrixStack stack(b, x);
  const Shape& shape = stack.matrices.shape;
  const Expr steps = min(shape[1], shape[2]);
  const Tensors last =
      repeat(b, steps, {stack.matrices, zeros(b, DType::I32, {shape[0], steps})},
             [&](const Expr& k, const Tensors& now) { return eliminate_column(b, now[0], now[1], k); });
  return {stack.restored(last[0]), stack.restored(last[1])};
}

Tensor pivots_to_permutation(Builder& b, const Tensor& pivots, const Expr& rows) {
  require_integer(pivots, "the pivots");
  require_min_rank(pivots, 1, "the pivots");
  const int last = pivots.rank() - 1;
  const Shape shape = replaced(pivots.shape, last, rows);
  const Tensor start = b.map(shape, [&](const Position& p) { return cast(pivots.type, p[last]); });
  return repeat(b, min(pivots.shape[last], rows), {start}, [&](const Expr& k, const Tensors& now) {
    return Tensors{b.map(shape, [&](const Position& p) {
      return now[0].at(replaced(p, last, swapped_place(p[last], k, safe_index(pivots.at(replaced(p, last, k)), rows))));
    })};
  })[0];
}

QrFactors factor_qr(Builder& b, const Tensor& x) {
  const MatrixStack stack(b, x);
  const Shape& shape = stack.matrices.shape;
  const Expr steps = min(shape[1], shape[2]);
  const Tensors last = repeat(b, steps, {stack.matrices, zeros(b, stack.matrices.type, {shape[0], steps})},
                              [&](const Expr& k, const Tensors& now) { return reflect_column(b, now[0], now[1], k); });
  return {stack.restored(last[0]), stack.restored(last[1])};
}

Tensor multiply_reflections(Builder& b, const QrFactors& factors, const Expr& columns) {
  const MatrixStack stack(b, factors.matrices);
  const Shape& shape = stack.matrices.shape;
  require_same_type({factors.matrices, factors.scales});
  require_rank(factors.scales, factors.matrices.rank() - 1, "the scales");
  const Expr count = factors.scales.shape.back();
  require_shape(b, factors.scales, joined(sublist(factors.matrices.shape, 0, factors.scales.rank() - 1), {count}),
                "the scales");
  b.check(le(count, min(shape[1], shape[2])), "the matrix does not hold {} reflections", {count});
  const QrFactors flat{stack.matrices, stack.stacked(factors.scales)};
  const Tensor start = identity_matrices(b, stack.matrices.type, replaced(shape, 2, columns));
  return stack.restored(repeat(b, count, {start}, [&](const Expr& trip, const Tensors& now) {
    return Tensors{reflect(b, flat, count - 1 - trip, now[0])};
  })[0]);
}

Eigensystem symmetric_eigensystem(Builder& b, const Tensor& x) {
  const MatrixStack stack(b, x);
  const Tensor& given = stack.matrices;
  const Expr size = require_equal(b, given.shape[1], given.shape[2], "the numbers of rows and columns");
  const auto lower = [](const Tensor& matrices, const Expr& sample, const Expr& i, const Expr& j) {
    return matrices.at({sample, max(i, j), min(i, j)});
  };
  const Tensor whole =
      b.map({given.shape[0], size, size}, [&](const Position& p) { return lower(given, p[0], p[1], p[2]); });
  const Tensors turned = run_jacobi(b, whole, [&](JacobiRound& round, const Tensor& now) {
    const Tensor shared =
        b.map(erased(now.shape, 1), [&](const Position& p) { return lower(now, p[0], p[1], round.partner(p[1])); });
    round.aim(diagonals_of(b, now), shared, rounding_unit(now.type));
    const Tensor next = round.turn(round.turn(now), 1);
    return b.map(now.shape, [&](const Position& p) {
      return select(eq(p[2], round.partner(p[1])) & ne(p[1], p[2]), constant(now.type, 0),
                    lower(next, p[0], p[1], p[2]));
    });
  });
  const Ranking order = top_k(b, diagonals_of(b, turned[0]), 1, size, false);
  return {stack.restored(columns_in_order(b, turned[1], order)), stack.restored(order.values)};
}

SingularFactors factor_singular(Builder& b, const Tensor& x, bool is_full) {
  const MatrixStack stack(b, x);
  const std::optional<bool> is_tall = b.decide(ge(stack.matrices.shape[1], stack.matrices.shape[2]));
  if (!is_tall) user_error("the sizes of the matrix must be known before the run");
  SingularFactors factors = factor_tall(b, *is_tall ? stack.matrices : transpose_matrices(b, stack.matrices), is_full);
  if (!*is_tall) std::swap(factors.left, factors.right);
  return {stack.restored(factors.left), stack.restored(factors.values), stack.restored(factors.right)};
}

}  // namespace isorun::compiler::ops
