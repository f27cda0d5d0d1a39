#include "compiler/ops/selection.h"

#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/suppression.h"

namespace isorun::compiler::import::onnx {
namespace {

/// Input 0, which without an axis is taken as a list.
Tensor flat_unless_axis(const NodeContext& node) {
  const Tensor& x = node.input(0);
  return node.has("axis") ? x : ops::reshape(node.builder, x, {x.elements()});
}

Outputs top_k(NodeContext& node) {
  const Tensor& x = node.input(0);
  const Expr count = node.opset() < 10 ? Expr(node.integer("k")) : node.read_int(1);
  const ops::Ranking best =
      ops::top_k(node.builder, x, node.axis("axis", -1, x.rank()), count, node.flag("largest", true));
  return Tensors{best.values, ops::convert(node.builder, best.places, DType::I64)};
}

Outputs non_zero(NodeContext& node) { return ops::non_zero(node.builder, node.input(0)); }

Outputs compress(NodeContext& node) {
  const Tensor x = flat_unless_axis(node);
  return ops::compress(node.builder, x, node.input(1), node.axis("axis", 0, x.rank()));
}

Outputs unique(NodeContext& node) {
  const Tensor x = flat_unless_axis(node);
  const ops::Distinct found = ops::unique(node.builder, x, node.axis("axis", 0, x.rank()), node.flag("sorted", true));
  return Tensors{found.parts, found.firsts, found.inverse, found.counts};
}

Outputs non_max_suppression(NodeContext& node) {
  const auto setting = [&](size_t i, const Expr& fallback) {
    return node.has_input(i) && node.input(i).elements().as_int() != 0 ? node.scalar(i) : fallback;
  };
  const ops::Suppression how{.has_centers = node.flag("center_point_box"),
                             .limit = cast(DType::I64, setting(2, 0)),
                             .most_overlap = setting(3, 0),
                             .score_threshold = setting(4, {})};
  return ops::suppress_overlaps(node.builder, node.input(0), node.input(1), how);
}

}  // namespace

void add_selection_operators(Registry& registry) {
  registry.add("TopK", 1, top_k);
  registry.add("NonZero", 9, non_zero);
  registry.add("Compress", 9, compress);
  registry.add("Unique", 11, unique);
  registry.add("NonMaxSuppression", 10, non_max_suppression);
}

}  // namespace isorun::compiler::import::onnx
