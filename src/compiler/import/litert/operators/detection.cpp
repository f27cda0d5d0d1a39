// Non-maximum suppression. The results have fixed sizes, and are filled up with zeros.

#include <cmath>

#include "compiler/import/litert/custom_options.h"
#include "compiler/import/litert/quantized.h"
#include "compiler/import/litert/registry.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/selection.h"
#include "compiler/ops/suppression.h"

namespace isorun::compiler::import::litert {
namespace {

/// `x` with its first dimension filled up to `size`.
Tensor filled_up(Builder& b, const Tensor& x, const Expr& size) {
  return b.map(ops::replaced(x.shape, 0, size), [&](const Position& p) { return x.at(p, lt(p[0], x.shape[0])); });
}

/// The kept boxes of each class, by falling score.
struct Kept {
  Tensor classes;
  Tensor boxes;
};

/// `boxes` are [count, 4] and `scores` [classes, count].
Kept suppress(Builder& b, const Tensor& boxes, const Tensor& scores, const ops::Suppression& how) {
  const Tensor kept = ops::suppress_overlaps(b, ops::unsqueeze(b, boxes, {0}), ops::unsqueeze(b, scores, {0}), how);
  return {ops::take(b, kept, 1, 1), ops::take(b, kept, 1, 2)};
}

template <bool kGivesScores>
Outputs non_max_suppression(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& scores = node.input(1);
  for (const size_t i : {0, 1, 3, 4}) ops::require_type(node.input(i), DType::F32, isorun::format("input {}", i));
  if (kGivesScores && node.scalar(5) != constant(DType::F32, 0)) {
    user_error("soft suppression is not supported: its sigma must be the constant 0");
  }
  const Expr limit = ops::checked_shape(b, {node.read_int(2)})[0];
  // An overlap that equals the threshold suppresses too.
  const Expr just_below = bitcast(DType::F32, max(bitcast(DType::I32, node.scalar(3)) - 1, 0));
  const ops::Suppression how{false, cast(DType::I64, limit), just_below, node.scalar(4)};
  const Tensor kept = suppress(b, node.input(0), ops::unsqueeze(b, scores, {0}), how).boxes;
  Tensors results{filled_up(b, ops::convert(b, kept, DType::I32), limit)};
  if (kGivesScores) results.push_back(filled_up(b, ops::gather(b, scores, kept, 0, ops::Bounds::Unchecked), limit));
  results.push_back(b.from_elements(DType::I32, {}, kept.shape));
  return results;
}

/// The options of TFLite_Detection_PostProcess.
struct Detector {
  explicit Detector(const Bytes& options) {
    const CustomOptions given(options);
    const auto real = [&](const char* name) { return static_cast<float>(given.number(name)); };
    classes = given.count("num_classes");
    most = given.count("max_detections");
    most_of_class = given.count("detections_per_class", 100);
    classes_per_box = given.count("max_classes_per_detection");
    is_per_class = given.number("use_regular_nms") != 0;
    least_score = real("nms_score_threshold");
    most_overlap = real("nms_iou_threshold");
    scales = {real("y_scale"), real("x_scale"), real("h_scale"), real("w_scale")};
  }

  ops::Suppression keeping(int64_t limit) const {
    return {false, int_constant(DType::I64, limit), constant(DType::F32, most_overlap),
            constant(DType::F32, std::nextafter(least_score, -INFINITY))};
  }

