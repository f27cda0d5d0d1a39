// The Builder's values and computing nodes. See also builder_knowledge.cpp, builder_branch.cpp and builder_loop.cpp.
#include "compiler/ir/tensor/builder.h"

#include "base/error.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/nodes.h"
#include "compiler/ir/tensor/rank_limit.h"

namespace isorun::compiler::tensor {
namespace {

Exprs outer_axes(const Shape& shape) {
  require_rank(shape.size());
  return make_axes(shape);
}

Exprs inner_axes(const Shape& shape, const Shape& inner) { return make_axes(inner, std::ssize(shape)); }

/// A Scan or Sort along the last dimension of `shape`, with the values that `elements` gives.
template <typename Op>
Op along_rows(const Shape& shape, FunctionRef<Exprs(const Position&)> elements) {
  ISORUN_ASSERT(!shape.empty());
  const Exprs axes = outer_axes(shape);
  return {.axes = {axes.begin(), axes.end() - 1}, .along = axes.back(), .values = elements(axes)};
}

void set_fold(auto& op, const Fold& fold) {
  const auto [first, second] = combiner_parameters(op.values);
  op.combine = fold.combine(first, second);
  for (size_t i = 0; i < fold.init.size(); ++i) op.init.push_back(cast(op.values.at(i).type(), fold.init[i]));
}

Write with_condition(Write write) {
  if (!write.condition.defined()) write.condition = boolean(true);
  return write;
}

}  // namespace

Expr Tensor::at(const Position& position, const Expr& predicate) const {
  ISORUN_ASSERT(defined() && position.size() == shape.size());
  Position simple = position;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i].as_int() == 1) simple[i] = 0;
    if (shape[i].as_int() == 0) return constant_bits(type, 0);
  }
  return load(id, type, simple, predicate);
}

std::vector<ValueId> ids_of(const Tensors& tensors) {
  std::vector<ValueId> ids;
  for (const Tensor& tensor : tensors) ids.push_back(tensor.id);
  return ids;
}

void require_alike(const Tensors& a, const Tensors& b, std::string_view what) {
  if (a.size() != b.size()) user_error("{} differ in number: {} and {}", what, a.size(), b.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].defined() && b[i].defined() && (a[i].type != b[i].type || a[i].rank() != b[i].rank())) {
      user_error("{} differ in type or rank: {}{} and {}{}", what, to_string(a[i].type), to_string(a[i].shape),
                 to_string(b[i].type), to_string(b[i].shape));
    }
  }
}

Expr identity_of(ScalarOp op, DType type) {
  switch (op) {
    case ScalarOp::Add:
    case ScalarOp::Or: return constant(type, 0);
    case ScalarOp::Mul: return constant(type, 1);
    case ScalarOp::And: return int_constant(type, -1);
    case ScalarOp::Min: return constant_bits(type, highest_value(type));
    case ScalarOp::Max: return constant_bits(type, lowest_value(type));
    default: internal_error("{} has no identity", to_string(op));
  }
}

Builder::Builder(Function& function, bool speculate)
    : function_(function), speculate_(speculate), block_(&function.body) {}

void Builder::set_origin(int origin, std::string context) {
  origin_ = origin;
  context_ = std::move(context);
}

Tensor Builder::tensor(ValueId id) const { return {id, function_.values.at(id).type, function_.values[id].shape}; }

Expr Builder::input_size(int64_t hint) {
  if (input_sizes_ == function_.symbol_count) ++input_sizes_;
  return new_symbol({0, kMaxExtent}, hint);
}

Tensor Builder::input(Port port, DType type, Shape shape) {
  Tensor value = new_value(type, std::move(shape));
  function_.inputs.push_back(std::move(port));
  function_.body.parameters.push_back(value.id);
  return value;
}

void Builder::output(Port port, const Tensor& value) {
  function_.outputs.push_back(std::move(port));
  function_.body.results.push_back(value.id);
}

Tensor Builder::constant(ConstantPtr data, Shape shape) {
  ISORUN_ASSERT(product(shape).as_int() == data->elements());
  const DType type = data->type();
  return new_value(type, std::move(shape), std::move(data));
}

Tensor Builder::constant(DType type, Shape shape, Bytes bytes) {
  return constant(Constant::stored(type, std::move(bytes)), std::move(shape));
}

Tensor Builder::read_variable(int number, const Value& like) {
  return append({ReadVariable{number}}, {like.type}, like.shape)[0];
}

void Builder::write_variable(int number, const Tensor& value) { append({WriteVariable{number, value.id}}); }

Tensor Builder::map(const Shape& shape, FunctionRef<Expr(const Position&)> element) {
  const Exprs axes = outer_axes(shape);
  Expr body = element(axes);
  if (body.type() == DType::Index) body = cast(DType::I64, body);
  if (body.kind() == ExprKind::Load) {
    Tensor source = tensor(static_cast<ValueId>(body.id()));
    if (source.shape == shape && body == source.at(axes)) return source;
  }
  return append_or_track({Map{axes, body}}, body.type(), shape);
}

Tensor Builder::stored_map(const Shape& shape, FunctionRef<Expr(const Position&)> element) {
  const Exprs axes = outer_axes(shape);
  const Expr body = element(axes);
  return append({Map{axes, body, true}}, {body.type()}, shape)[0];
}

Tensors Builder::reduce(const Shape& shape, const Shape& inner, const Fold& fold,
                        FunctionRef<Exprs(const Position&, const Position&)> elements) {
  Reduce op{outer_axes(shape), inner_axes(shape, inner)};
  op.values = elements(op.axes, op.inner);
  set_fold(op, fold);
  const std::vector<DType> types = types_of(op.values);
  if (types.size() == 1) return {append_or_track({std::move(op)}, types[0], shape)};
  return append({std::move(op)}, types, shape);
}

