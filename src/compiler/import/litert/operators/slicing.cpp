#include "compiler/import/litert/registry.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {
namespace {

/// A size of -1 means all that is left.
Outputs slice(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const Exprs starts = node.read_ints(1, x.rank());
  const Exprs sizes = node.read_ints(2, x.rank());
  std::vector<ops::Stride> strides;
  for (int d = 0; d < x.rank(); ++d) {
    const std::string message = "cannot take {} elements from place {} of {}";
    const Exprs shown{sizes[d], starts[d], x.shape[d]};
    if (!sizes[d].is_constant()) ops::likely(b, ge(sizes[d], 0));
    const Expr count =
        ops::checked_size(b, ops::choose(b, eq(sizes[d], -1), x.shape[d] - starts[d], sizes[d]), message, shown);
    b.check(ge(starts[d], 0) & le(starts[d] + count, x.shape[d]), message, shown);
    strides.push_back({starts[d], count});
  }
  return ops::slice(b, x, strides);
}

/// Python's x[a:b:c, k, ..., None]. The masks say which of these each place in the lists of bounds is.
class StridedSlice {
 public:
  explicit StridedSlice(const NodeContext& node)
      : b_(node.builder),
        s_(node.settings),
        x_(node.input(0)),
        starts_(node.read_ints(1)),
        ends_(node.read_ints(2, starts_.size())),
        steps_(node.read_ints(3, starts_.size())) {}

  Tensor lower() {
    const int places = static_cast<int>(starts_.size());
    if (places > 32) user_error("it has {} bounds", places);
    for (int k = 0; k < places; ++k) {
      if (has(s_.ellipsis_mask, k)) {
        int indexed_later = 0;
        for (int later = k + 1; later < places; ++later) indexed_later += has(s_.new_axis_mask, later) ? 0 : 1;
        keep_until(x_.rank() - indexed_later);
      } else if (has(s_.new_axis_mask, k)) {
        shape_.emplace_back(1);
      } else {
        index(k);
      }
    }
    keep_until(x_.rank());
    return ops::reshape(b_, ops::slice(b_, x_, strides_), shape_);
  }

 private:
  static bool has(int32_t mask, int place) { return (static_cast<uint32_t>(mask) >> place & 1) != 0; }

  void keep_until(int end) {
    while (std::ssize(strides_) < end) {
      shape_.push_back(x_.shape[strides_.size()]);
      strides_.push_back({0, shape_.back()});
    }
  }

  void index(int k) {
    if (std::ssize(strides_) == x_.rank()) user_error("it has too many bounds for shape {}", to_string(x_.shape));
    const Expr& extent = x_.shape[strides_.size()];
    const Expr ascends = gt(steps_[k], 0);
    const Expr start = has(s_.begin_mask, k) ? select(ascends, 0, -1) : starts_[k];
    const Expr from_start = ops::choose(b_, lt(start, 0), start + extent, start);
    if (has(s_.shrink_mask, k)) {
      b_.check(in_range(from_start, extent), "index {} is out of range for a dimension of size {}", {start, extent});
      strides_.push_back({from_start, 1});
      return;
    }
    Expr end = s_.ends_are_offsets ? from_start + ends_[k] : ends_[k];
    if (has(s_.end_mask, k)) end = select(ascends, INT32_MAX, INT32_MIN);
    strides_.push_back(ops::python_slice(b_, extent, start, end, steps_[k]));
    // Going backwards, a start before the first position selects nothing.
    if (!has(s_.begin_mask, k))
      strides_.back().count = ops::choose(b_, ascends | ge(from_start, 0), strides_.back().count, 0);
    shape_.push_back(strides_.back().count);
  }

  Builder& b_;
  const Settings& s_;
  const Tensor& x_;
  Exprs starts_;
  Exprs ends_;
  Exprs steps_;
  std::vector<ops::Stride> strides_;
  Shape shape_;
};

Outputs split_evenly(NodeContext& node) {
  const Tensor& x = node.input(1);
  const int axis = node.axis(0, x.rank());
  const size_t count = std::max<size_t>(node.output_count(), 1);
  return ops::split(node.builder, x, axis, Exprs(count, floor_div(x.shape[axis], count)));
}

/// A size of -1 means all that the others leave.
Outputs split(NodeContext& node) {
  const Tensor& x = node.input(0);
  const int axis = node.axis(2, x.rank());
  Exprs sizes = node.read_ints(1, node.output_count());
  Expr left = x.shape[axis] - 1;
  for (const Expr& size : sizes) left = left - size;
  for (Expr& size : sizes) size = ops::choose(node.builder, eq(size, -1), left, size);
  return ops::split(node.builder, x, axis, sizes);
}

Outputs unpack(NodeContext& node) {
  const Tensor& x = node.input(0);
  const int axis = ops::normalize_axis(node.settings.axis, x.rank());
  ops::require_equal(node.builder, x.shape[axis], node.output_count(), "the numbers of parts and outputs");
  Tensors parts;
  for (size_t k = 0; k < node.output_count(); ++k) parts.push_back(ops::take(node.builder, x, axis, k));
  return parts;
}

}  // namespace

void add_slicing_operators(Registry& registry) {
  using enum Treatment;
  registry.add("SLICE", Opaque, slice);
  registry.add("STRIDED_SLICE", Opaque, [](NodeContext& node) -> Outputs { return StridedSlice(node).lower(); });
  registry.add("SPLIT", Opaque, split_evenly);
  registry.add("SPLIT_V", Opaque, split);
  registry.add("UNPACK", Opaque, unpack);
}

}  // namespace isorun::compiler::import::litert
