#include "compiler/ops/slices.h"

#include <algorithm>

#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler::ops {
namespace {

bool has(const Dimensions& dimensions, int d) { return std::ranges::count(dimensions, d) != 0; }

/// An integer element as a position from `low` to `high`, where `low` is not positive and `high` not negative.
Expr clamped_index(const Expr& index, const Expr& low, const Expr& high) {
  const DType type = index.type();
  const Expr wide = type == DType::U64 ? min(index, int_constant(type, INT64_MAX)) : index;
  const bool fits_i32 = bit_width(type) < 32 || type == DType::I32;
  const auto bound = [&](const Expr& e) {
    return fits_i32 ? cast(DType::I32, clamp(e, INT32_MIN, INT32_MAX)) : cast(DType::I64, e);
  };
  return cast(DType::Index, clamp(cast(bound(0).type(), wide), bound(low), bound(high)));
}

void require_fit(Builder& b, const Shape& block, const Shape& whole) {
  if (block.size() != whole.size()) user_error("a slice of {} does not fit in {}", to_string(block), to_string(whole));
  const std::string message = isorun::format("a slice of {0} does not fit in {0}", shape_pattern(whole.size()));
  for (size_t d = 0; d < whole.size(); ++d) {
    b.check(ge(block[d], 0) & le(block[d], whole[d]), message, joined(block, whole));
  }
}

Position block_position(Builder& b, const Tensor& x, const Tensors& starts, const Shape& sizes, Position within) {
  require_fit(b, sizes, x.shape);
  if (std::ssize(starts) != x.rank()) user_error("there are {} starts for {} dimensions", starts.size(), x.rank());
  for (int d = 0; d < x.rank(); ++d) {
    require_integer(starts[d], "a start");
    const Expr room = x.shape[d] - sizes[d];
    if (room.as_int() != 0) within[d] = within[d] + clamped_index(only_element(b, starts[d], "a start"), 0, room);
  }
  return within;
}

/// A layout, checked against its operand and indices.
class Slicing {
 public:
  Slicing(Builder& b, const Tensor& x, const Tensor& indices, const SliceLayout& layout)
      : layout_(layout),
        indices_(indices),
        operand_rank_(x.rank()),
        spanned_(other_dimensions(x.rank(), layout.collapsed, layout.operand_batch)),
        listed_(other_dimensions(indices.rank(), {layout.index_vector})),
        unwindowed_(other_dimensions(rank(), layout.window)) {
    require_integer(indices, "the indices");
    const auto is_batch = [&](int d) { return has(layout.operand_batch, d); };
    if (spanned_.size() != layout.window.size() || unwindowed_.size() != listed_.size() ||
        layout.operand_batch.size() != layout.indices_batch.size() || has(layout.indices_batch, layout.index_vector) ||
        std::ranges::any_of(layout.indexed, is_batch) || std::ranges::any_of(layout.collapsed, is_batch)) {
      user_error("the dimension numbers do not fit an operand of {} and indices of {}", to_string(x.shape),
                 to_string(indices.shape));
    }
    require_equal(b, joined(indices.shape, {1})[layout.index_vector], layout.indexed.size(),
                  "the length of an index vector and the number of dimensions that it indexes");
    for (size_t i = 0; i < layout.operand_batch.size(); ++i) {
      require_equal(b, x.shape[layout.operand_batch[i]], indices.shape[layout.indices_batch[i]], "the batch sizes");
    }
  }

  int rank() const { return static_cast<int>(layout_.window.size() + listed_.size()); }
  /// The dimensions of the operand that a window runs along.
  const Dimensions& spanned() const { return spanned_; }

  Shape slices_shape(const Shape& window) const {
    Shape shape(rank());
    place_items(shape, layout_.window, window);
    place_items(shape, unwindowed_, picked(indices_.shape, listed_));
    return shape;
  }

  /// Where in the operand an element of the slices lies. `start` turns an index into a position along a dimension.
  Position locate(const Position& p, FunctionRef<Expr(const Expr&, int)> start) const {
    Position in_indices(indices_.rank());
    place_items(in_indices, listed_, picked(p, unwindowed_));
    Position position(operand_rank_, 0);
    place_items(position, spanned_, picked(p, layout_.window));
    place_items(position, layout_.operand_batch, picked(in_indices, layout_.indices_batch));
    for (size_t k = 0; k < layout_.indexed.size(); ++k) {
      if (layout_.index_vector < indices_.rank()) in_indices[layout_.index_vector] = k;
      const int d = layout_.indexed[k];
      position[d] = position[d] + start(indices_.at(in_indices), d);
    }
    return position;
  }

  /// The dimensions of the slices along which updates may meet.
  Dimensions meeting() const {
    Dimensions dimensions;
    for (size_t i = 0; i < listed_.size(); ++i) {
      if (!has(layout_.indices_batch, listed_[i])) dimensions.push_back(unwindowed_[i]);
    }
    for (size_t i = 0; i < spanned_.size(); ++i) {
      if (has(layout_.indexed, spanned_[i])) dimensions.push_back(layout_.window[i]);
    }
    std::ranges::sort(dimensions);
    return dimensions;
  }

