// The attention operators of com.microsoft.
#include <functional>

#include "compiler/import/generation/generate_entry.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/attention.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

void refuse_if(bool is_used, std::string_view what) {
  if (is_used) user_error("{} is not supported; export the model without it", what);
}

/// `mask` holds each sample's number of keys, perhaps followed by each one's first key; or flags for each sample and
/// key; or for each sample, query and key.
Tensor apply_key_mask(const NodeContext& node, const Tensor& scores, const Tensor& mask) {
  if (!mask.defined()) return scores;
  Builder& b = node.builder;
  ops::require_integer(mask, "the mask");
  const double penalty = node.real("mask_filter_value", -10000);
  const Expr& batch = scores.shape[0];
  if (mask.rank() == 1) {
    // The longest form goes on with the offsets of packed samples, which say nothing more.
    const Expr has_starts = eq(mask.shape[0], batch * 2);
    b.check(eq(mask.shape[0], batch) | has_starts | eq(mask.shape[0], batch * 3 + 2),
            "a mask of {} elements does not fit {} samples", {mask.shape[0], batch});
    const auto is_seen = [&](const Position& p) {
      const Expr key = cast(mask.type, p[3]);
      return lt(key, mask.at({p[0]})) & ge(key, mask.at({batch + p[0]}, has_starts));
    };
    return ops::hide_scores(b, scores, is_seen, penalty);
  }
  if (mask.rank() != 2) ops::require_rank(mask, 3, "the mask");
  const Tensor flags =
      ops::broadcast_to(b, ops::unsqueeze(b, mask, mask.rank() == 2 ? Exprs{1, 2} : Exprs{1}), scores.shape);
  return ops::hide_scores(b, scores, [&](const Position& p) { return gt(flags.at(p), 0); }, penalty);
}

/// What Attention and MultiHeadAttention do with split heads. The keys and values start with `past` cached ones.
Tensor attend(const NodeContext& node, const Tensors& qkv, const Expr& past, const Tensor& mask, const Tensor& bias) {
  Builder& b = node.builder;
  Tensor scores = ops::attention_scores(b, qkv[0], qkv[1], node.real("scale", 0));
  scores = ops::add_score_bias(b, apply_key_mask(node, scores, mask), bias);
  if (node.flag("unidirectional")) {
    // As in ONNX Runtime, the last query sees every key, even if there are more new keys than queries. The penalty is
    // finite, as the mask's is, so that a row of padding is not NaN.
    const Expr queries = scores.shape[2];
    const bool has_more_keys = !ops::proves(b, le(scores.shape[3], past + queries));
    const auto is_seen = [&](const Position& p) {
      return le(p[3], p[2] + past) | (has_more_keys ? eq(p[2], queries - 1) : boolean(false));
    };
    scores = b.map(scores.shape, [&](const Position& p) {
      return select(is_seen(p), scores.at(p), constant(scores.type, std::numeric_limits<float>::lowest()));
    });
  }
  return ops::merge_heads(b, ops::mix_values(b, ops::attention_weights(b, scores), qkv[2]));
}

/// A cache after a node has added to it.
struct Cache {
  Tensor present;
  /// The rows that are in use, and how many of them were so before.
  Tensor filled;
  Expr past;
};

/// Adds `fresh` to `past`, along the last dimension but one. With `count`, the number of rows in use, past and present
/// have one shape.
Cache add_to_cache(Builder& b, const Tensor& past, const Tensor& fresh, const Expr& count) {
  ops::require_rank(past, fresh.rank(), "the past");
  const int along = past.rank() - 2;
  if (!count.defined()) {
    const Tensor present = ops::concat(b, {past, fresh}, along);
    return {present, present, past.shape[along]};
  }
  b.check(ge(count, 0) & le(count + fresh.shape[along], past.shape[along]),
          "a cache of {} rows cannot hold {} past and {} new tokens", {past.shape[along], count, fresh.shape[along]});
  const Expr start = clamp(count, 0, kMaxExtent);
  const Tensor present = ops::write_cache(b, past, fresh, [&](const Position&) { return start; });
  return {present, ops::slice_axis(b, present, along, {0, start + fresh.shape[along]}), start};
}

