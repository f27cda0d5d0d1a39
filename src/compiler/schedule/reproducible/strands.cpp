#include "compiler/schedule/reproducible/strands.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/schedule/ordered/points.h"
#include "format/target/reproducible.h"

namespace isorun::compiler::schedule {
namespace {

/// The terms from `first` on, `count` in number.
struct TermBlock {
  Expr first;
  Expr count;
};

class StrandFolder {
 public:
  StrandFolder(Writer& writer, const Stage& stage, const ExprMap& at, int lanes)
      : writer_(writer), stage_(stage), at_(at), lanes_(lanes), init_(instantiate(stage, at).init) {}

  /// Joins the blocks from left to right. Their results have `lanes`.
  Exprs fold_blocks(int lanes, FunctionRef<Exprs(const TermBlock&)> fold_block) {
    const Expr terms = product(extents_of(stage_.inner));
    if (terms.interval().high <= kBlockLength) return fold_block({0, terms});
    return writer_.fold(ceil_div(terms, kBlockLength), init_, lanes, [&](const Expr& number, const Exprs& before) {
      const Expr first = number * kBlockLength;
      return join(before,
                  fold_block({first, writer_.compute_index(min(terms - first, kBlockLength), kBlockLength + 1)}));
    });
  }

  /// The butterfly's last step joins the even strands with the odd ones, and so on down. This is the fold of the
  /// strands that are `strand` modulo `stride`. Those without a term would be the identity, and are left out.
  Exprs fold_subtree(const TermBlock& block, const Expr& strand, int stride, const Expr& valid) {
    const Expr terms = ceil_div(block.count - strand, stride);
    if (stride == kStrands || terms.interval().high <= 1) {
      return writer_.fold(terms, init_, lanes_, [&](const Expr& i, const Exprs& before) {
        return add_term(before, block.first + strand + i * stride, valid);
      });
    }
    const auto half = [&](const Expr& i) { return fold_subtree(block, strand + i * stride, 2 * stride, valid); };
    if (block.count.as_int().value_or(INT64_MAX) <= most_unrolled(writer_.target())) {
      const Exprs even = half(0);
      return join(even, half(1));
    }
    return writer_.fold(min(terms, 2), init_, lanes_,
                        [&](const Expr& i, const Exprs& before) { return join(before, half(i)); });
  }

  /// Folds all the strands side by side. `strand` differs from lane to lane, or from thread to thread.
  Exprs fold_abreast(const TermBlock& block, const Expr& strand) {
    kernel::Values start = writer_.values(init_);
    for (kernel::Value& value : start) value = writer_.ir().splat(value, lanes_);
    const Expr whole = floor_div(block.count, kStrands);
    const Expr rest = floor_mod(block.count, kStrands);
    const auto fold = [&](const Expr& trips, const Expr& first, const Expr& valid, const Exprs& from) {
      return writer_.fold(trips, from, lanes_, [&](const Expr& i, const Exprs& before) {
        return add_term(before, block.first + (first + i) * kStrands + strand, valid);
      });
    };
    return fold(min(rest, 1), whole, lt(strand, rest), fold(whole, 0, boolean(true), writer_.wrap(start)));
  }

  Exprs join(const Exprs& first, const Exprs& second) {
    return writer_.compute(apply_combiner(stage_.combine, first, second));
  }

 private:
  Exprs add_term(const Exprs& folded, const Expr& place, const Expr& valid) {
    return run_step(writer_, instantiate(stage_, with_flat(at_, stage_.inner, place), valid), folded);
  }

  Writer& writer_;
  const Stage& stage_;
  const ExprMap& at_;
  int lanes_;
  Exprs init_;
};

}  // namespace

bool needs_strands(const Stage& stage, const Target& target) {
  return is_reproducible(target) && !stage.inner.empty() && is_order_sensitive(stage.combine);
}

bool needs_strands(const Rows& group, const Target& target) {
  return std::ranges::any_of(group.stages, [&](const Stage& stage) { return needs_strands(stage, target); });
}

Exprs fold_strands_in_turn(Writer& writer, const Stage& stage, const ExprMap& at, int lanes, const Expr& valid) {
  StrandFolder folder(writer, stage, at, lanes);
  return folder.fold_blocks(lanes, [&](const TermBlock& block) { return folder.fold_subtree(block, 0, 1, valid); });
}

Exprs fold_strands_in_lanes(Writer& writer, const Stage& stage, const ExprMap& at) {
  StrandFolder folder(writer, stage, at, kStrands);
  return folder.fold_blocks(1, [&](const TermBlock& block) {
    return combine_lanes(writer, stage.combine, folder.fold_abreast(block, lane_axis(kStrands)));
  });
}

Exprs fold_strands_in_team(Writer& writer, const Stage& stage, const ExprMap& at, const Expr& member, int spacing) {
  const int threads = writer.ir().kernel().threads;
  const int reach = shuffle_reach(writer);
  std::optional<Tuples> scratch;
  if (kStrands * spacing > reach) scratch.emplace(writer, stage.init, threads);
  const auto exchange = [&](const Exprs& tuple, int distance) {
    if (distance < reach) return shuffle_xor(writer, tuple, distance);
    scratch->store(writer, writer.thread_id(), tuple);
    writer.barrier();
    Exprs other = writer.compute(scratch->load(writer, writer.compute_index(writer.thread_id() ^ distance, threads)));
    writer.barrier();
    return other;
  };

  StrandFolder folder(writer, stage, at, 1);
  return folder.fold_blocks(1, [&](const TermBlock& block) {
    Exprs tuple = folder.fold_abreast(block, member);
    for (int distance = kStrands / 2; distance > 0; distance /= 2) {
      // Both threads put the lower strand on the left.
      const Expr is_lower = eq(floor_mod(floor_div(member, distance), 2), 0);
      const Exprs other = exchange(tuple, distance * spacing);
      Exprs lower;
      Exprs upper;
      for (size_t i = 0; i < tuple.size(); ++i) {
        lower.push_back(select(is_lower, tuple[i], other[i]));
        upper.push_back(select(is_lower, other[i], tuple[i]));
      }
      tuple = folder.join(lower, upper);
    }
    return tuple;
  });
}

}  // namespace isorun::compiler::schedule