 private:
  const SliceLayout& layout_;
  const Tensor& indices_;
  int operand_rank_;
  Dimensions spanned_;
  /// The dimensions of the indices, and the same ones in the slices.
  Dimensions listed_;
  Dimensions unwindowed_;
};

/// `combine` for each tensor alone, over Variables 0 and 1; nothing if a result depends on the other tensors.
std::optional<Exprs> separate(const Tensors& operands, Combiner combine) {
  Exprs olds;
  Exprs news;
  for (const Tensor& x : operands) {
    olds.push_back(variable(2 * std::ssize(olds), x.type));
    news.push_back(variable(2 * std::ssize(news) + 1, x.type));
  }
  const Exprs results = combine(olds, news);
  Exprs alone;
  for (size_t k = 0; k < results.size(); ++k) {
    const auto is_own = [&](const Expr& e) { return e == olds[k] || e == news[k]; };
    if (!std::ranges::all_of(collect(results[k], ExprKind::Variable), is_own)) return std::nullopt;
    const DType type = operands[k].type;
    alone.push_back(substitute(results[k], Exprs{olds[k], news[k]}, Exprs{variable(0, type), variable(1, type)}));
  }
  return alone;
}

}  // namespace

Dimensions other_dimensions(int rank, const Dimensions& first, const Dimensions& second) {
  Dimensions others;
  for (int d = 0; d < rank; ++d) {
    if (!has(first, d) && !has(second, d)) others.push_back(d);
  }
  return others;
}

Exprs picked(const Exprs& list, const Dimensions& dimensions) {
  Exprs items;
  for (const int d : dimensions) items.push_back(list.at(d));
  return items;
}

void place_items(Exprs& list, const Dimensions& dimensions, const Exprs& items) {
  for (size_t i = 0; i < dimensions.size(); ++i) list.at(dimensions[i]) = items.at(i);
}

Tensor read_block(Builder& b, const Tensor& x, const Tensors& starts, const Shape& sizes) {
  return b.map(sizes, [&](const Position& p) { return x.at(block_position(b, x, starts, sizes, p)); });
}

Tensor write_block(Builder& b, const Tensor& x, const Tensors& starts, const Tensor& block) {
  require_same_type({x, block});
  if (block.shape == x.shape) return block;
  return b.scatter(
      x, block.shape, {}, [](const Expr&, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        return tensor::Write{0, block_position(b, x, starts, block.shape, p), block.at(p), boolean(true)};
      });
}

Tensor gather_slices(Builder& b, const Tensor& x, const Tensor& indices, const SliceLayout& layout,
                     const Shape& sizes) {
  const Slicing slicing(b, x, indices, layout);
  require_fit(b, sizes, x.shape);
  const Shape shape = slicing.slices_shape(picked(sizes, slicing.spanned()));
  for (const int d : layout.collapsed) {
    b.check(eq(sizes[d], 1) | eq(product(shape), 0), "a slice cannot be {} long in the collapsed dimension {}",
            {sizes[d], d});
  }
  const auto start = [&](const Expr& index, int d) { return clamped_index(index, 0, x.shape[d] - sizes[d]); };
  return b.map(shape, [&](const Position& p) { return x.at(slicing.locate(p, start)); });
}

Tensors scatter_slices(Builder& b, const Tensors& operands, const Tensor& indices, const Tensors& updates,
                       const SliceLayout& layout, Combiner combine, bool are_unique, bool drops_windows) {
  const Shape& whole = operands[0].shape;
  const Slicing slicing(b, operands[0], indices, layout);
  require_rank(updates[0], slicing.rank(), "the updates");
  const Shape window = picked(updates[0].shape, layout.window);
  require_fit(b, window, picked(whole, slicing.spanned()));
  const Shape shape = slicing.slices_shape(window);
  for (size_t k = 0; k < operands.size(); ++k) {
    require_shape(b, operands[k], whole, "each operand");
    require_shape(b, updates[k], shape, "the updates");
    require_same_type({operands[k], updates[k]});
  }

  Shape thickness(whole.size(), 1);
  place_items(thickness, slicing.spanned(), window);
  const Dimensions inner = are_unique ? Dimensions() : slicing.meeting();
  const Dimensions outer = other_dimensions(slicing.rank(), inner);
  const auto write = [&](size_t k, const Position& point, const Position& step) {
    Position p(shape.size());
    place_items(p, outer, point);
    place_items(p, inner, step);
    Expr inside = boolean(true);
    const Position target = slicing.locate(p, [&](const Expr& index, int d) {
      const Expr start = clamped_index(index, -whole[d], whole[d]);
      if (drops_windows) inside = inside & ge(start, 0) & le(start + thickness[d], whole[d]);
      return start;
    });
    for (size_t d = 0; d < whole.size(); ++d) inside = inside & in_range(target[d], whole[d]);
    return tensor::Write{0, target, updates[k].at(p), inside};
  };

  if (const std::optional<Exprs> alone = separate(operands, combine)) {
    Tensors results;
    for (size_t k = 0; k < operands.size(); ++k) {
      results.push_back(b.scatter(
          operands[k], picked(shape, outer), picked(shape, inner),
          [&](const Expr&, const Expr&) { return (*alone)[k]; },
          [&](const Position& point, const Position& step) { return write(k, point, step); }));
    }
    return results;
  }
  return b.serial(operands, picked(shape, outer), picked(shape, inner),
                  [&](const Tensors& now, const Position& point, const Position& step) {
                    std::vector<tensor::Write> writes;
                    Exprs olds;
                    Exprs news;
                    for (size_t k = 0; k < now.size(); ++k) {
                      const tensor::Write& added = writes.emplace_back(write(k, point, step));
                      olds.push_back(now[k].at(added.position, added.condition));
                      news.push_back(added.value);
                    }
                    const Exprs results = combine(olds, news);
                    for (size_t k = 0; k < now.size(); ++k) {
                      writes[k].result = static_cast<int>(k);
                      writes[k].value = results[k];
                    }
                    return writes;
                  });
}

}  // namespace isorun::compiler::ops
