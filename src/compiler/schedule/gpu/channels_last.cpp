#include "compiler/schedule/gpu/channels_last.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/tensor_source.h"
#include "compiler/schedule/reproducible/chains.h"

namespace isorun::compiler::schedule {
namespace {

bool repays_a_copy(const Contraction& group, const ContractAxes& axes, const Target& target) {
  constexpr double kLeastProducts = 1 << 29;
  // Fewer take as long as so many, since their time goes to reading the windows.
  constexpr int64_t kLeastColumns = 16;
  const DType type = narrowest(group.lhs).type();
  const Expr rows = product(extents_of(axes.rows));
  const auto columns = product(extents_of(axes.columns)).as_int();
  const auto k = product(extents_of(group.inner)).as_int();
  if (!k || columns < 2 || group.inner.size() < 2 || narrowest(group.rhs).type() == DType::F32) return false;
  const bool has_unit = is_byte(type) ? multiplies_bytes(target, type)
                                      : is_half(type) && (cooperative_shape(target, type) ||
                                                          warp_products(type, false, target) != WarpProducts::None);
  return has_unit &&
         static_cast<double>(likely_rows(rows)) * static_cast<double>(std::max(*columns, kLeastColumns) * *k) >=
             kLeastProducts;
}

}  // namespace

Contraction with_channels_last(Contraction group, const Target& target, Plan& plan) {
  const ContractAxes roles = classify_axes(group);
  if (needs_chains(group.accumulator.type(), target) || !repays_a_copy(group, roles, target)) return group;
  const Expr load = narrowest(group.lhs);
  // The inner axes fall in stride, so the channels are the first or the last.
  Exprs summed = group.inner;
  std::optional<TensorSource> image = match_window(load, roles.rows, summed);
  if (!image) {
    std::ranges::rotate(summed, summed.begin() + 1);
    image = match_window(load, roles.rows, summed);
  }
  if (!image) return group;
  const int64_t count = *image->sizes[0].as_int();
  constexpr int64_t kFewChannels = 4;
  if (image->strides[0].as_int() == 1 && count % kFewChannels == 0) return group;

  const int64_t multiple = count <= kFewChannels          ? kFewChannels
                           : count > least_k(load.type()) ? least_k(load.type())
                                                          : 16 / byte_size(load.type());
  const Expr channel = plan.names.axis(divide_up(count, multiple) * multiple);
  Exprs axes = {channel};
  Exprs strides = {1};
  Expr from = image->offset + channel * image->strides[0];
  Expr to = channel;
  for (size_t d = 1; d < image->sizes.size(); ++d) {
    strides.push_back(strides.back() * (d == 1 ? channel.extent() : image->sizes[d - 1]));
    const Expr axis = plan.names.axis(image->sizes[d]);
    if (!axis.is_constant()) axes.insert(axes.begin(), axis);
    from = from + axis * image->strides[d];
    to = to + axis * strides[d];
  }
  const int copy = plan.add_temporary(load.type(), product(extents_of(axes)));
  add_copy(axes, {copy, to, plan.load(image->buffer, from, lt(channel, count))}, target, plan);

  const Exprs corner = image->window_corner(channel, roles.rows);
  Expr address = 0;
  for (size_t d = 0; d < corner.size(); ++d)
    address = address + (corner[d] + (d > 0 && d <= image->taps.size() ? image->taps[d - 1] : Expr(0))) * strides[d];
  group.lhs = cast(group.lhs.type(), plan.load(copy, address, load.predicate()));
  group.rhs = cast(group.rhs.type(),
                   predicated(substitute(narrowest(group.rhs), {{summed.back(), channel}}), lt(channel, count)));
  summed.back() = channel;
  group.inner = summed;
  group.buffers = plan.buffers;
  return group;
}

}  // namespace isorun::compiler::schedule
