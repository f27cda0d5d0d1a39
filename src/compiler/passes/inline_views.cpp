#include <algorithm>
#include <deque>
#include <numeric>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

/// Past this, index arithmetic costs more than a copy, and compile time stops being linear.
constexpr int kMostViewOperations = 48;
constexpr int kMostGeneratedOperations = 16;
/// Each view of a chain would otherwise list all those before it, in memory quadratic in its length.
constexpr size_t kMostViewOrigins = 64;
/// Constants this small are evaluated at once, so that chains of recipes stay short.
constexpr int64_t kSmallConstant = 4096;

bool is_view(const Map& map) {
  if (map.is_stored) return false;
  const Expr& body = map.element;
  if (!body.contains(ExprKind::Load)) return operation_count({&body, 1}) <= kMostGeneratedOperations;
  const auto loads = [](const Expr& e) { return e.contains(ExprKind::Load); };
  return body.kind() == ExprKind::Load && std::ranges::none_of(body.operands(), loads) &&
         operation_count({&body, 1}) <= kMostViewOperations;
}

/// The recipe for `element` over `axes`, if `node` reads constants alone, and that is not much larger than they are.
ConstantPtr recipe_of(const Function& function, const Node& node, const Exprs& axes, const Expr& element) {
  const auto count = product(extents_of(axes)).as_int();
  int64_t read = 0;
  for (const ValueId id : uses_of(node)) {
    if (!function.values[id].constant || function.values[id].constant->is_deep()) return nullptr;
    read += function.values[id].constant->elements();
  }
  return count && *count <= std::max(2 * read, kSmallConstant) ? constant_over(function, axes, element) : nullptr;
}

ConstantPtr fold_map(const Function& function, const Node& node) {
  const ConstantPtr folded = recipe_of(function, node, node.as<Map>()->axes, node.as<Map>()->element);
  if (!folded || folded->elements() > kSmallConstant || !folded->is_known()) return folded;
  std::vector<std::byte> bytes(folded->byte_count());
  folded->write_to(bytes);
  return Constant::stored(folded->type(), Bytes(std::move(bytes)));
}

/// The result of a sum of F32 constants, such as the norm in a weight normalisation. It is added up in F64.
ConstantPtr fold_sum(const Function& function, const Node& node) {
  constexpr int64_t kMostTerms = int64_t{1} << 26;
  const Reduce& sum = *node.as<Reduce>();
  if (sum.combine != combiner_of(ScalarOp::Add, DType::F32) || !sum.init[0].is_constant()) return nullptr;
  const ConstantPtr recipe = recipe_of(function, node, joined(sum.axes, sum.inner), sum.values[0]);
  if (!recipe || !recipe->is_known() || recipe->elements() == 0 || recipe->elements() > kMostTerms) return nullptr;
  std::vector<float> terms(recipe->elements());
  recipe->write_to(std::as_writable_bytes(std::span(terms)));
  const int64_t length = *product(extents_of(sum.inner)).as_int();
  std::vector<float> totals;
  for (auto row = terms.begin(); row != terms.end(); row += length)
    totals.push_back(static_cast<float>(std::accumulate(row, row + length, to_double(DType::F32, sum.init[0].bits()))));
  return Constant::stored(DType::F32, Bytes::copy_of(std::as_bytes(std::span(totals))));
}

/// Whether `data` is one number, or a short mask with one value, as exporters write for attention that is not causal.
bool is_uniform(const Constant& data) {
  const int64_t most = data.type() == DType::Bool ? kSmallConstant : 1;
  if (!data.is_known() || data.elements() == 0 || data.elements() > most) return false;
  int64_t equal = 1;
  while (equal < data.elements() && data.at(equal) == data.at(0)) ++equal;
  return equal == data.elements();
}

/// Whether `load` is a window of `user` whose taps are evenly spaced, but are not so in `source`, which it is a view
/// of.
bool makes_window_uneven(const Contract* user, const Expr& load, const Expr& source, int64_t least_sum) {
  if (user == nullptr || source.kind() != ExprKind::Load || estimate(product(extents_of(user->inner))) < least_sum)
    return false;
  const auto is_even = [](const Expr& e, const Expr& tap) {
    return std::ranges::all_of(e.position(), [&](const Expr& place) { return split_affine(place, tap).has_value(); });
  };
  return std::ranges::any_of(user->inner, [&](const Expr& tap) {
    const auto slides = [&](const Expr& place) { return depends_on(place, tap) && depends_on_any(place, user->axes); };
    return std::ranges::any_of(load.position(), slides) && is_even(load, tap) && !is_even(source, tap);
  });
}

