// The Builder's values and computing nodes. See also builder_knowledge.cpp, builder_branch.cpp and builder_loop.cpp.
#include "compiler/ir/tensor/builder.h"

#include "base/error.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/rank_limit.h"

namespace isorun::compiler::tensor {
namespace {

Node node_over(Op op, const Shape& shape, const Shape& inner) {
  require_rank(shape.size());
  return {.op = op, .axes = make_axes(shape), .inner = make_axes(inner, std::ssize(shape))};
}

/// A node that works along the last dimension of `shape`, with the values that `elements` gives.
Node node_along_rows(Op op, const Shape& shape, FunctionRef<Exprs(const Position&)> elements) {
  ISORUN_ASSERT(!shape.empty());
  Node node = node_over(op, Shape(shape.begin(), shape.end() - 1), {shape.back()});
  node.values = elements(make_axes(shape));
  return node;
}

std::vector<DType> types_of(const Exprs& values) {
  std::vector<DType> types;
  for (const Expr& value : values) types.push_back(value.type());
  return types;
}

/// Variables typed like `values`, numbered as the first (0) or second (1) tuple of Node::combine.
Exprs tuple_like(const Exprs& values, int64_t which) {
  Exprs tuple;
  for (const Expr& value : values)
    tuple.push_back(variable(which * std::ssize(values) + std::ssize(tuple), value.type()));
  return tuple;
}

void set_fold(Node& node, const Fold& fold) {
  node.combine = fold.combine(tuple_like(node.values, 0), tuple_like(node.values, 1));
  for (size_t i = 0; i < fold.init.size(); ++i) node.init.push_back(cast(node.values.at(i).type(), fold.init[i]));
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
  return append({.op = Op::ReadVariable, .dimension = number}, {like.type}, like.shape)[0];
}

void Builder::write_variable(int number, const Tensor& value) {
  append({.op = Op::WriteVariable, .operands = {value.id}, .dimension = number});
}

Tensor Builder::map(const Shape& shape, FunctionRef<Expr(const Position&)> element) {
  Node node = node_over(Op::Map, shape, {});
  Expr body = element(node.axes);
  if (body.type() == DType::Index) body = cast(DType::I64, body);
  if (body.kind() == ExprKind::Load) {
    Tensor source = tensor(static_cast<ValueId>(body.id()));
    if (source.shape == shape && body == source.at(node.axes)) return source;
  }
  node.values = {body};
  return append_or_track(std::move(node), body.type(), shape);
}

Tensors Builder::reduce(const Shape& shape, const Shape& inner, const Fold& fold,
                        FunctionRef<Exprs(const Position&, const Position&)> elements) {
  Node node = node_over(Op::Reduce, shape, inner);
  node.values = elements(node.axes, node.inner);
  set_fold(node, fold);
  const std::vector<DType> types = types_of(node.values);
  if (types.size() == 1) return {append_or_track(std::move(node), types[0], shape)};
  return append(std::move(node), types, shape);
}

Tensor Builder::reduce(ScalarOp op, const Shape& shape, const Shape& inner,
                       FunctionRef<Expr(const Position&, const Position&)> element) {
  const Expr value = element(make_axes(shape), make_axes(inner, std::ssize(shape)));
  const auto combine = [&](const Exprs& a, const Exprs& b) { return Exprs{scalar_op(op, {a[0], b[0]})}; };
  return reduce(shape, inner, {{identity_of(op, value.type())}, combine},
                [&](const Position&, const Position&) { return Exprs{value}; })[0];
}

Tensor Builder::contract(DType type, const Shape& shape, const Shape& inner,
                         FunctionRef<Exprs(const Position&, const Position&)> factors) {
  ISORUN_ASSERT(!is_storage_only(type));
  Node node = node_over(Op::Contract, shape, inner);
  node.values = factors(node.axes, node.inner);
  return append(std::move(node), {type}, shape)[0];
}

Tensors Builder::scan(const Shape& shape, const Fold& fold, FunctionRef<Exprs(const Position&)> elements) {
  Node node = node_along_rows(Op::Scan, shape, elements);
  set_fold(node, fold);
  const std::vector<DType> types = types_of(node.values);
  return append(std::move(node), types, shape);
}

Tensors Builder::sort(const Shape& shape, FunctionRef<Expr(const Exprs&, const Exprs&)> before,
                      FunctionRef<Exprs(const Position&)> elements) {
  Node node = node_along_rows(Op::Sort, shape, elements);
  node.combine = {before(tuple_like(node.values, 0), tuple_like(node.values, 1))};
  const std::vector<DType> types = types_of(node.values);
  return append(std::move(node), types, shape);
}

Tensor Builder::scatter(const Tensor& base, const Shape& shape, const Shape& inner,
                        FunctionRef<Expr(const Expr&, const Expr&)> combine,
                        FunctionRef<Write(const Position&, const Position&)> write) {
  Node node = node_over(Op::Scatter, shape, inner);
  node.operands = {base.id};
  node.writes = {write(node.axes, node.inner)};
  node.combine = {combine(variable(0, base.type), variable(1, node.writes[0].value.type()))};
  return append(std::move(node), {base.type}, base.shape)[0];
}

Tensors Builder::serial(const Tensors& initial, const Shape& shape, const Shape& inner,
                        FunctionRef<std::vector<Write>(const Tensors&, const Position&, const Position&)> step) {
  Node node = node_over(Op::Serial, shape, inner);
  Tensors results;
  for (const Tensor& start : initial) {
    node.operands.push_back(start.id);
    node.results.push_back(results.emplace_back(new_value(start.type, start.shape)).id);
  }
  node.writes = step(results, node.axes, node.inner);
  append(std::move(node));
  return results;
}

Tensor Builder::concat(const Tensors& parts, int dimension) {
  Node node{.op = Op::Concat, .dimension = dimension};
  Shape shape = parts.at(0).shape;
  shape.at(dimension) = 0;
  for (const Tensor& part : parts) {
    ISORUN_ASSERT(part.type == parts[0].type && part.rank() == parts[0].rank());
    if (part.shape[dimension].as_int() != 0) node.operands.push_back(part.id);
    shape[dimension] = shape[dimension] + part.shape[dimension];
  }
  if (node.operands.empty()) return parts[0];
  if (node.operands.size() == 1) return tensor(node.operands[0]);
  return append_or_track(std::move(node), parts[0].type, shape);
}

Tensors Builder::host_call(std::string function, std::vector<std::string> attributes, const Tensors& operands,
                           const std::vector<HostResult>& results) {
  constexpr int64_t kTypicalSize = 64;
  Node node{.op = Op::HostCall,
            .operands = ids_of(operands),
            .message = std::move(function),
            .attributes = std::move(attributes)};
  Tensors values;
  for (HostResult result : results) {
    for (Expr& size : result.shape) {
      if (!size.defined()) size = node.symbols.emplace_back(new_symbol({0, kMaxExtent}, kTypicalSize));
    }
    values.push_back(new_value(result.type, std::move(result.shape)));
  }
  node.results = ids_of(values);
  append(std::move(node));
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
  for (Write& write : node.writes) {
    if (!write.condition.defined()) write.condition = boolean(true);
  }
  change_element_exprs(node, [&](const Expr& e) { return fold_known_loads(e); });
  if (origin_ >= 0) node.origins = {origin_};
  block_->nodes.push_back(std::move(node));
}

}  // namespace isorun::compiler::tensor
