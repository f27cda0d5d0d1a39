#include "compiler/ops/support_vectors.h"

#include <algorithm>

#include "compiler/ir/math/functions.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::ops {
namespace {

/// The place of the pair of two classes that differ, given in either order.
Expr pair_of(const Expr& one, const Expr& other, int64_t classes) {
  const Expr first = min(one, other);
  return floor_div(first * (2 * classes - first - 1), 2) + max(one, other) - first - 1;
}

/// The element of `by_pair` for two classes; 0 if they are the same.
Expr at_pair(const Tensor& by_pair, const Expr& sample, const Expr& one, const Expr& other, int64_t classes) {
  return by_pair.at({sample, pair_of(one, other, classes)}, ne(one, other));
}

/// Minimises p'Qp for each sample, over the distributions p, a class at a time.
class PairwiseFit {
 public:
  PairwiseFit(Builder& b, const Tensor& chances, int64_t classes)
      : b_(b), classes_(classes), samples_(chances.shape[0]) {
    const auto beats = [&](const Expr& sample, const Expr& one, const Expr& other) {
      const Expr chance = at_pair(chances, sample, one, other, classes);
      return select(le(one, other), chance, 1 - chance);
    };
    diagonal_ = b.reduce(ScalarOp::Add, {samples_, classes}, {classes}, [&](const Position& p, const Position& k) {
      return beats(p[0], k[0], p[1]) * beats(p[0], k[0], p[1]);
    });
    form_ = b.map({samples_, classes, classes}, [&](const Position& p) {
      return select(eq(p[1], p[2]), diagonal_.at({p[0], p[1]}), -beats(p[0], p[1], p[2]) * beats(p[0], p[2], p[1]));
    });
  }

  Tensor solve() const {
    const auto proceed = [&](const Exprs& sizes) {
      return lt(sizes[0], std::max<int64_t>(classes_, 100)) & ne(sizes[1], 0);
    };
    const auto sweep = [&](const tensor::LoopState& now) {
      const Tensor moves = is_unsettled(now.tensors[0]);
      const Tensors next = repeat(b_, classes_, now.tensors, [&](const Expr& which, const Tensors& shares) {
        return Tensors{improve(shares[0], which, moves)};
      });
      const Tensor any =
          b_.reduce(ScalarOp::Or, {}, {samples_}, [&](const Position&, const Position& k) { return moves.at(k); });
      return tensor::LoopState{next, {now.sizes[0] + 1, select(read_condition(b_, any), 1, 0)}};
    };
    const Tensor even = fill(b_, diagonal_.shape, constant(form_.type, 1 / static_cast<double>(classes_)));
    return b_.loop({{even}, {0, 1}}, proceed, sweep).tensors[0];
  }

 private:
  /// p'Qp - Qp, which is 0 at the minimum.
  Tensor slack(const Tensor& shares) const {
    const Tensor slopes = b_.reduce(ScalarOp::Add, shares.shape, {classes_}, [&](const Position& p, const Position& k) {
      return form_.at({p[0], p[1], k[0]}) * shares.at({p[0], k[0]});
    });
    const Tensor value = b_.reduce(ScalarOp::Add, {samples_}, {classes_}, [&](const Position& p, const Position& k) {
      return slopes.at({p[0], k[0]}) * shares.at({p[0], k[0]});
    });
    return b_.map(shares.shape, [&](const Position& p) { return value.at({p[0]}) - slopes.at(p); });
  }

  Tensor is_unsettled(const Tensor& shares) const {
    const Tensor errors = slack(shares);
    const Expr limit = constant(errors.type, 0.005 / static_cast<double>(classes_));
    return b_.reduce(ScalarOp::Or, {samples_}, {classes_},
                     [&](const Position& p, const Position& k) { return ge(abs(errors.at({p[0], k[0]})), limit); });
  }

  Tensor improve(const Tensor& shares, const Expr& which, const Tensor& moves) const {
    const Tensor errors = slack(shares);
    return b_.map(shares.shape, [&](const Position& p) {
      const Expr step = errors.at({p[0], which}) / diagonal_.at({p[0], which});
      const Expr share = shares.at(p);
      return select(moves.at({p[0]}), select(eq(p[1], which), share + step, share) / (step + 1), share);
    });
  }

  Builder& b_;
  int64_t classes_;
  Expr samples_;
  Tensor diagonal_;
  /// Q: [samples, classes, classes]
  Tensor form_;
};

}  // namespace

Tensor svm_similarities(Builder& b, const Tensor& x, const Tensor& vectors, const SvmKernel& kernel) {
  using enum SvmKernel::Kind;
  require_equal(b, x.shape[1], vectors.shape[1], "the lengths of the samples and the support vectors");
  if (kernel.kind == Radial) {
    const Tensor distances = b.reduce(ScalarOp::Add, {x.shape[0], vectors.shape[0]}, {vectors.shape[1]},
                                      [&](const Position& p, const Position& k) {
                                        const Expr difference = x.at({p[0], k[0]}) - vectors.at({p[1], k[0]});
                                        return difference * difference;
                                      });
    return unary(b, distances, [&](const Expr& e) { return math::exp(e * like(e, -kernel.gamma)); });
  }
  return unary(b, matmul(b, x, transpose(b, vectors, {1, 0})), [&](const Expr& dot) {
    if (kernel.kind == Linear) return dot;
    const Expr scaled = dot * like(dot, kernel.gamma) + like(dot, kernel.offset);
    return kernel.kind == Sigmoid ? math::tanh(scaled) : math::pow(scaled, like(dot, kernel.degree));
  });
}

Tensor svm_margins(Builder& b, const Tensor& similarities, const Tensor& owners, const Tensor& coefficients,
                   int64_t classes) {
  require_shape(b, coefficients, {classes - 1, similarities.shape[1]}, "the coefficients");
  // What the vectors of class p[1] add to its margin against the p[2]-th of the other classes.
  const Tensor parts = b.contract(similarities.type, {similarities.shape[0], classes, classes - 1},
                                  {similarities.shape[1]}, [&](const Position& p, const Position& k) {
                                    const Expr is_own = eq(cast(DType::Index, owners.at(k)), p[1]);
                                    return Exprs{similarities.at({p[0], k[0]}), coefficients.at({p[2], k[0]}, is_own)};
                                  });
  const Shape pairs{similarities.shape[0], classes * (classes - 1) / 2};
  return b.scatter(
      zeros(b, parts.type, pairs), {pairs[0], classes, classes}, {},
      [](const Expr& /*old*/, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        const Expr is_pair = lt(p[1], p[2]);
        const Expr margin = parts.at({p[0], p[1], p[2] - 1}, is_pair) + parts.at({p[0], p[2], p[1]}, is_pair);
        return tensor::Write{0, {p[0], pair_of(p[1], p[2], classes)}, margin, is_pair};
      });
}

Tensor svm_votes(Builder& b, const Tensor& margins, int64_t classes) {
  return b.reduce(ScalarOp::Add, {margins.shape[0], classes}, {classes}, [&](const Position& p, const Position& k) {
    const Expr first_wins = gt(at_pair(margins, p[0], p[1], k[0], classes), 0);
    return cast(DType::I32, select(lt(k[0], p[1]), !first_wins, first_wins));
  });
}

Tensor couple_pairs(Builder& b, const Tensor& chances, int64_t classes) {
  return PairwiseFit(b, chances, classes).solve();
}

}  // namespace isorun::compiler::ops
