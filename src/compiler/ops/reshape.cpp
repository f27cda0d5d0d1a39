#include "compiler/ops/reshape.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/tensor/rank_limit.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

/// A place where both shapes can be cut without changing which elements lie on each side.
struct Cut {
  int from;
  int to;
};

/// Cuts, in order, from the start of both shapes to their end. Dynamic sizes may hide one from either direction.
std::vector<Cut> find_cuts(const Shape& from, const Shape& to) {
  const auto partial_products = [](const Shape& shape) {
    std::vector<std::pair<Expr, Expr>> products;
    for (size_t d = 0; d <= shape.size(); ++d) {
      products.emplace_back(product(std::span(shape).first(d)), product(std::span(shape).subspan(d)));
    }
    return products;
  };
  const auto ours = partial_products(from);
  const auto theirs = partial_products(to);
  std::vector<Cut> cuts{{0, 0}};
  for (int i = 1; i < std::ssize(from); ++i) {
    for (int j = cuts.back().to; j <= std::ssize(to); ++j) {
      if (ours[i].first != theirs[j].first && ours[i].second != theirs[j].second) continue;
      cuts.push_back({i, j});
      break;
    }
  }
  cuts.push_back({static_cast<int>(from.size()), static_cast<int>(to.size())});
  return cuts;
}

/// A product of sizes, taken apart.
struct Factors {
  int64_t number = 1;
  Exprs others;

  void multiply(const Expr& size) {
    if (const std::optional<int64_t> value = size.as_int()) {
      if (__builtin_mul_overflow(number, *value, &number)) user_error("the shape has too many elements");
    } else if (size.kind() == ExprKind::Product) {
      for (const Expr& factor : size.operands()) multiply(factor);
    } else if (size.kind() == ExprKind::Sum && size.operands().size() == 1 && size.offset() == 0) {
      multiply(size.coefficients()[0]);
      multiply(size.operand(0));
    } else {
      others.push_back(size);
    }
  }
  Expr value() const { return product(others) * number; }
};

/// The product of `dividend` over that of `divisor`, with common factors cancelled.
Expr quotient(const Exprs& dividend, const Exprs& divisor) {
  Factors top;
  Factors bottom;
  for (const Expr& size : dividend) top.multiply(size);
  for (const Expr& size : divisor) bottom.multiply(size);
  if (bottom.number == 0) return 0;
  std::erase_if(bottom.others, [&](const Expr& factor) {
    const auto found = std::ranges::find(top.others, factor);
    if (found == top.others.end()) return false;
    top.others.erase(found);
    return true;
  });
  const int64_t common = std::gcd(top.number, bottom.number);
  top.number /= common;
  bottom.number /= common;
  return floor_div(top.value(), bottom.value());
}

/// Whether `size` is made of factors of the sizes in `shape`, so that it is only 0 if one of those is.
bool vanishes_only_with(const Expr& size, const Shape& shape) {
  Factors part;
  Factors whole;
  part.multiply(size);
  for (const Expr& extent : shape) whole.multiply(extent);
  return std::ranges::all_of(part.others,
                             [&](const Expr& factor) { return std::ranges::count(whole.others, factor) > 0; });
}

Expr copy_if_zero(Builder& b, const Expr& size, const Shape& from, size_t d) {
  if (size == from[d]) return size;
  if (size.is_constant()) return size.as_int() == 0 ? from[d] : size;
  if (!vanishes_only_with(size, from)) {
    return likely(b, ne(size, 0) | eq(from[d], 0)) ? size : choose(b, eq(size, 0), from[d], size);
  }
  // This is how models split and join their dimensions. Choosing at run time would nest one choice in the next all
  // through them, only to give an empty tensor a shape that nobody meant; so such runs are refused.
  b.check(ne(size, 0) | eq(from[d], 0),
          "the input is empty, and a size of 0 here means a copy of its size {}; set allowzero to mean 0", {from[d]});
  return size;
}

/// How many of `axes` come before `place`.
Expr count_before(const Exprs& axes, int place) {
  Expr count = 0;
  for (const Expr& axis : axes) count = count + select(lt(axis, place), 1, 0);
  return count;
}

}  // namespace