Tensor Builder::reduce(ScalarOp op, const Shape& shape, const Shape& inner,
                       FunctionRef<Expr(const Position&, const Position&)> element) {
  const Expr value = element(make_axes(shape), make_axes(inner, std::ssize(shape)));
  const auto combine = [&](const Exprs& a, const Exprs& b) { return Exprs{scalar_op(op, {a[0], b[0]})}; };
  return reduce(shape, inner, {{identity_of(op, value.type())}, combine},
                [&](const Position&, const Position&) { return Exprs{value}; })[0];
}

Tensor Builder::contract(DType type, const Shape& shape, const Shape& inner,
                         FunctionRef<Exprs(const Position&, const Position&)> operands, const ContractionHints& hints) {
  ISORUN_ASSERT(!is_storage_only(type));
  Contract op{outer_axes(shape), inner_axes(shape, inner)};
  op.hints = hints;
  const Exprs pair = operands(op.axes, op.inner);
  ISORUN_ASSERT(pair.size() == 2);
  op.lhs = pair[0];
  op.rhs = pair[1];
  return append({std::move(op)}, {type}, shape)[0];
}

Tensors Builder::scan(const Shape& shape, const Fold& fold, FunctionRef<Exprs(const Position&)> elements) {
  auto op = along_rows<Scan>(shape, elements);
  set_fold(op, fold);
  return append({op}, types_of(op.values), shape);
}

Tensors Builder::sort(const Shape& shape, FunctionRef<Expr(const Exprs&, const Exprs&)> before,
                      FunctionRef<Exprs(const Position&)> elements, const Expr& kept) {
  auto op = along_rows<Sort>(shape, elements);
  const auto [first, second] = combiner_parameters(op.values);
  op.before = before(first, second);
  Shape result = shape;
  if (kept.defined()) result.back() = kept;
  return append({op}, types_of(op.values), result);
}

Tensor Builder::scatter(const Tensor& base, const Shape& shape, const Shape& inner,
                        FunctionRef<Expr(const Expr&, const Expr&)> combine,
                        FunctionRef<Write(const Position&, const Position&)> write) {
  Scatter op{base.id, outer_axes(shape), inner_axes(shape, inner)};
  op.update = with_condition(write(op.axes, op.inner));
  const auto [old, update] = combiner_parameters({base.type}, {op.update.value.type()});
  op.combine = combine(old[0], update[0]);
  return append({std::move(op)}, {base.type}, base.shape)[0];
}

Tensors Builder::serial(const Tensors& initial, const Shape& shape, const Shape& inner,
                        FunctionRef<std::vector<Write>(const Tensors&, const Position&, const Position&)> step) {
  Serial op{ids_of(initial), outer_axes(shape), inner_axes(shape, inner)};
  Tensors results;
  for (const Tensor& start : initial) results.push_back(new_value(start.type, start.shape));
  for (const Write& write : step(results, op.axes, op.inner)) op.writes.push_back(with_condition(write));
  append({std::move(op), ids_of(results)});
  return results;
}

Tensor Builder::concat(const Tensors& parts, int dimension) {
  Concat op{.dimension = dimension};
  Shape shape = parts.at(0).shape;
  shape.at(dimension) = 0;
  for (const Tensor& part : parts) {
    ISORUN_ASSERT(part.type == parts[0].type && part.rank() == parts[0].rank());
    if (part.shape[dimension].as_int() != 0) op.parts.push_back(part.id);
    shape[dimension] = shape[dimension] + part.shape[dimension];
  }
  if (op.parts.empty()) return parts[0];
  if (op.parts.size() == 1) return tensor(op.parts[0]);
  return append_or_track({std::move(op)}, parts[0].type, shape);
}

Tensor Builder::grow(const Tensor& base, int dimension, const Shape& shape,
                     FunctionRef<Expr(const Position&)> element) {
  const Exprs axes = outer_axes(shape);
  return append({Grow{base.id, dimension, axes, element(axes)}}, {base.type}, shape)[0];
}

Tensors Builder::host_call(std::string function, std::vector<std::string> attributes, const Tensors& pair,
                           const std::vector<HostResult>& results) {
  constexpr int64_t kTypicalSize = 64;
  HostCall op{std::move(function), std::move(attributes), ids_of(pair)};
  Tensors values;
  for (HostResult result : results) {
    for (Expr& size : result.shape) {
      if (!size.defined()) size = op.symbols.emplace_back(new_symbol({0, kMaxExtent}, kTypicalSize));
    }
    values.push_back(new_value(result.type, std::move(result.shape)));
  }
  append({std::move(op), ids_of(values)});
  return values;
}

Tensor Builder::new_value(DType type, Shape shape, ConstantPtr data) {
  require_rank(shape.size());
  function_.values.push_back({type, shape, std::move(data)});
  return {static_cast<ValueId>(function_.values.size()) - 1, type, std::move(shape)};
}

Expr Builder::new_symbol(Interval range, int64_t hint) {
  range = {std::max(range.low, -kMaxHostInt), std::min(range.high, kMaxHostInt)};
  return symbol(function_.symbol_count++, range, std::max(range.low, std::min(hint, range.high)));
}

Tensors Builder::append(Node node, const std::vector<DType>& types, const Shape& shape) {
  Tensors results;
  for (const DType type : types) node.results.push_back(results.emplace_back(new_value(type, shape)).id);
  append(std::move(node));
  return results;
}

void Builder::append(Node node) {
  change_element_exprs(node, [&](const Expr& e) { return fold_known_loads(e); });
  if (origin_ >= 0) node.origins = {origin_};
  block_->nodes.push_back(std::move(node));
}

}  // namespace isorun::compiler::tensor