/// The rest of Attention and QAttention, once the input has been multiplied by the weights into `sums`.
Tensors attend_projected(const NodeContext& node, const Tensor& sums, DType type, const Tensor& mask,
                         const Tensor& cache, const Tensor& bias, const Expr& cached = {}) {
  Builder& b = node.builder;
  refuse_if(node.flag("past_present_share_buffer") && !cached.defined(),
            "past_present_share_buffer without past_sequence_length");
  refuse_if(node.flag("do_rotary"), "do_rotary");
  ops::require_rank(node.input(0), 3, "the input");
  ops::require_rank(node.input(1), 2, "the weights");
  const Tensor projected = ops::convert(b, ops::add_bias(b, sums, node.optional_input(2)), type);
  const Ints sizes = node.integers("qkv_hidden_sizes", {});
  if (!sizes.empty() && sizes.size() != 3) user_error("there must be three hidden sizes, not {}", sizes.size());
  Tensors qkv = ops::split(b, projected, 2, sizes.empty() ? Exprs(3, floor_div(sums.shape[2], 3)) : to_exprs(sizes));
  for (Tensor& part : qkv) part = ops::split_heads(b, part, node.integer("num_heads"));

  if (!cache.defined()) {
    Tensors results{attend(node, qkv, 0, mask, bias)};
    if (node.wants_output(1)) results.push_back(ops::stack(b, {qkv[1], qkv[2]}, 0));
    return results;
  }
  ops::require_rank(cache, 5, "the past");
  ops::require_shape(b, cache, ops::inserted(ops::replaced(qkv[1].shape, 2, cache.shape[3]), 0, 2), "the past");
  const Cache both = add_to_cache(b, cache, ops::stack(b, {qkv[1], qkv[2]}, 0), cached);
  for (int k = 1; k < 3; ++k) qkv[k] = ops::take(b, both.filled, 0, k - 1);
  return {attend(node, qkv, both.past, mask, bias), both.present};
}

Outputs microsoft_attention(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_same_type({x, node.input(1)});
  const Expr cached = node.flag("past_present_share_buffer") && node.has_input(6) ? node.read_int(6) : Expr();
  return attend_projected(node, ops::matmul_sums(node.builder, x, node.input(1)), x.type, node.optional_input(3),
                          node.optional_input(4), node.optional_input(5), cached);
}

Outputs quantized_attention(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor x = ops::centered(b, node.input(0), node.optional_input(6));
  const Tensor sums = ops::matmul_sums(b, x, ops::centered(b, node.input(1), node.optional_input(7)));
  return attend_projected(node, ops::rescale(b, sums, node.input(3), node.input(4)), node.input(3).type,
                          node.optional_input(5), node.optional_input(8), {});
}

/// Queries, keys and values with split heads, from any of the forms that MultiHeadAttention takes them in.
Tensors multi_head_operands(const NodeContext& node) {
  Builder& b = node.builder;
  const auto unpack = [&](const Tensor& packed, int count, Tensors& parts) {
    ops::require_equal(b, packed.shape[3], count, "the number of packed tensors and dimension 3");
    for (int k = 0; k < count; ++k) {
      parts.push_back(ops::merge_heads(b, ops::transpose(b, ops::take(b, packed, 3, k), {0, 2, 1, 3})));
    }
  };
  Tensors qkv;
  for (size_t i = 0; qkv.size() < 3; ++i) {
    if (node.input(i).rank() == 5) {
      unpack(node.input(i), 3 - static_cast<int>(i), qkv);
    } else {
      qkv.push_back(node.input(i));
    }
  }
  Expr offset = 0;
  for (Tensor& part : qkv) {
    // Keys and values that come with their heads apart were projected earlier, bias and all.
    if (part.rank() == 4) continue;
    ops::require_rank(part, 3, "the queries, keys and values");
    if (node.has_input(3)) {
      const Tensor& bias = node.input(3);
      ops::require_rank(bias, 1, "the bias");
      b.check(le(offset + part.shape[2], bias.shape[0]), "a bias of {} elements is too short", {bias.shape[0]});
      part = ops::add_bias(b, part, ops::slice_axis(b, bias, 0, {offset, part.shape[2]}));
      offset = offset + part.shape[2];
    }
    part = ops::split_heads(b, part, node.integer("num_heads"));
  }
  return qkv;
}

