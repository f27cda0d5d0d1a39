// Candidates are settled in rounds, best first. A round compares its candidates with those kept so far and with each
// other in parallel, which leaves only a walk over bit masks to do in order.
#include "compiler/ops/suppression.h"

#include <array>

#include "compiler/ir/expr/affine.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::ops {
namespace {

constexpr int kWordBits = 32;

/// The candidates of a round. Where a few lists may keep many boxes, the rounds are many and little work each.
int round_size(const Shape& lists, const Expr& limit) {
  constexpr int64_t kFewLists = 4;
  constexpr int64_t kManyBoxes = 512;
  return (product(lists).interval().high <= kFewLists && limit.interval().high > kManyBoxes ? 8 : 4) * kWordBits;
}

/// The least two coordinates, then the greatest two.
using Box = std::array<Expr, 4>;

Box box_of(FunctionRef<Expr(int)> corner) { return {corner(0), corner(1), corner(2), corner(3)}; }

Expr as_bit(const Expr& flag, const Expr& bit) { return cast(DType::U32, flag) << cast(DType::U32, bit); }

Expr flag_in(const Expr& word, const Expr& place) {
  return ne((word >> cast(DType::U32, floor_mod(place, kWordBits))) & 1, 0);
}

/// The boxes of each sample and class that pass the threshold, by falling score.
struct Lists {
  /// [batch, classes, longest]
  Tensor places;
  /// I32 [batch, classes]
  Tensor lengths;
};

/// The greatest element of an I32 matrix as a host value, or 0.
Expr read_most(Builder& b, const Tensor& counts) {
  const Tensor most =
      b.reduce(ScalarOp::Max, {}, counts.shape, [&](const Position&, const Position& p) { return counts.at(p); });
  return b.read_ints(most, {0, INT32_MAX})[0];
}

Lists rank_passing(Builder& b, const Tensor& scores, const Expr& threshold) {
  const Shape lists = sublist(scores.shape, 0, 2);
  const Expr& all = scores.shape[2];
  if (!threshold.defined()) return {top_k(b, scores, 2, all, true).places, fill(b, lists, cast(DType::I32, all))};
  const DType type = compute_type(scores.type);
  const auto passes = [&](const Position& p) { return gt(widen(scores.at(p)), cast(type, threshold)); };
  const Tensor lengths = b.reduce(ScalarOp::Add, lists, {all}, [&](const Position& p, const Position& k) {
    return cast(DType::I32, passes(joined(p, k)));
  });
  const Expr longest = min(read_most(b, lengths), all);
  const Tensor passing = b.map(scores.shape, [&](const Position& p) {
    return select(passes(p), widen(scores.at(p)), tensor::identity_of(ScalarOp::Max, type));
  });
  return {top_k(b, passing, 2, longest, true).places, lengths};
}

/// The places of the boxes that are kept so far, [batch, classes, limit], and how many each list has.
struct Survivors {
  Tensor places;
  Tensor counts;
};

/// The candidates of each list from `start` on. Positions start with the sample and the class.
class Round {
 public:
  Round(Builder& b, const Tensor& boxes, const Lists& lists, const Suppression& how, const Expr& start, int capacity)
      : b_(b),
        boxes_(boxes),
        lists_(lists),
        how_(how),
        shape_(lists.lengths.shape),
        start_(start),
        most_words_(capacity / kWordBits),
        size_(clamp(lists.places.shape[2] - start, 1, capacity)),
        words_(ceil_div(size_, kWordBits)) {
    corners_ = b.stored_map(joined(shape_, {4, capacity}),
                            [&](const Position& p) { return corner_of(p, place_of({p[0], p[1], p[3]}), p[2]); });
  }

