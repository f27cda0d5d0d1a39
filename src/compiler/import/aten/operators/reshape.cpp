#include <algorithm>
#include <numeric>

#include "compiler/import/aten/pointwise.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

/// The same elements in another shape.
Value reshaped_view(Context& c, const Shape& shape) {
  Builder& b = c.b;
  return c.view("self", {[&b, shape](const Tensor& base) { return ops::reshape(b, base, shape); },
                         [&b](const Tensor& base, const Tensor& part) { return ops::reshape(b, part, base.shape); }});
}

/// Whether PyTorch could give a tensor of `from` the sizes of `to` with no copy: each run of dimensions that lie one
/// within the next must end where a new dimension does.
bool is_viewable(const TensorType& from, const TensorType& to) {
  const auto is_empty_or_unknown = [](const Size& size) { return size.example <= 0; };
  if (std::ranges::any_of(from.sizes, is_empty_or_unknown) || std::ranges::any_of(to.sizes, is_empty_or_unknown))
    return true;
  std::vector<uint64_t> cuts{1};
  for (size_t d = to.sizes.size(); d-- > 0;) cuts.push_back(cuts.back() * to.sizes[d].example);
  uint64_t elements = 1;
  uint64_t next_stride = 0;
  for (size_t d = from.sizes.size(); d-- > 0;) {
    const uint64_t size = from.sizes[d].example;
    const uint64_t stride = from.strides[d].example;
    if (size == 1) continue;
    if (stride != next_stride && std::ranges::count(cuts, elements) == 0) return false;
    next_stride = stride * size;
    elements *= size;
  }
  return true;
}

Value view_or_copy(Context& c, const Shape& shape) {
  if (is_viewable(c.declared("self"), c.declared())) return reshaped_view(c, shape);
  return ops::reshape(c.b, c.tensor("self"), shape);
}

Shape requested_shape(Context& c, const Exprs& sizes) {
  return ops::resolve_shape(c.b, c.tensor("self").shape, sizes, false);
}

Results flatten_range(Context& c) {
  const Tensor x = c.at_least_list("self");
  const int first = c.axis("start_dim", x, 0);
  const int end = c.axis("end_dim", x, -1) + 1;
  if (end <= first) user_error("its last dimension comes before its first");
  const Expr merged = product(ops::sublist(x.shape, first, end));
  return view_or_copy(
      c, ops::joined(ops::inserted(ops::sublist(x.shape, 0, first), first, merged), ops::sublist(x.shape, end)));
}

Results unflatten_axis(Context& c) {
  const Tensor x = c.at_least_list("self");
  const int axis = c.axis("dim", x);
  const Shape parts = ops::resolve_shape(c.b, {x.shape[axis]}, c.sizes("sizes"), false);
  return reshaped_view(
      c, ops::joined(ops::joined(ops::sublist(x.shape, 0, axis), parts), ops::sublist(x.shape, axis + 1)));
}

/// Only the dimensions that were 1 while tracing go.
Results squeeze_ones(Context& c) {
  const Tensor x = c.tensor("self");
  std::vector<bool> is_named(std::max(x.rank(), 1), !c.has("dim"));
  for (const int64_t axis : c.has("dim") ? c.integers("dim") : Ints()) is_named[Context::axis_in(axis, x)] = true;
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    const Size& traced = c.declared("self").sizes[d];
    if (!is_named[d] || !traced.expression.empty() || traced.example != 1) shape.push_back(x.shape[d]);
  }
  return reshaped_view(c, shape);
}

Results insert_one(Context& c) {
  const Shape shape = c.tensor("self").shape;
  return reshaped_view(c, ops::inserted(shape, ops::normalize_axis(c.integer("dim"), std::ssize(shape) + 1), 1));
}

Value permuted_view(Context& c, const Ints& order) {
  Builder& b = c.b;
  const auto write = [&b, order](const Tensor&, const Tensor& part) {
    Ints inverse(order.size());
    for (size_t d = 0; d < order.size(); ++d) inverse[order[d]] = static_cast<int64_t>(d);
    return ops::transpose(b, part, inverse);
  };
  return c.view("self", {[&b, order](const Tensor& base) { return ops::transpose(b, base, order); }, write});
}