/// The rows of `cache` as each beam sees them. `origins`, [batch, beams, rows], names the beam that wrote each past
/// one.
Tensor follow_beams(Builder& b, const Cache& cache, const Tensor& origins) {
  ops::require_integer(origins, "cache_indirection");
  ops::require_rank(origins, 3, "cache_indirection");
  const Expr& beams = origins.shape[1];
  ops::require_equal(b, origins.shape[0] * beams, cache.filled.shape[0], "the number of beams and the batch size");
  b.check(le(cache.past, origins.shape[2]), "cache_indirection covers {} of {} rows", {origins.shape[2], cache.past});
  ops::check_between(b, ops::slice_axis(b, origins, 2, {0, cache.past}), 0, beams - 1, "beam");
  return b.map(cache.filled.shape, [&](const Position& p) {
    const Expr is_past = lt(p[2], cache.past);
    const Expr sample = floor_div(p[0], beams);
    const Expr origin = ops::safe_index(origins.at({sample, floor_mod(p[0], beams), p[2]}, is_past), beams);
    return cache.filled.at(ops::replaced(p, 0, select(is_past, sample * beams + origin, p[0])));
  });
}

Outputs multi_head_attention(NodeContext& node) {
  refuse_if(node.wants_output(3), "the output qk");
  Tensors qkv = multi_head_operands(node);
  Tensors present = {qkv[1], qkv[2]};
  Expr past = 0;
  for (int k = 1; k < 3; ++k) {
    if (!node.has_input(5 + k)) continue;
    const Cache cache =
        add_to_cache(node.builder, node.input(5 + k), qkv[k], node.has_input(8) ? node.read_int(8) : Expr());
    present[k - 1] = cache.present;
    qkv[k] = node.has_input(9) ? follow_beams(node.builder, cache, node.input(9)) : cache.filled;
    past = cache.past;
  }
  return Tensors{attend(node, qkv, past, node.optional_input(4), node.optional_input(5)), present[0], present[1]};
}

/// Token positions over `shape`, [batch or 1, length]. They stay an expression of the model's own tensors, so that
/// every layer's check of them is the same one.
struct Positions {
  Shape shape;
  std::function<Expr(const Position&)> at;
};

/// `x` turned by the first `pairs` angles in the rows of the caches that `positions` name.
Tensor rotate_at(Builder& b, const Tensor& x, const Positions& positions, const Tensors& caches, const Expr& pairs,
                 bool interleaved) {
  const Tensor places = b.map(positions.shape, positions.at);
  const auto rows = [&](const Tensor& cache) {
    ops::require_rank(cache, 2, "each cache");
    b.check(ge(pairs, 0) & le(pairs, cache.shape[1]), "the caches hold {} angles, not {}", {cache.shape[1], pairs});
    const auto judge = [&](const Position& p) {
      return tensor::Verdict{ops::is_between(positions.at(p), 0, cache.shape[0] - 1), positions.at(p)};
    };
    b.check_elements(positions.shape, judge, "position {} is out of range for a rotary table of {} rows",
                     {cache.shape[0]});
    return ops::gather(b, ops::slice_axis(b, cache, 1, {0, pairs}), places, 0, ops::Bounds::Unchecked);
  };
  const Tensor cosines = rows(caches[0]);
  return ops::rotate_pairs(b, x, cosines, rows(caches[1]), interleaved);
}

/// A single position is that of the first of `length` tokens, and so is the first of all where `counts_on` holds.
Positions every_position(Builder& b, const Tensor& given, const Expr& length, const Expr& counts_on = boolean(false)) {
  ops::require_integer(given, "the positions");
  const auto after = [](const Expr& first, const Position& p) { return first + cast(first.type(), p[1]); };
  if (given.rank() == 2) {
    return {given.shape, [=](const Position& p) { return select(counts_on, after(given.at({0, 0}), p), given.at(p)); }};
  }
  const Expr first = ops::only_element(b, given, "the first position");
  return {{1, length}, [=](const Position& p) { return after(first, p); }};
}

