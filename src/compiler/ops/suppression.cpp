// Candidates are settled in rounds, best first. A round compares its candidates with those kept so far and with each
// other in parallel, which leaves only a walk over bit masks to do in order.
#include "compiler/ops/suppression.h"

#include "compiler/ir/expr/affine.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::ops {
namespace {

constexpr int kWordBits = 32;
constexpr int kWords = 4;
constexpr int kRoundSize = kWords * kWordBits;

/// [batch, count, 4]: the least two coordinates of each box, then the greatest two.
Tensor corners_of(Builder& b, const Tensor& boxes, bool has_centers) {
  return b.map(replaced(boxes.shape, 2, 4), [&](const Position& p) {
    const Expr first = widen(boxes.at({p[0], p[1], floor_mod(p[2], 2)}));
    const Expr second = widen(boxes.at({p[0], p[1], floor_mod(p[2], 2) + 2}));
    if (has_centers) return select(lt(p[2], 2), first - second / 2, first + second / 2);
    return select(lt(p[2], 2), min(first, second), max(first, second));
  });
}

Expr as_bit(const Expr& flag, const Expr& bit) { return cast(DType::U32, flag) << cast(DType::U32, bit); }

/// A flag of `words`, [batch, classes, kWords].
Expr flag_at(const Tensor& words, const Position& p, const Expr& place) {
  const Expr word = words.at({p[0], p[1], floor_div(place, kWordBits)});
  return ne((word >> cast(DType::U32, floor_mod(place, kWordBits))) & 1, 0);
}

/// Lists of one length, with the boxes of each sample and class that pass the threshold, by falling score.
struct Lists {
  Tensor places;
  /// False where a list is only filled up.
  Tensor passes;
};

Lists rank_passing(Builder& b, const Tensor& scores, const Expr& threshold) {
  if (!threshold.defined()) {
    return {top_k(b, scores, 2, scores.shape[2], true).places, fill(b, scores.shape, boolean(true))};
  }
  const DType type = compute_type(scores.type);
  const auto passes = [&](const Position& p) { return gt(widen(scores.at(p)), cast(type, threshold)); };
  const Tensor counts = running_count(b, scores.shape, passes);
  const Expr& all = scores.shape[2];
  const auto count_of = [&](const Position& p) { return counts.at({p[0], p[1], all - 1}, gt(all, 0)); };
  const Tensor most = b.reduce(ScalarOp::Max, {}, sublist(scores.shape, 0, 2),
                               [&](const Position&, const Position& p) { return count_of(p); });
  const Shape shape = replaced(scores.shape, 2, read_size(b, only_element(b, most, "the count")));
  const Tensor places = b.scatter(
      zeros(b, counts.type, shape), scores.shape, {}, [](const Expr&, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        return tensor::Write{0, replaced(p, 2, place_at(counts, p) - 1), cast(counts.type, p[2]), passes(p)};
      });
  const Tensor is_real = b.map(shape, [&](const Position& p) { return lt(cast(counts.type, p[2]), count_of(p)); });
  const Tensor passing = b.map(shape, [&](const Position& p) {
    const Expr score = widen(scores.at(replaced(p, 2, place_at(places, p))));
    return select(is_real.at(p), score, tensor::identity_of(ScalarOp::Max, type));
  });
  return {gather_elements(b, places, top_k(b, passing, 2, shape[2], true).places, 2, Bounds::Unchecked), is_real};
}

/// The boxes of each sample and class by falling score. Positions start with the sample and the class.
class Candidates {
 public:
  Candidates(Builder& b, const Tensor& boxes, const Lists& lists, const Suppression& how)
      : b_(b),
        how_(how),
        lists_(sublist(lists.places.shape, 0, 2)),
        count_(lists.places.shape[2]),
        passes_(lists.passes) {
    const Tensor corners = corners_of(b, boxes, how.has_centers);
    corners_ = b.map(joined(lists_, {4, count_}), [&](const Position& p) {
      return corners.at({p[0], place_at(lists.places, {p[0], p[1], p[3]}), p[2]});
    });
  }