class ViewInliner {
 public:
  ViewInliner(Function& function, int64_t least_even_sum, FunctionRef<bool(const Node&)> keeps, bool folds_sums)
      : function_(function),
        least_even_sum_(least_even_sum),
        keeps_(keeps),
        folds_sums_(folds_sums),
        escapes_(find_escaping_uses(function)),
        views_(function.values.size()) {}

  void run(Block& block) {
    for (Node& node : block.nodes) {
      if (!node.is<Bind>()) {
        change_element_exprs(node, [&](const Expr& e) {
          return transform(e, ExprKind::Load, [&](const Expr& load) { return see_through(load, node); });
        });
      }
      for (Block& inner : blocks_of(node)) run(inner);
      if (folds_sums_ && node.is<Reduce>()) function_.values[node.results[0]].constant = fold_sum(function_, node);
      if (!node.is<Map>()) continue;
      if (!is_view(*node.as<Map>()) && !escapes_[node.results[0]]) drop_ignored_axes(node);
      const ValueId result = node.results[0];
      if (is_view(*node.as<Map>())) views_[result] = &node;
      if (keeps_ && keeps_(node)) continue;
      if (views_[result] == nullptr || escapes_[result]) function_.values[result].constant = fold_map(function_, node);
    }
    std::erase_if(block.nodes, [&](const Node& node) {
      return node.is<Map, Reduce>() && function_.values[node.results[0]].constant;
    });
  }

 private:
  /// Whether `load` stays in bounds at a point of its node's other axes, even if some axis that it ignores is empty.
  bool is_always_valid(const Expr& load) const {
    const Shape& shape = function_.values[load.id()].shape;
    return std::ranges::equal(load.position(), shape, [](const Expr& place, const Expr& size) {
      return size.as_int().value_or(0) > 0 || (place.kind() == ExprKind::Axis && place.extent() == size);
    });
  }

  /// Makes a Map that repeats its values along some axes compute each once, for a view to repeat.
  void drop_ignored_axes(Node& node) {
    Map& map = *node.as<Map>();
    const Exprs used = collect(map.element, ExprKind::Axis);
    Exprs kept = map.axes;
    for (Expr& axis : kept) axis = std::ranges::count(used, axis) == 0 ? Expr(0) : axis;
    if (kept == map.axes || product(extents_of(map.axes)).as_int() == 0 ||
        !std::ranges::all_of(collect(map.element, ExprKind::Load), [&](const Expr& e) { return is_always_valid(e); })) {
      return;
    }
    const ValueId distinct = add_value(function_, map.element.type(), extents_of(kept));
    escapes_.push_back(false);
    views_.push_back(nullptr);
    views_[node.results[0]] =
        &broadcasts_.emplace_back(Node{Map{map.axes, load_of(function_, distinct, kept)}, node.results});
    node.results = {distinct};
    map.axes = kept;
  }

  Expr see_through(const Expr& load, Node& user) const {
    if (const Node* view = views_[load.id()]) {
      const Expr source = element_of(*view->as<Map>(), load);
      if (makes_window_uneven(user.as<Contract>(), load, source, least_even_sum_)) return load;
      if (view->origins.size() <= kMostViewOrigins) merge_origins(user.origins, view->origins);
      return source;
    }
    const ConstantPtr& data = function_.values[load.id()].constant;
    return data && is_uniform(*data) ? predicated(constant_bits(load.type(), data->at(0)), load.predicate()) : load;
  }

  Function& function_;
  int64_t least_even_sum_;
  FunctionRef<bool(const Node&)> keeps_;
  bool folds_sums_;
  std::vector<bool> escapes_;
  std::vector<const Node*> views_;
  std::deque<Node> broadcasts_;
};

}  // namespace

void inline_views_and_fold(Function& function, int64_t least_even_sum, FunctionRef<bool(const Node&)> keeps,
                           bool folds_sums) {
  ViewInliner(function, least_even_sum, keeps, folds_sums).run(function.body);
}

}  // namespace isorun::compiler::passes