Expr rotary_pairs(const NodeContext& node) {
  ops::require_rank(node.input(2), 2, "each cache");
  const int64_t width = node.integer("rotary_embedding_dim", 0);
  if (width < 0) user_error("rotary_embedding_dim is negative: {}", width);
  return width == 0 ? node.input(2).shape[1] : width / 2;
}

/// Input 0 with its heads apart.
Tensor rotary_heads(const NodeContext& node) {
  refuse_if(node.flag("is_packed_batching"), "is_packed_batching");
  const Tensor& x = node.input(0);
  const int64_t heads = node.integer("num_heads", 0);
  if (x.rank() == 4) return x;
  ops::require_rank(x, 3, "the input");
  return ops::split_heads(node.builder, x, heads > 0 ? heads : floor_div(x.shape[2], max(rotary_pairs(node) * 2, 1)));
}

Outputs microsoft_rotary_embedding(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor x = rotary_heads(node);
  const Tensor turned = rotate_at(b, x, every_position(b, node.input(1), x.shape[2]), {node.input(2), node.input(3)},
                                  rotary_pairs(node), node.flag("interleaved"));
  return node.input(0).rank() == 4 ? turned : ops::merge_heads(b, turned);
}

/// Which of the three positions of a token, in time, height and width, turns pair number `pair`.
Expr position_stream(const NodeContext& node, const Expr& pair) {
  const Exprs sizes = ops::checked_shape(node.builder, to_exprs(node.per_axis("mrope_section", 3, 0)));
  if (!node.flag("mrope_layout")) return select(lt(pair, sizes[0]), 0, select(lt(pair, sizes[0] + sizes[1]), 1, 2));
  const Expr turn = floor_mod(pair, 3);
  return select(lt(pair, ops::pick(sizes, turn) * 3), turn, 0);
}

Outputs multimodal_rotary_embedding(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor x = rotary_heads(node);
  const Tensor& positions = node.input(1);
  ops::require_integer(positions, "the positions");
  ops::require_shape(b, positions, {3, x.shape[0], x.shape[2]}, "the positions");
  const Expr pairs = rotary_pairs(node);
  const double scale = node.real("scale", 1);
  const auto angles = [&](const Tensor& cache) {
    ops::require_shape(b, cache, node.input(2).shape, "each cache");
    b.check(le(pairs, cache.shape[1]) & gt(cache.shape[0], 0), "the caches do not hold {} angles", {pairs});
    return b.map({x.shape[0], x.shape[2], pairs}, [&](const Position& p) {
      const Expr row = ops::safe_index(positions.at({position_stream(node, p[2]), p[0], p[1]}), cache.shape[0]);
      return ops::widen(cache.at({row, p[2]})) * constant(compute_type(cache.type), scale);
    });
  };
  ops::check_between(b, positions, 0, node.input(2).shape[0] - 1, "position");
  const Tensor cosines = angles(node.input(2));
  const Tensor turned = ops::rotate_pairs(b, x, cosines, angles(node.input(3)), node.flag("interleaved"));
  return node.input(0).rank() == 4 ? turned : ops::merge_heads(b, turned);
}