  /// `kept`, which is settled before `start`, with the next round's candidates settled too.
  Tensor settle(const Tensor& kept, const Expr& start) const {
    const Tensor beaten =
        b_.reduce(ScalarOp::Or, joined(lists_, {kRoundSize}), {start}, [&](const Position& p, const Position& k) {
          return kept.at({p[0], p[1], k[0]}) & overlap(p, k[0], start + p[2]);
        });
    const Tensor open =
        b_.reduce(ScalarOp::Or, joined(lists_, {kWords}), {kWordBits}, [&](const Position& p, const Position& bit) {
          const Expr place = p[2] * kWordBits + bit[0];
          return as_bit(passes(p, start + place) & !beaten.at({p[0], p[1], place}), bit[0]);
        });
    const Tensor beats = b_.reduce(ScalarOp::Or, joined(lists_, {kRoundSize, kWords}), {kWordBits},
                                   [&](const Position& p, const Position& bit) {
                                     const Expr other = p[3] * kWordBits + bit[0];
                                     return as_bit(gt(other, p[2]) & overlap(p, start + p[2], start + other), bit[0]);
                                   });
    const Tensor left = b_.serial(
        {open}, lists_, {kRoundSize, kWords}, [&](const Tensors& now, const Position& p, const Position& step) {
          const Position word = joined(p, {step[1]});
          const Expr flags = now[0].at(word);
          return std::vector<tensor::Write>{
              {0, word, flags ^ (flags & beats.at(joined(p, step))), flag_at(now[0], p, step[0])}};
        })[0];
    return b_.map(kept.shape, [&](const Position& p) {
      const Expr place = p[2] - start;
      return select(in_range(place, kRoundSize), flag_at(left, p, clamp(place, 0, kRoundSize - 1)), kept.at(p));
    });
  }

  /// A host value: 1 if some class has both room and candidates from `start` on, else 0.
  Expr is_unfinished(const Tensor& kept, const Expr& start) const {
    const Tensor counts = b_.reduce(ScalarOp::Add, lists_, {count_}, [&](const Position& p, const Position& k) {
      return cast(DType::I32, kept.at(joined(p, k)));
    });
    const Tensor waiting = b_.reduce(ScalarOp::Or, lists_, {count_}, [&](const Position& p, const Position& k) {
      return ge(k[0], start) & passes_.at(joined(p, k));
    });
    return b_.read_ints(b_.reduce(ScalarOp::Or, {}, lists_, [&](const Position&, const Position& p) {
      return lt(cast(DType::I64, counts.at(p)), how_.limit) & waiting.at(p);
    }))[0];
  }

 private:
  Expr passes(const Position& p, const Expr& place) const { return passes_.at({p[0], p[1], place}, lt(place, count_)); }

  /// Places past the end stand for empty boxes.
  Expr overlap(const Position& p, const Expr& first, const Expr& second) const {
    const auto corner = [&](const Expr& place, int k) {
      return corners_.at({p[0], p[1], k, place}, lt(place, count_));
    };
    const auto area = [&](const Expr& place) {
      return (corner(place, 2) - corner(place, 0)) * (corner(place, 3) - corner(place, 1));
    };
    const auto shared_side = [&](int k) {
      return max(min(corner(first, k + 2), corner(second, k + 2)) - max(corner(first, k), corner(second, k)), 0);
    };
    const Expr shared = shared_side(0) * shared_side(1);
    const Expr ratio = shared / (area(first) + area(second) - shared);
    return gt(shared, 0) & gt(ratio, cast(ratio.type(), how_.most_overlap));
  }

  Builder& b_;
  const Suppression& how_;
  Shape lists_;
  Expr count_;
  Tensor passes_;
  /// [batch, classes, 4, count]
  Tensor corners_;
};

}  // namespace

Tensor suppress_overlaps(Builder& b, const Tensor& boxes, const Tensor& scores, const Suppression& how) {
  require_float(boxes, "the boxes");
  require_float(scores, "the scores");
  require_rank(scores, 3, "the scores");
  require_shape(b, boxes, {scores.shape[0], scores.shape[2], 4}, "the boxes");
  const Lists lists = rank_passing(b, scores, how.score_threshold);
  const Shape& shape = lists.places.shape;
  const Candidates candidates(b, boxes, lists, how);

  const auto proceed = [&](const Exprs& sizes) { return lt(sizes[0], shape[2]) & ne(sizes[1], 0); };
  const Tensor kept = b.loop({{zeros(b, DType::Bool, shape)}, {0, 1}}, proceed, [&](const tensor::LoopState& now) {
                         const Expr start = max(now.sizes[0], 0);
                         const Tensor settled = candidates.settle(now.tensors[0], start);
                         return tensor::LoopState{
                             {settled}, {start + kRoundSize, candidates.is_unfinished(settled, start + kRoundSize)}};
                       }).tensors[0];

  const Tensor ranks = running_count(b, shape, [&](const Position& p) { return kept.at(p); });
  const Tensor offsets = chosen_offsets(
      b, shape, [&](const Position& p) { return kept.at(p) & le(cast(DType::I64, ranks.at(p)), how.limit); });
  return b.map({offsets.shape[0], 3}, [&](const Position& p) {
    const Position source = delinearize(place_at(offsets, {p[0]}), shape);
    return cast(DType::I64, pick(replaced(source, 2, place_at(lists.places, source)), p[1]));
  });
}

}  // namespace isorun::compiler::ops