  /// `most` is the greatest of the counts.
  Survivors settle(const Survivors& kept, const Expr& most) const {
    const Tensors left = walk(find_open(kept, most));
    const auto stays = [&](const Position& p) {
      Expr word = left[0].at({p[0], p[1]});
      for (int w = 1; w < most_words_; ++w) word = select(ge(p[2], w * kWordBits), left[w].at({p[0], p[1]}), word);
      return flag_in(word, p[2]);
    };
    const Tensor ranks = running_count(b_, joined(shape_, {size_}), stays);
    const auto count_to = [&](const Position& p) {
      return kept.counts.at({p[0], p[1]}) + cast(DType::I32, ranks.at(p));
    };
    const Expr limit = cast(DType::I32, kept.places.shape[2]);
    const Tensor places = b_.scatter(
        kept.places, ranks.shape, {}, [](const Expr&, const Expr& update) { return update; },
        [&](const Position& p, const Position&) {
          return tensor::Write{0, replaced(p, 2, cast(DType::Index, count_to(p)) - 1), place_of(p),
                               stays(p) & le(count_to(p), limit)};
        });
    return {places, b_.map(shape_, [&](const Position& p) { return min(count_to(joined(p, {size_ - 1})), limit); })};
  }

 private:
  /// Candidates past the end repeat the last.
  Expr place_of(const Position& p) const { return lists_.places.at({p[0], p[1], start_ + min(p[2], size_ - 1)}); }

  /// Coordinate `k` of a Box.
  Expr corner_of(const Position& p, const Expr& place, const Expr& k) const {
    const Expr first = widen(boxes_.at({p[0], cast(DType::Index, place), floor_mod(k, 2)}));
    const Expr second = widen(boxes_.at({p[0], cast(DType::Index, place), floor_mod(k, 2) + 2}));
    if (how_.has_centers) return select(lt(k, 2), first - second / 2, first + second / 2);
    return select(lt(k, 2), min(first, second), max(first, second));
  }

  Box given_box(const Position& p, const Expr& place) const {
    return box_of([&](int k) { return corner_of(p, place, k); });
  }

  Box candidate(const Position& p, const Expr& place) const {
    return box_of([&](int k) { return corners_.at({p[0], p[1], k, place}); });
  }