/// GroupQueryAttention, where each sample has its own number of cached tokens in a cache that may have room to spare.
class GroupQuery {
 public:
  explicit GroupQuery(const NodeContext& node)
      : node_(node),
        b_(node.builder),
        step_(node.decoder_step()),
        qkv_(operands()),
        slides_(node.flag("sliding_window_cache") && step_ == nullptr) {
    const Shape& shape = qkv_[0].shape;
    if (step_ != nullptr) {
      follow_step();
      return;
    }
    const Expr total = node.read_int(6);
    b_.check(ge(total, shape[2]), "a total length of {} is less than the {} new tokens", {total, shape[2]});
    const Expr cached = node.has_input(3) ? past(3).shape[2] : 0;
    // A layer that shares another's cache adds nothing to it: the queries' own rows are there already.
    added_ = ops::likely(b_, eq(qkv_[1].shape[2], shape[2])) ? shape[2] : qkv_[1].shape[2];
    b_.check(eq(added_, shape[2]) | (eq(added_, 0) & boolean(node.has_input(3) && !slides_)),
             "there are {} new keys for {} queries", {added_, shape[2]});
    if (slides_) {
      b_.check(gt(window(), 0) & ge(cached, window()), "a cache of {} rows cannot hold a window of {}",
               {cached, window()});
      total_ = capacity_ = cached + shape[2];
    } else {
      b_.check(le(total, cached + added_), "a total length of {} is more than the {} cached and {} new tokens",
               {total, cached, added_});
      total_ = clamp(total, 0, kMaxExtent);
      capacity_ = node.has_input(3) ? max(total, cached) : total;
    }
    is_first_prompt_ = eq(total, shape[2]);
    ops::require_type(node.input(5), DType::I32, "seqlens_k");
    ops::require_equal(b_, node.input(5).elements(), shape[0], "the size of seqlens_k and the batch size");
    lasts_ = ops::reshape(b_, node.input(5), {shape[0]});
    ops::check_between(b_, lasts_, select(is_first_prompt_, 0, shape[2] - 1), total - 1, "seqlens_k");
    room_ = slides_ ? total - shape[2] : node.has_input(3) ? min(cached + added_ - shape[2], total - shape[2]) : 0;
    starts_ =
        ops::unary(b_, lasts_, [&](const Expr& last) { return start_before(last) - evicted(start_before(last)); });
  }

  Tensors lower() const {
    const Tensors cache = remembered(rotated(normalized(qkv_[1], 15)), qkv_[2]);
    const Tensor& keys = cache[0];
    const Tensor& values = cache[1];
    Tensor scores = ops::attention_scores(b_, rotated(normalized(qkv_[0], 14)), filled(keys), node_.real("scale", 0));
    scores = ops::add_score_bias(b_, ops::soft_cap(b_, scores, node_.real("softcap", 0)), bias());
    scores = ops::hide_scores(b_, scores, [&](const Position& p) { return is_seen(p); });
    const bool has_zero_sinks = !node_.has_input(11) && node_.integer("smooth_softmax", 0) == 1;
    const Tensor sinks = has_zero_sinks ? ops::zeros(b_, scores.type, {scores.shape[1]}) : node_.optional_input(11);
    const auto is_filled = [&](const Position& p) {
      return node_.has_input(3) ? lt(p[2], start(p) + qkv_[0].shape[2]) : boolean(true);
    };
    return {
        ops::merge_heads(b_, ops::mix_values(b_, ops::attention_weights(b_, scores, sinks), filled(values), is_filled)),
        slid(keys), slid(values)};
  }

 private:
  /// A step of generation says where the tokens go, and the graph's own sums over its mask are left unread.
  void follow_step() {
    for (const size_t unread : {5, 6}) ops::require_integer(node_.input(unread), "the lengths");
    added_ = ops::require_equal(b_, qkv_[0].shape[2], step_->sequence(), "the numbers of queries and of tokens");
    ops::require_equal(b_, qkv_[0].shape[0], step_->batch(), "the batch sizes");
    total_ = capacity_ = step_->context();
    room_ = total_ - added_;
    is_first_prompt_ = boolean(false);
    lasts_ =
        b_.map({step_->batch()}, [&](const Position& p) { return cast(DType::I32, step_->start(p[0]) + added_ - 1); });
  }

  Tensors remembered(const Tensor& keys, const Tensor& values) const {
    if (step_ == nullptr) return {updated(3, keys), updated(4, values)};
    for (const Tensor& fresh : {keys, values}) {
      ops::require_same_type({past(3), past(4), fresh});
      for (const size_t i : {3, 4})
        ops::require_shape(b_, fresh, ops::replaced(past(i).shape, 2, added_), "the keys and values");
    }
    return step_->write(b_, {past(3), past(4)}, {keys, values});
  }