  int64_t classes;
  int64_t most;
  int64_t most_of_class;
  int64_t classes_per_box;
  bool is_per_class;
  float least_score;
  float most_overlap;
  std::array<float, 4> scales;
};

/// [count, 4]: the corners of the boxes that `codes` give relative to `anchors`. Both have a centre, then a size.
Tensor decode_boxes(Builder& b, const Detector& detector, const Tensor& codes, const Tensor& anchors) {
  b.check(ge(codes.shape[1], 4), "a box needs 4 numbers, and has {}", {codes.shape[1]});
  ops::require_shape(b, anchors, {codes.shape[0], 4}, "the anchors");
  return b.map(anchors.shape, [&](const Position& p) {
    const Expr side = floor_mod(p[1], 2);
    const auto code = [&](int first) {
      const Exprs scales{constant(DType::F32, detector.scales[first]),
                         constant(DType::F32, detector.scales[first + 1])};
      return codes.at({p[0], side + first}) / ops::pick(scales, side);
    };
    const Expr size = anchors.at({p[0], side + 2});
    const Expr centre = code(0) * size + anchors.at({p[0], side});
    const Expr half = math::exp(code(2)) * size / 2;
    return select(lt(p[1], 2), centre - half, centre + half);
  });
}

/// [detections, classes for each box]
struct Detections {
  Tensor boxes;
  Tensor classes;
  Tensor scores;
};

/// Each box competes with its best score. `scores` are [count, classes].
Detections detect_by_box(Builder& b, const Detector& detector, const Tensor& boxes, const Tensor& scores) {
  const Tensor best = ops::reduce(b, ops::Reducer::Max, scores, {1}, false);
  const Tensor kept = suppress(b, boxes, ops::unsqueeze(b, best, {0}), detector.keeping(detector.most)).boxes;
  const int64_t count = std::min(detector.classes_per_box, detector.classes);
  const ops::Ranking ranking = ops::top_k(b, ops::gather(b, scores, kept, 0, ops::Bounds::Unchecked), 1, count, true);
  return {ops::broadcast_to(b, ops::unsqueeze(b, kept, {1}), ranking.values.shape), ranking.places, ranking.values};
}

Detections detect_by_class(Builder& b, const Detector& detector, const Tensor& boxes, const Tensor& scores) {
  const ops::Suppression how = detector.keeping(std::min(detector.most_of_class, detector.most));
  const Kept kept = suppress(b, boxes, ops::move_axis(b, scores, 1, 0), how);
  const Tensor kept_scores =
      ops::gather_nd(b, scores, ops::stack(b, {kept.boxes, kept.classes}, 1), 0, ops::Bounds::Unchecked);
  const ops::Ranking best = ops::top_k(b, kept_scores, 0, min(kept_scores.shape[0], detector.most), true);
  const Tensor places = ops::unsqueeze(b, best.places, {1});
  return {ops::gather(b, kept.boxes, places, 0, ops::Bounds::Unchecked),
          ops::gather(b, kept.classes, places, 0, ops::Bounds::Unchecked), ops::unsqueeze(b, best.values, {1})};
}

Outputs detect(NodeContext& node) {
  Builder& b = node.builder;
  const Detector detector(node.custom_options);
  for (size_t i = 0; i < 3; ++i) {
    ops::require_type(node.input(i), DType::F32, isorun::format("input {}", i));
    ops::require_rank(node.input(i), i == 2 ? 2 : 3, isorun::format("input {}", i));
  }
  const Tensor boxes = decode_boxes(b, detector, ops::squeeze(b, node.input(0), {0}), node.input(2));
  const Tensor all_scores = ops::squeeze(b, node.input(1), {0});
  const Expr background = all_scores.shape[1] - detector.classes;
  b.check(in_range(background, 2), "there are {} scores for {} classes", {all_scores.shape[1], detector.classes});
  const Tensor scores = ops::slice_axis(b, all_scores, 1, {background, detector.classes});
  const Detections found = (detector.is_per_class ? detect_by_class : detect_by_box)(b, detector, boxes, scores);

  const int64_t per_box = detector.is_per_class ? 1 : detector.classes_per_box;
  const auto in_rows = [&](const Tensor& x) {
    const Shape shape = ops::joined({1, detector.most * detector.classes_per_box}, ops::sublist(x.shape, 2));
    return b.map(shape, [&](const Position& p) {
      const Position source = ops::joined({floor_div(p[1], per_box), floor_mod(p[1], per_box)}, ops::sublist(p, 2));
      return cast(DType::F32, x.at(source, lt(source[0], x.shape[0]) & lt(source[1], x.shape[1])));
    });
  };
  return Tensors{in_rows(ops::gather(b, boxes, found.boxes, 0, ops::Bounds::Unchecked)), in_rows(found.classes),
                 in_rows(found.scores), ops::fill(b, {1}, cast(DType::F32, found.boxes.shape[0]))};
}

}  // namespace

void add_detection_operators(Registry& registry) {
  registry.add("NON_MAX_SUPPRESSION_V4", Treatment::Stored, non_max_suppression<false>);
  registry.add("NON_MAX_SUPPRESSION_V5", Treatment::Stored, non_max_suppression<true>);
  registry.add("TFLite_Detection_PostProcess", Treatment::Real, detect);
}

}  // namespace isorun::compiler::import::litert