Ints plain_order(const Tensor& x) {
  Ints order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Results permute_axes(Context& c) {
  const Tensor x = c.tensor("self");
  Ints order = c.integers("dims");
  for (int64_t& axis : order) axis = Context::axis_in(axis, x);
  return permuted_view(c, order);
}

Results swap_axes(Context& c, int64_t first, int64_t second) {
  const Tensor x = c.tensor("self");
  Ints order = plain_order(x);
  if (x.rank() > 1) std::swap(order[Context::axis_in(first, x)], order[Context::axis_in(second, x)]);
  return permuted_view(c, order);
}

Results reverse_axes(Context& c) {
  Ints order = plain_order(c.tensor("self"));
  std::ranges::reverse(order);
  return permuted_view(c, order);
}

Results move_axes(Context& c) {
  const Tensor x = c.tensor("self");
  const Ints sources = c.integers("source");
  const Ints targets = c.integers("destination");
  if (sources.size() != targets.size()) user_error("it has {} sources for {} places", sources.size(), targets.size());
  Ints rest = plain_order(x);
  Ints order(x.rank(), -1);
  for (size_t k = 0; k < sources.size() && x.rank() > 0; ++k) {
    std::erase(rest, order[Context::axis_in(targets[k], x)] = Context::axis_in(sources[k], x));
  }
  if (std::ranges::count(order, -1) != std::ssize(rest)) user_error("an axis is given twice");
  for (const int64_t axis : rest) *std::ranges::find(order, -1) = axis;
  return permuted_view(c, order);
}

Value expanded_view(Builder& b, const Value& x, const Shape& shape) {
  if (!x.tensor) user_error("a number is given for a tensor");
  return std::make_shared<MutableTensor>(
      b, x.tensor, View{[&b, shape](const Tensor& base) {
        ops::require_shape(b, {.shape = common_shape(b, {base, {.shape = shape}})}, shape, "the result");
        return b.map(shape, [&](const Position& p) { return base.at(ops::sublist(p, std::ssize(p) - base.rank())); });
      }});
}

Results expand_to(Context& c) {
  c.ignore("implicit");
  const Tensor x = c.tensor("self");
  Exprs sizes = c.sizes("size");
  for (size_t k = 1; k <= std::min(sizes.size(), x.shape.size()); ++k) {
    if (Expr& size = sizes[sizes.size() - k]; size.as_int() == -1) size = x.shape[x.shape.size() - k];
  }
  return expanded_view(c.b, c.value("self"), ops::checked_shape(c.b, sizes));
}

Results broadcast_all(Context& c) {
  const Shape shape = common_shape(c.b, c.tensors("tensors"));
  Values views;
  for (const Value& x : c.values("tensors")) views.push_back(expanded_view(c.b, x, shape));
  return views;
}

Results mesh_grid(Context& c) {
  const Tensors lists = c.tensors("tensors");
  const bool swaps = c.text("indexing") == "xy" && lists.size() > 1;
  const auto place = [&](size_t k) { return swaps && k < 2 ? 1 - k : k; };
  Shape shape(lists.size());
  for (size_t k = 0; k < lists.size(); ++k) shape[place(k)] = lists[k].elements();
  Tensors grids;
  for (size_t k = 0; k < lists.size(); ++k) {
    const Tensor list = ops::reshape(c.b, lists[k], {shape[place(k)]});
    grids.push_back(c.b.map(shape, [&](const Position& p) { return list.at({p[place(k)]}); }));
  }
  return grids;
}

/// PyTorch gives the tensor itself unless its type, its layout or its device must change.
Results convert_if_needed(Context& c) {
  c.ignore("other");
  const TensorType& from = c.declared("self");
  const TensorType& to = c.declared();
  const bool is_same = !c.flag("copy") && from.element == to.element && from.device == to.device &&
                       std::ranges::equal(from.strides, to.strides, {}, &Size::example, &Size::example);
  return is_same ? c.value("self") : Value(c.operand("self"));
}

Results view_as_type(Context& c) {
  const auto reinterpreted = [&b = c.b](const Tensor& x, DType type) {
    const int from = byte_size(x.type);
    const int to = byte_size(type);
    if (from == to) return ops::reinterpret_elements(b, x, type);
    ops::require_min_rank(x, 1, "the input");
    const Shape rows = ops::erased(x.shape, x.rank() - 1);
    const Shape grouped =
        ops::joined(rows, ops::resolve_shape(b, {x.shape.back()}, {-1, std::max(to / from, 1)}, false));
    const Tensor bits = ops::reinterpret_elements(b, from < to ? ops::reshape(b, x, grouped) : x, type);
    return ops::reshape(b, bits, ops::joined(rows, {floor_div(x.shape.back() * from, to)}));
  };
  return c.view("self", {[=, type = c.type()](const Tensor& base) { return reinterpreted(base, type); },
                         [=](const Tensor& base, const Tensor& part) { return reinterpreted(part, base.type); }});
}

Expr declared_size(Context& c, const Size& size) {
  const Expr value = c.lowering.evaluate(size);
  if (!value.defined()) user_error("it needs a stride or an offset that the graph does not give");
  return value;
}

/// The dimensions of a tensor with no gaps or overlaps, from the outermost in memory.
Ints memory_order(const TensorType& layout) {
  Ints order(layout.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t d) { return layout.strides[d].example; });
  uint64_t stride = 1;
  for (size_t k = order.size(); k-- > 0 && stride != 0; stride *= layout.sizes[order[k]].example) {
    if (layout.sizes[order[k]].example > 1 && layout.strides[order[k]].example != stride) {
      user_error("the tensor that owns its memory has gaps or overlaps; make that contiguous");
    }
  }
  return order;
}