  Tensors operands() const {
    const int64_t heads = node_.integer("num_heads");
    const int64_t shared = node_.integer("kv_num_heads");
    if (node_.has_input(1)) {
      return {ops::split_heads(b_, node_.input(0), heads), ops::split_heads(b_, node_.input(1), shared),
              ops::split_heads(b_, node_.input(2), shared)};
    }
    if (std::max(heads, shared) > INT32_MAX || std::min(heads, shared) < 1)
      user_error("the numbers of heads are out of range");
    return ops::split(b_, ops::split_heads(b_, node_.input(0), heads + 2 * shared), 1, {heads, shared, shared});
  }

  const Tensor& past(size_t i) const {
    ops::require_rank(node_.input(i), 4, "the past");
    return node_.input(i);
  }

  /// In a first prompt every sample starts at 0, and shorter ones are padded at the end.
  Expr start_before(const Expr& last) const {
    const Expr first = max(last, 0) - cast(DType::I32, qkv_[0].shape[2] - 1);
    return select(is_first_prompt_, 0, clamp(first, 0, cast(DType::I32, room_)));
  }

  Expr start(const Position& p) const {
    return step_ != nullptr ? step_->start(p[0]) : cast(DType::Index, starts_.at({p[0]}));
  }

  int64_t window() const { return std::min<int64_t>(node_.integer("local_window_size", -1), INT32_MAX); }

  /// How many of the first `count` tokens, an I32, have left the cache. A full one that slides drops all that lie
  /// before the next token's window.
  Expr evicted(const Expr& count) const {
    if (!slides_) return int_constant(DType::I32, 0);
    const Expr rows = cast(DType::I32, past(3).shape[2]);
    const Expr step = rows - window() + 1;
    return round_up(max(count - rows, 0), step);
  }

  /// The position of the token in a sample's first row.
  Expr origin(const Position& p) const { return cast(DType::Index, evicted(start_before(lasts_.at({p[0]})))); }

  /// What stays of `rows`, the cached ones and then the new ones.
  Tensor slid(const Tensor& rows) const {
    if (!slides_) return rows;
    return b_.map(ops::replaced(rows.shape, 2, past(3).shape[2]), [&](const Position& p) {
      const Expr count = max(lasts_.at({p[0]}), 0) + 1;
      const Expr position = cast(DType::Index, evicted(count)) + p[2];
      const Expr row = position - origin(p);
      return rows.at(ops::replaced(p, 2, row), lt(position, cast(DType::Index, count)) & in_range(row, capacity_));
    });
  }

  /// Each head over its root mean square, if input `i` gives weights for that.
  Tensor normalized(const Tensor& x, size_t i) const {
    if (!node_.has_input(i)) return x;
    const auto shared = static_cast<float>(node_.real("qk_norm_epsilon", 1e-6f));
    return ops::rms_norm(b_, x, {3}, node_.input(i), node_.real(i == 14 ? "q_norm_epsilon" : "k_norm_epsilon", shared))
        .result;
  }

  Tensor rotated(const Tensor& x) const {
    if (!node_.flag("do_rotary")) return x;
    ops::require_rank(node_.input(7), 2, "each cache");
    if (step_ != nullptr && !node_.has_input(9)) {
      ops::require_shape(b_, node_.input(8), node_.input(7).shape, "each cache");
      const Tensor cosines = step_->at_positions(b_, node_.input(7));
      return ops::rotate_pairs(b_, x, cosines, step_->at_positions(b_, node_.input(8)),
                               node_.flag("rotary_interleaved"));
    }
    const auto in_cache = [&](const Position& p) { return start_before(lasts_.at({p[0]})) + cast(DType::I32, p[1]); };
    Positions positions = node_.has_input(9) ? every_position(b_, node_.input(9), x.shape[2], is_first_prompt_)
                                             : Positions{{x.shape[0], x.shape[2]}, in_cache};
    if (x.shape[2] != qkv_[0].shape[2]) positions.shape[1] = min(positions.shape[1], x.shape[2]);
    return rotate_at(b_, x, positions, {node_.input(7), node_.input(8)}, node_.input(7).shape[1],
                     node_.flag("rotary_interleaved"));
  }