  /// A box with a NaN has a NaN for its area, and so overlaps nothing whatever its sides come to.
  Expr overlap(const Box& first, const Box& second) const {
    const auto area = [](const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
    const auto shared_side = [&](int k) {
      const Expr low = select(gt(first[k], second[k]), first[k], second[k]);
      return max(select(lt(first[k + 2], second[k + 2]), first[k + 2], second[k + 2]) - low, 0);
    };
    const Expr shared = shared_side(0) * shared_side(1);
    const Expr ratio = shared / (area(first) + area(second) - shared);
    return gt(shared, 0) & gt(ratio, cast(ratio.type(), how_.most_overlap));
  }

  /// For each word, the flags of the candidates that no survivor of an earlier round overlaps.
  Tensors find_open(const Survivors& kept, const Expr& most) const {
    const Tensor beaten = b_.reduce(ScalarOp::Or, joined(shape_, {most_words_ * kWordBits}), {most},
                                    [&](const Position& p, const Position& k) {
                                      const Box survivor = given_box(p, kept.places.at({p[0], p[1], k[0]}));
                                      const Expr exists = lt(cast(DType::I32, k[0]), kept.counts.at({p[0], p[1]}));
                                      return cast(DType::I32, exists & overlap(survivor, candidate(p, p[2])));
                                    });
    const auto either = [&](const Exprs& first, const Exprs& second) {
      Exprs words;
      for (int w = 0; w < most_words_; ++w) words.push_back(first[w] | second[w]);
      return words;
    };
    const tensor::Fold any{Exprs(most_words_, constant(DType::U32, 0)), either};
    return b_.reduce(shape_, {kWordBits}, any, [&](const Position& p, const Position& bit) {
      Exprs words;
      for (int w = 0; w < most_words_; ++w) {
        const Expr place = w * kWordBits + bit[0];
        const Expr exists = lt(cast(DType::I32, place), lists_.lengths.at(p) - cast(DType::I32, start_));
        words.push_back(as_bit(exists & eq(beaten.at(joined(p, {place})), 0), bit[0]));
      }
      return words;
    });
  }

  /// Each candidate that is still open closes the later ones that it overlaps.
  Tensors walk(const Tensors& open) const {
    const Tensor beats = b_.reduce(ScalarOp::Or, joined(shape_, {words_, words_ * kWordBits}), {kWordBits},
                                   [&](const Position& p, const Position& bit) {
                                     const Expr other = p[2] * kWordBits + bit[0];
                                     const Expr meets = overlap(candidate(p, p[3]), candidate(p, other));
                                     return select(gt(other, p[3]) & meets, as_bit(boolean(true), bit[0]), 0);
                                   });
    return b_.serial(open, shape_, {size_}, [&](const Tensors& now, const Position& p, const Position& step) {
      Exprs words;
      for (const Tensor& word : now) words.push_back(word.at(p));
      const Expr is_open = flag_in(pick(words, floor_div(step[0], kWordBits)), step[0]);
      std::vector<tensor::Write> writes;
      for (int w = 0; w < most_words_; ++w) {
        const Expr closed = beats.at({p[0], p[1], min(w, words_ - 1), step[0]}) & -cast(DType::U32, is_open);
        writes.push_back({w, p, words[w] ^ (words[w] & closed), boolean(true)});
      }
      return writes;
    });
  }

  Builder& b_;
  const Tensor& boxes_;
  const Lists& lists_;
  const Suppression& how_;
  Shape shape_;
  Expr start_;
  int most_words_;
  Expr size_;
  Expr words_;
  /// [batch, classes, 4, candidates]
  Tensor corners_;
};

/// Two host values: the greatest count, and whether some list has both room and candidates from `start` on.
Exprs read_progress(Builder& b, const Lists& lists, const Survivors& kept, const Expr& start) {
  const Tensor progress =
      b.reduce(ScalarOp::Max, {2}, kept.counts.shape, [&](const Position& which, const Position& p) {
        const Expr has_room = lt(kept.counts.at(p), cast(DType::I32, kept.places.shape[2]));
        const Expr goes_on = has_room & gt(lists.lengths.at(p), cast(DType::I32, min(start, INT32_MAX)));
        return select(eq(which[0], 0), kept.counts.at(p), cast(DType::I32, goes_on));
      });
  return b.read_ints(progress, {0, INT32_MAX});
}

}  // namespace

Tensor suppress_overlaps(Builder& b, const Tensor& boxes, const Tensor& scores, const Suppression& how) {
  require_float(boxes, "the boxes");
  require_float(scores, "the scores");
  require_rank(scores, 3, "the scores");
  require_shape(b, boxes, {scores.shape[0], scores.shape[2], 4}, "the boxes");
  b.check(le(scores.shape[2], INT32_MAX), "{} boxes are too many", {scores.shape[2]});
  const Lists lists = rank_passing(b, scores, how.score_threshold);
  const Expr& longest = lists.places.shape[2];
  const Expr limit = min(read_size(b, how.limit), longest);
  const Shape& shape = lists.lengths.shape;
  const int capacity = round_size(shape, limit);

  // The sizes are where the next round starts, and then the progress.
  const tensor::LoopState none{{zeros(b, lists.places.type, joined(shape, {limit})), zeros(b, DType::I32, shape)},
                               {0, 0, min(limit, 1)}};
  const auto proceed = [&](const Exprs& sizes) { return lt(sizes[0], longest) & ne(sizes[2], 0); };
  const tensor::LoopState last = b.loop(none, proceed, [&](const tensor::LoopState& now) {
    const Expr start = max(now.sizes[0], 0);
    const Survivors kept = Round(b, boxes, lists, how, start, capacity)
                               .settle({now.tensors[0], now.tensors[1]}, clamp(now.sizes[1], 0, limit));
    const Expr next = start + capacity;
    return tensor::LoopState{{kept.places, kept.counts}, joined({next}, read_progress(b, lists, kept, next))};
  });

  const Shape filled = joined(shape, {clamp(last.sizes[1], 0, limit)});
  const Tensor offsets = chosen_offsets(
      b, filled, [&](const Position& p) { return lt(cast(DType::I32, p[2]), last.tensors[1].at({p[0], p[1]})); });
  return b.map({offsets.shape[0], 3}, [&](const Position& p) {
    const Position source = delinearize(place_at(offsets, {p[0]}), filled);
    return cast(DType::I64, pick(replaced(source, 2, place_at(last.tensors[0], source)), p[1]));
  });
}

}  // namespace isorun::compiler::ops