/// Strides count in the memory of the tensor that the input is a view of, as PyTorch laid that out.
Results strided_view(Context& c) {
  const Shape shape = ops::checked_shape(c.b, c.sizes("size"));
  const Exprs strides = c.sizes("stride");
  if (strides.size() != shape.size()) user_error("it has {} strides for {} sizes", strides.size(), shape.size());
  const Expr given = c.has("storage_offset") ? c.size("storage_offset") : declared_size(c, c.declared("self").offset);
  const std::shared_ptr<MutableTensor> owner = c.value("self").tensor ? c.value("self").tensor->owner() : nullptr;
  if (!owner || owner->layout == nullptr) user_error("the layout of its input is not known");
  const Expr first = given - declared_size(c, owner->layout->offset);
  const auto offset_of = [=](const Position& p) {
    return std::inner_product(p.begin(), p.end(), strides.begin(), first);
  };
  Position last;
  Expr fits = ge(first, 0);
  for (size_t d = 0; d < shape.size(); ++d) {
    last.push_back(shape[d] - 1);
    fits = fits & ge(strides[d], 0);
  }
  c.b.check(eq(product(shape), 0) | (fits & lt(offset_of(last), owner->read(c.b).elements())),
            "it reaches outside its tensor");
  const auto read = [&b = c.b, shape, offset_of, order = memory_order(*owner->layout)](const Tensor& base) {
    const Tensor stored = ops::transpose(b, base, order);
    return b.map(shape, [&](const Position& p) { return stored.at(delinearize(offset_of(p), stored.shape)); });
  };
  return Value(std::make_shared<MutableTensor>(c.b, owner, View{read}));
}

/// What lies past the old elements is unspecified.
Results resized(Context& c) {
  const Tensor x = c.tensor("self");
  const Shape shape = ops::checked_shape(c.b, c.sizes("size"));
  const Tensor list = ops::reshape(c.b, ops::transpose(c.b, x, memory_order(c.declared("self"))), {x.elements()});
  return ops::reshape(c.b, ops::pad(c.b, list, {0}, {product(shape) - x.elements()}), shape);
}

Results is_row_major(Context& c) {
  if (c.integer("memory_format", 1) != 1) user_error("it is supported for torch.contiguous_format only");
  const Tensor x = c.tensor("self");
  Expr holds = boolean(true);
  for (int d = 0; d < x.rank(); ++d) {
    const Expr stride = declared_size(c, c.declared("self").strides[d]);
    holds = holds & (eq(x.shape[d], 1) | eq(stride, product(ops::sublist(x.shape, d + 1))));
  }
  return holds | eq(x.elements(), 0);
}

}  // namespace

void add_reshape_operators(Registry& registry) {
  registry.add("view _unsafe_view", [](Context& c) { return reshaped_view(c, requested_shape(c, c.sizes("size"))); });
  registry.add("view_as", [](Context& c) { return reshaped_view(c, requested_shape(c, c.tensor("other").shape)); });
  registry.add("reshape", [](Context& c) { return view_or_copy(c, requested_shape(c, c.sizes("shape"))); });
  registry.add("reshape_as", [](Context& c) { return view_or_copy(c, requested_shape(c, c.tensor("other").shape)); });
  registry.add("view.dtype", view_as_type);
  registry.add("flatten.using_ints", flatten_range);
  registry.add("unflatten.int", unflatten_axis);
  // The forms that change a tensor's shape in place write no element, and later nodes read their result.
  registry.add("squeeze.default,dim,dims squeeze_.default,dim,dims", squeeze_ones);
  registry.add("unsqueeze unsqueeze_", insert_one);
  registry.add("permute", permute_axes);
  registry.add("transpose.int transpose_ swapdims swapdims_",
               [](Context& c) { return swap_axes(c, c.integer("dim0"), c.integer("dim1")); });
  registry.add("swapaxes swapaxes_", [](Context& c) { return swap_axes(c, c.integer("axis0"), c.integer("axis1")); });
  registry.add("mT", [](Context& c) { return swap_axes(c, -2, -1); });
  registry.add("t t_ numpy_T", reverse_axes);
  registry.add("movedim.int,intlist moveaxis.int,intlist", move_axes);
  registry.add("expand broadcast_to", expand_to);
  registry.add("expand_as", [](Context& c) { return expanded_view(c.b, c.value("self"), c.tensor("other").shape); });
  registry.add("broadcast_tensors", broadcast_all);
  registry.add("meshgrid.default,indexing", mesh_grid);
  registry.add("alias detach detach_ lift_fresh resolve_conj resolve_neg", [](Context& c) { return c.value("self"); });
  registry.add("contiguous type_as to.dtype,dtype_layout,device,other", convert_if_needed);
  registry.add("as_strided as_strided_", strided_view);
  registry.add("resize resize_", resized);
  registry.add("sym_is_contiguous", is_row_major);
  registry.add("sym_storage_offset", [](Context& c) { return declared_size(c, c.declared("self").offset); });
  registry.add("sym_stride.int", [](Context& c) {
    return declared_size(c, c.declared("self").strides[ops::normalize_axis(c.integer("dim"), c.tensor("self").rank())]);
  });
}

}  // namespace isorun::compiler::import::aten