  Tensor filled(const Tensor& cache) const { return ops::slice_axis(b_, cache, 2, {0, total_}); }

  /// The cached rows of input `i`, then `fresh`. The rest are zeros, or stay as they are in a cache that is updated in
  /// place.
  Tensor updated(size_t i, const Tensor& fresh) const {
    ops::require_shape(b_, fresh, {qkv_[0].shape[0], fresh.shape[1], added_, fresh.shape[3]}, "the keys and values");
    const Shape shape = ops::replaced(fresh.shape, 2, capacity_);
    if (!node_.has_input(3))
      return b_.map(shape, [&](const Position& p) { return fresh.at(p, lt(p[2], fresh.shape[2])); });
    ops::require_same_type({past(i), fresh});
    ops::require_shape(b_, past(i), ops::replaced(fresh.shape, 2, past(3).shape[2]), "the past");
    const auto old = [&](const Position& p) { return past(i).at(p, lt(p[2], start(p) + qkv_[0].shape[2] - added_)); };
    const Shape longer = ops::replaced(past(i).shape, 2, capacity_);
    const Tensor kept = slides_ ? b_.map(longer, old) : b_.grow(past(i), 2, longer, old);
    return ops::write_cache(b_, kept, fresh, [&](const Position& p) { return start(p); });
  }

  Tensor bias() const {
    if (!node_.has_input(10)) return {};
    const Tensor& given = node_.input(10);
    ops::require_rank(given, 4, "the attention bias");
    const Shape shape = ops::replaced(given.shape, 3, total_);
    const Shape each = slides_ ? ops::replaced(shape, 0, qkv_[0].shape[0]) : shape;
    ops::require_broadcastable(b_, shape, each);
    return b_.map(each, [&](const Position& p) {
      const Expr column = p[3] + origin(p);
      return given.at(ops::replaced(ops::broadcast_position(b_, shape, each, p), 3, column),
                      lt(column, given.shape[3]));
    });
  }

  Expr is_seen(const Position& p) const {
    const Expr query = start(p) + p[2];
    const Expr is_near = window() > 0 ? gt(p[3], query - window()) : boolean(true);
    return is_near & (node_.flag("causal", true) ? le(p[3], query) : le(cast(DType::I32, p[3]), lasts_.at({p[0]})));
  }

  const NodeContext& node_;
  Builder& b_;
  /// Null but in a language model's entry point "generate".
  const DecoderStep* step_;
  Tensors qkv_;
  /// Whether the cache holds only the latest tokens. Rows are then counted from the first that it holds.
  bool slides_;
  /// The rows that this node adds to the cache.
  Expr added_;
  /// The rows that the longest sample has in use, and those of the present cache.
  Expr total_;
  Expr capacity_;
  Expr is_first_prompt_;
  /// The last place at which the new tokens can start.
  Expr room_;
  /// I32 [batch]: the position of each sample's last token, and the row of its first new one.
  Tensor lasts_;
  Tensor starts_;
};

Outputs group_query_attention(NodeContext& node) {
  const bool is_quantized = node.text("k_quant_type", "NONE") != "NONE" || node.text("v_quant_type", "NONE") != "NONE";
  refuse_if(is_quantized || node.has_input(12) || node.has_input(13), "a quantised cache");
  refuse_if(node.has_input(16), "query_seqlens");

  refuse_if(node.wants_output(3), "the output output_qk");
  return GroupQuery(node).lower();
}

}  // namespace

void add_fused_attention_operators(Registry& registry) {
  registry.add("com.microsoft", "Attention", 1, microsoft_attention);
  registry.add("com.microsoft", "QAttention", 1, quantized_attention);
  registry.add("com.microsoft", "MultiHeadAttention", 1, multi_head_attention);
  registry.add("com.microsoft", "GroupQueryAttention", 1, group_query_attention);
  registry.add("com.microsoft", "RotaryEmbedding", 1, microsoft_rotary_embedding);
  registry.add("com.microsoft", "MRotaryEmbedding", 1, multimodal_rotary_embedding);
}

}  // namespace isorun::compiler::import::onnx
