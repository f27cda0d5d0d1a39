#include "compiler/ops/dimensions.h"

#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/rank_limit.h"

namespace isorun::compiler::ops {
namespace {

int count_nodes(const Expr& e) {
  int count = 0;
  visit(e, [&](const Expr& part) {
    count += part.is_constant() ? 0 : 1;
    return true;
  });
  return count;
}

void require_kind(bool holds, const Tensor& x, std::string_view what, std::string_view kind) {
  if (!holds) user_error("{} must hold {}, not {}", what, kind, to_string(x.type));
}

}  // namespace

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) user_error("axis {} is out of range for {} dimensions", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Exprs normalize_axes(Builder& b, const Exprs& axes, int rank) {
  tensor::require_rank(rank);
  Exprs result;
  for (const Expr& axis : axes) {
    b.check(ge(axis, -rank) & lt(axis, rank), "axis {} is out of range for {} dimensions", {axis, rank});
    const Expr normal = select(lt(axis, 0), axis + rank, axis);
    b.check(!is_among(normal, result), "axis {} is given twice", {axis});
    if (std::ssize(result) == rank) user_error("there are more axes than the {} dimensions", rank);
    result.push_back(normal);
  }
  return result;
}

Exprs axis_range(int first, int end) {
  Exprs axes;
  for (int axis = first; axis < end; ++axis) axes.emplace_back(axis);
  return axes;
}

Exprs replaced(Exprs list, int place, const Expr& item) {
  list.at(place) = item;
  return list;
}

Exprs inserted(Exprs list, int place, const Expr& item) {
  ISORUN_ASSERT(place >= 0 && place <= std::ssize(list));
  list.insert(list.begin() + place, item);
  return list;
}

Exprs erased(Exprs list, int place) {
  ISORUN_ASSERT(place >= 0 && place < std::ssize(list));
  list.erase(list.begin() + place);
  return list;
}

Exprs sublist(const Exprs& list, int first, int end) {
  ISORUN_ASSERT(first >= 0 && first <= end && end <= std::ssize(list));
  return {list.begin() + first, list.begin() + end};
}

Expr pick(const Exprs& list, const Expr& which) {
  ISORUN_ASSERT(!list.empty());
  Expr item = list.back();
  for (size_t k = list.size() - 1; k-- > 0;) item = select(eq(which, k), list[k], item);
  return item;
}

Exprs spread(Exprs defaults, const Exprs& axes, const Exprs& values) {
  if (axes.size() != values.size()) user_error("there are {} values for {} axes", values.size(), axes.size());
  for (size_t place = 0; place < defaults.size(); ++place) {
    for (size_t k = 0; k < axes.size(); ++k) defaults[place] = select(eq(axes[k], place), values[k], defaults[place]);
  }
  return defaults;
}

Shape sizes_around(const Shape& shape, const Expr& axis) {
  Shape around{1, pick(shape, axis), 1};
  for (int d = 0; d < std::ssize(shape); ++d) {
    around[0] = select(lt(d, axis), around[0] * shape[d], around[0]);
    around[2] = select(gt(d, axis), around[2] * shape[d], around[2]);
  }
  return around;
}

Expr is_among(const Expr& place, const Exprs& axes) {
  Expr found = boolean(false);
  for (const Expr& axis : axes) found = found | eq(axis, place);
  return found;
}

bool proves(const Builder& b, const Expr& condition) { return b.decide(condition).value_or(false); }

Expr choose(const Builder& b, const Expr& condition, const Expr& then, const Expr& otherwise) {
  if (const std::optional<bool> known = b.decide(condition)) return *known ? then : otherwise;
  return select(condition, then, otherwise);
}

Expr read_size(Builder& b, const Expr& value) {
  const Tensor size = b.map({}, [&](const Position&) { return clamp(cast(DType::I64, value), 0, kMaxExtent); });
  return b.read_ints(size, {0, kMaxExtent})[0];
}

Expr checked_size(Builder& b, const Expr& size, const std::string& message, const Exprs& shown) {
  b.check(ge(size, 0), message, shown);
  if (size.as_int() > kMaxExtent) user_error("a dimension of size {} is too large", to_string(size));
  // A kernel may take a sum apart, and work on its terms in 32 bits. It leaves a maximum to the host.
  constexpr int64_t kLargeTerm = 1 << 24;
  const bool has_large_terms =
      size.kind() == ExprKind::Sum && (size.offset() > kLargeTerm || size.offset() < -kLargeTerm);
  return has_large_terms ? max(size, 0) : size;
}

Shape checked_shape(Builder& b, const Exprs& sizes) {
  tensor::require_rank(sizes.size());
  const std::string message = "shape " + shape_pattern(sizes.size()) + " has a negative size";
  int64_t elements = 1;
  for (const Expr& size : sizes) {
    const int64_t least = std::max<int64_t>(checked_size(b, size, message, sizes).interval().low, 1);
    if (__builtin_mul_overflow(elements, least, &elements) || elements > kMaxExtent) {
      user_error("shape {} is too large", to_string(sizes));
    }
  }
  return sizes;
}

Expr simpler(const Expr& a, const Expr& b) { return count_nodes(b) < count_nodes(a) ? b : a; }

int64_t fixed(const Expr& size, std::string_view what) {
  const std::optional<int64_t> value = size.as_int();
  if (!value) user_error("{} must be known when the model is compiled, but is {}", what, to_string(size));
  return *value;
}

std::string shape_pattern(size_t rank) { return "[" + join(std::vector<std::string_view>(rank, "{}"), ",") + "]"; }

Expr require_equal(Builder& b, const Expr& first, const Expr& second, std::string_view what) {
  if (first == second) return first;
  b.check(eq(first, second), std::string(what) + " differ: {} and {}", {first, second});
  return simpler(first, second);
}

void require_shape(Builder& b, const Tensor& x, const Shape& shape, std::string_view what) {
  require_rank(x, static_cast<int>(shape.size()), what);
  const std::string message = isorun::format("{0} must have shape {1}, not {1}", what, shape_pattern(shape.size()));
  for (size_t d = 0; d < shape.size(); ++d) b.check(eq(x.shape[d], shape[d]), message, joined(shape, x.shape));
}

void require_rank(const Tensor& x, int rank, std::string_view what) {
  if (x.rank() != rank) user_error("{} must have {} dimensions, but has shape {}", what, rank, to_string(x.shape));
}

void require_min_rank(const Tensor& x, int rank, std::string_view what) {
  if (x.rank() < rank) {
    user_error("{} must have at least {} dimensions, but has shape {}", what, rank, to_string(x.shape));
  }
}

void require_float(const Tensor& x, std::string_view what) { require_kind(is_float(x.type), x, what, "floats"); }

void require_integer(const Tensor& x, std::string_view what) { require_kind(is_integer(x.type), x, what, "integers"); }

void require_number(const Tensor& x, std::string_view what) { require_kind(x.type != DType::Bool, x, what, "numbers"); }

void require_type(const Tensor& x, DType type, std::string_view what) {
  require_kind(x.type == type, x, what, to_string(type));
}

void require_same_type(const Tensors& tensors) {
  for (const Tensor& x : tensors) {
    if (x.defined() && x.type != tensors[0].type) {
      user_error("element types differ: {} and {}", to_string(tensors[0].type), to_string(x.type));
    }
  }
}

Expr only_element(Builder& b, const Tensor& x, std::string_view what) {
  b.check(eq(x.elements(), 1), isorun::format("{} must have one element, not shape {}", what, shape_pattern(x.rank())),
          x.shape);
  if (const std::optional<Exprs> known = b.known_elements(x)) return known->front();
  return x.at(Position(x.rank(), 0));
}

}  // namespace isorun::compiler::ops