Tensor reshape(Builder& b, const Tensor& x, const Shape& shape) {
  if (x.shape == shape) return x;
  if (x.elements().as_int() == 0 || product(shape).as_int() == 0) return zeros(b, x.type, shape);
  const std::vector<Cut> cuts = find_cuts(x.shape, shape);
  return b.map(shape, [&](const Position& p) {
    Position source;
    for (size_t k = 1; k < cuts.size(); ++k) {
      const Cut first = cuts[k - 1];
      const Cut end = cuts[k];
      if (first.from == end.from) continue;
      const Expr offset = linearize(sublist(p, first.to, end.to), sublist(shape, first.to, end.to));
      source = joined(std::move(source), delinearize(offset, sublist(x.shape, first.from, end.from)));
    }
    return x.at(source);
  });
}

Shape resolve_shape(Builder& b, const Shape& from, const Exprs& requested, bool zero_copies) {
  tensor::require_rank(requested.size());
  const std::string message =
      isorun::format("cannot reshape {} to {}", shape_pattern(from.size()), shape_pattern(requested.size()));
  const Exprs shown = joined(from, requested);

  Shape shape = requested;
  Exprs given;
  Expr inferred_count = 0;
  for (size_t d = 0; d < shape.size(); ++d) {
    b.check(ge(shape[d], -1), message, shown);
    if (zero_copies && d < from.size()) shape[d] = copy_if_zero(b, shape[d], from, d);
    // A size computed from other sizes is all but never meant as -1.
    if (!shape[d].is_constant()) likely(b, ge(shape[d], 0));
    given.push_back(choose(b, lt(shape[d], 0), 1, shape[d]));
    inferred_count = inferred_count + choose(b, lt(shape[d], 0), 1, 0);
  }
  b.check(le(inferred_count, 1), message + ": only one size may be -1", shown);

  const Expr inferred = quotient(from, given);
  for (Expr& size : shape) size = checked_size(b, choose(b, lt(size, 0), inferred, size), message, shown);
  b.check(eq(product(shape), product(from)), message, shown);
  return shape;
}

Tensor flatten(Builder& b, const Tensor& x, int axis) {
  return reshape(b, x, {product(sublist(x.shape, 0, axis)), product(sublist(x.shape, axis))});
}

Exprs without_axes(const Exprs& list, const Exprs& axes) {
  const int rank = static_cast<int>(list.size());
  if (std::ssize(axes) > rank) user_error("there are {} axes for {} dimensions", axes.size(), rank);
  Exprs result;
  for (int place = 0; place < rank - std::ssize(axes); ++place) {
    Expr item = list[place + axes.size()];
    for (int d = place + static_cast<int>(axes.size()) - 1; d >= place; --d) {
      item = select((!is_among(d, axes)) & eq(count_before(axes, d), d - place), list[d], item);
    }
    result.push_back(item);
  }
  return result;
}

Exprs with_axes(const Exprs& list, const Exprs& axes, const Expr& filler) {
  Exprs result;
  for (int d = 0; d < std::ssize(list) + std::ssize(axes); ++d) {
    result.push_back(list.empty() ? filler : select(is_among(d, axes), filler, pick(list, d - count_before(axes, d))));
  }
  return result;
}

Tensor squeeze(Builder& b, const Tensor& x, const Exprs& axes) {
  const Exprs places = normalize_axes(b, axes, x.rank());
  for (const Expr& place : places) {
    b.check(eq(pick(x.shape, place), 1), "cannot squeeze axis {} of shape " + shape_pattern(x.rank()),
            inserted(x.shape, 0, place));
  }
  return b.map(without_axes(x.shape, places), [&](const Position& p) { return x.at(with_axes(p, places, 0)); });
}

Tensor unsqueeze(Builder& b, const Tensor& x, const Exprs& axes) {
  const Exprs places = normalize_axes(b, axes, x.rank() + static_cast<int>(axes.size()));
  return b.map(with_axes(x.shape, places, 1), [&](const Position& p) { return x.at(without_axes(p, places)); });
}

}  // namespace isorun::compiler::ops
