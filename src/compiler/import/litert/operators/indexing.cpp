// Operators whose positions come from data.
#include "compiler/ops/indexing.h"

#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/slices.h"

namespace isorun::compiler::import::litert {
namespace {

constexpr ops::Bounds kBounds = ops::Bounds::FromStart;

Outputs gather(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Tensor& indices = node.input(1);
  const int axis = ops::normalize_axis(node.settings.axis, x.rank());
  const int shared = node.settings.batch_rank + (node.settings.batch_rank < 0 ? indices.rank() : 0);
  if (shared == 0) return ops::gather(b, x, indices, axis, kBounds);
  if (shared < 0 || shared > std::min(axis, indices.rank())) user_error("it cannot have {} batch dimensions", shared);
  // The batch dimensions, then the indexed one, go in front of those in between.
  const Tensor coordinates = ops::unsqueeze(b, indices, {-1});
  Tensor result = ops::gather_nd(b, ops::move_axis(b, x, axis, shared), coordinates, shared, kBounds);
  for (int d = 0; d < axis - shared; ++d) result = ops::move_axis(b, result, indices.rank() + d, shared + d);
  return result;
}

/// Quantised rows are looked up first, so that the table keeps its size.
Outputs embedding_lookup(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& ids = node.input(0);
  ops::require_rank(ids, 1, "the indices");
  ops::require_min_rank(node.input(1), 2, "the table");
  const Tensor rows = ops::gather(b, node.input(1), ids, 0, kBounds);
  if (node.input_info(1).blocks) {
    return ops::dequantize(b, rows, {ops::gather(b, node.block_scales(1), ids, 0, kBounds)}, node.output_type());
  }
  if (!node.is_quantized(1) || !is_float(node.output_type())) return rows;
  // LiteRT reads the elements as signed, and takes no zero point.
  Tensor scale = quantization_of(b, node.input_info(1)).scale;
  if (scale.rank() == rows.rank()) scale = ops::gather(b, scale, ids, 0, kBounds);
  return ops::dequantize(b, rows.type == DType::U8 ? ops::convert(b, rows, DType::I8) : rows, {scale},
                         node.output_type());
}

Outputs scatter_nd(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor base = ops::zeros(b, node.input(1).type, ops::checked_shape(b, node.read_ints(2)));
  return ops::scatter_nd(b, base, node.input(0), node.input(1), ops::Update::Add, kBounds);
}

Outputs sparse_to_dense(NodeContext& node) {
  Builder& b = node.builder;
  Tensor indices = node.input(0);
  while (indices.rank() < 2) indices = ops::unsqueeze(b, indices, {-1});
  const Tensor base = ops::fill(b, ops::checked_shape(b, node.read_ints(1)), node.scalar(3));
  return ops::scatter_nd(b, base, indices, ops::broadcast_to(b, node.input(2), {indices.shape[0]}),
                         ops::Update::Replace, kBounds);
}

/// Parts with a negative segment are dropped.
Tensor fold_segments(const NodeContext& node, const Expr& count, ops::Update how, const Expr& initial) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Tensor& ids = node.input(1);
  ops::require_number(x, "the input");
  ops::require_type(ids, DType::I32, "the segments");
  ops::require_min_rank(x, ids.rank(), "the input");
  const Tensor base = ops::fill(b, ops::inserted(ops::sublist(x.shape, ids.rank()), 0, count), initial);
  const auto judge = [&](const Position& p) {
    return tensor::Verdict{ops::is_between(ids.at(p), INT32_MIN, count - 1), ids.at(p)};
  };
  b.check_elements(ids.shape, judge, "segment {} is out of range: there are {}", {count});
  const Tensor targets = ops::unary(b, ids, [](const Expr& id) { return select(lt(id, 0), i32(INT32_MAX), id); });
  return ops::scatter_nd(b, base, ops::unsqueeze(b, targets, {-1}), x, how, ops::Bounds::Unchecked);
}

Outputs segment_sum(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& ids = node.input(1);
  ops::require_type(ids, DType::I32, "the segments");
  const Tensor last =
      b.reduce(ScalarOp::Max, {}, ids.shape, [&](const Position&, const Position& p) { return ids.at(p); });
  const Expr count = ops::read_size(b, ops::only_element(b, last, "the last segment") + 1);
  return fold_segments(node, count, ops::Update::Add, constant(node.input(0).type, 0));
}

template <ops::Update kHow>
Outputs unsorted_segments(NodeContext& node) {
  const DType type = node.input(0).type;
  Expr initial = constant(type, kHow == ops::Update::Mul ? 1 : 0);
  // An empty segment gets the type's last finite value.
  const Bits finite = is_float(type) ? 1 : 0;
  if (kHow == ops::Update::Max) initial = constant_bits(type, lowest_value(type) - finite);
  if (kHow == ops::Update::Min) initial = constant_bits(type, highest_value(type) - finite);
  return fold_segments(node, ops::checked_shape(node.builder, {node.read_int(2)})[0], kHow, initial);
}

Outputs dynamic_update_slice(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_integer(node.input(2), "the starts");
  ops::require_shape(node.builder, node.input(2), {x.rank()}, "the starts");
  Tensors starts;
  for (int d = 0; d < x.rank(); ++d) starts.push_back(ops::take(node.builder, node.input(2), 0, d));
  return ops::write_block(node.builder, x, starts, node.input(1));
}

Outputs reverse_sequences(NodeContext& node) {
  const Tensor& x = node.input(0);
  return ops::reverse_sequences(node.builder, x, node.input(1), ops::normalize_axis(node.settings.batch_axis, x.rank()),
                                ops::normalize_axis(node.settings.axis, x.rank()));
}

}  // namespace

void add_indexing_operators(Registry& registry) {
  using enum Treatment;
  registry.add("GATHER", Opaque, gather);
  registry.add("GATHER_ND", Opaque, [](NodeContext& node) -> Outputs {
    return ops::gather_nd(node.builder, node.input(0), node.input(1), 0, kBounds);
  });
  registry.add("EMBEDDING_LOOKUP", Quantized, embedding_lookup);
  registry.add("SCATTER_ND", Stored, scatter_nd);
  registry.add("SPARSE_TO_DENSE", Opaque, sparse_to_dense);
  registry.add("SEGMENT_SUM", Stored, segment_sum);
  registry.add("UNSORTED_SEGMENT_SUM", Stored, unsorted_segments<ops::Update::Add>);
  registry.add("UNSORTED_SEGMENT_PROD", Stored, unsorted_segments<ops::Update::Mul>);
  registry.add("UNSORTED_SEGMENT_MAX", Stored, unsorted_segments<ops::Update::Max>);
  registry.add("UNSORTED_SEGMENT_MIN", Stored, unsorted_segments<ops::Update::Min>);
  registry.add("DYNAMIC_UPDATE_SLICE", Opaque, dynamic_update_slice);
  registry.add("REVERSE_SEQUENCE", Opaque, reverse_sequences);
}

}  // namespace isorun::compiler::import::litert
