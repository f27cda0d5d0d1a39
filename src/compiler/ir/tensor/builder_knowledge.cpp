// What the Builder knows before the run: the elements of small tensors, and facts about sizes.
#include <algorithm>

#include "base/error.h"
#include "base/fault_flag.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ir/tensor/builder.h"
#include "compiler/ir/tensor/nodes.h"

namespace isorun::compiler::tensor {
namespace {

/// Shapes, pads and scales are this small. Larger constant tensors are folded by a pass, far more cheaply.
int64_t most_tracked(DType type) { return is_float(type) ? 16 : 64; }

constexpr int64_t kMostListed = 1 << 16;

Expr choose(const Expr& place, std::span<const Expr> elements, int64_t first) {
  if (elements.size() == 1) return elements[0];
  const size_t half = elements.size() / 2;
  const int64_t middle = first + static_cast<int64_t>(half);
  return select(lt(place, middle), choose(place, elements.first(half), first),
                choose(place, elements.subspan(half), middle));
}

std::string fill_in(const std::string& message, const Exprs& shown) {
  std::string text = message;
  size_t place = 0;
  for (const Expr& value : shown) {
    place = text.find("{}", place);
    if (place == std::string::npos) break;
    text.replace(place, 2, value.is_constant() ? to_string(value) : "?");
  }
  return text;
}

}  // namespace

Tensor Builder::from_elements(DType type, Shape shape, const Exprs& elements) {
  ISORUN_ASSERT(product(shape).as_int() == std::ssize(elements));
  Exprs typed;
  for (const Expr& element : elements) typed.push_back(cast(type, element));
  if (std::ranges::all_of(typed, &Expr::is_constant)) {
    const size_t size = byte_size(type);
    std::vector<std::byte> bytes(typed.size() * size);
    for (size_t i = 0; i < typed.size(); ++i) store_scalar(type, typed[i].bits(), &bytes[i * size]);
    return constant(type, std::move(shape), Bytes(std::move(bytes)));
  }
  const Exprs axes = make_axes(shape);
  Tensor result = append({Map{axes, choose(linearize(axes, shape), typed, 0)}}, {type}, shape)[0];
  known_[result.id] = std::move(typed);
  return result;
}

std::optional<Exprs> Builder::known_elements(const Tensor& value) {
  if (const auto found = known_.find(value.id); found != known_.end()) return found->second;
  if (value.elements().as_int() == 0) return Exprs{};
  const ConstantPtr& data = function_.values.at(value.id).constant;
  if (!data || !data->is_known() || data->elements() > kMostListed) return std::nullopt;
  Exprs elements;
  for (int64_t i = 0; i < data->elements(); ++i) elements.push_back(constant_bits(value.type, data->at(i)));
  return elements;
}

Exprs Builder::read_ints(const Tensor& value, Interval range) {
  ISORUN_ASSERT(!is_float(value.type));
  if (auto elements = known_elements(value)) {
    for (Expr& element : *elements) element = cast(DType::Index, element);
    return *elements;
  }
  const auto count = value.elements().as_int();
  if (!count || *count > kMostListed) {
    user_error("a list of sizes, axes or indices must have a fixed and modest length, but its shape is {}",
               to_string(value.shape));
  }
  const Interval possible = cast(DType::Index, variable(0, value.type)).interval();
  range = {std::max(range.low, possible.low), std::min(range.high, possible.high)};
  const std::tuple key(value.id, range.low, range.high);
  if (const auto found = read_back_.find(key); found != read_back_.end()) return found->second;
  constexpr int64_t kTypical = 64;
  Bind bind;
  for (int64_t i = 0; i < *count; ++i) {
    bind.values.push_back(value.at(delinearize(i, value.shape)));
    bind.symbols.push_back(new_symbol(range, kTypical));
  }
  append({bind});
  if (block_ == &function_.body) read_back_[key] = bind.symbols;
  return bind.symbols;
}

/// `load` itself, unless its value is known.
Expr Builder::known_element(const Expr& load) {
  const Value& source = function_.values.at(load.id());
  const auto found = known_.find(static_cast<ValueId>(load.id()));
  if (source.constant ? !source.constant->is_known() : found == known_.end()) return load;
  const int64_t count = *product(source.shape).as_int();
  const auto place = count == 1 ? std::optional<int64_t>(0) : linearize(load.position(), source.shape).as_int();
  if (!place) return load;
  const Expr zero = constant_bits(load.type(), 0);
  if (*place < 0 || *place >= count) return zero;
  const Expr element =
      source.constant ? constant_bits(load.type(), source.constant->at(*place)) : found->second[*place];
  return select(load.predicate(), element, zero);
}

Expr Builder::fold_known_loads(const Expr& e) {
  return transform(e, ExprKind::Load, [&](const Expr& load) { return known_element(load); });
}

/// An element of a Concat, or of a Map or Reduce of a few steps, as a host value. Undefined if it is none.
Expr Builder::evaluate_element(const Node& node, Position position) {
  const auto known = [&](const Expr& e) {
    const Expr folded = fold_known_loads(e);
    return folded.is_host_value() ? folded : Expr();
  };
  if (const auto* map = node.as<Map>()) return known(substitute(map->element, map->axes, position));
  if (const auto* reduce = node.as<Reduce>()) {
    const Shape inner = extents_of(reduce->inner);
    const Expr row = substitute(reduce->values[0], reduce->axes, position);
    Exprs folded = reduce->init;
    for (int64_t step = 0; step < *product(inner).as_int(); ++step) {
      const Expr next = known(substitute(row, reduce->inner, delinearize(step, inner)));
      if (!next.defined()) return {};
      folded = apply_combiner(reduce->combine, folded, {next});
    }
    return folded[0].is_host_value() ? folded[0] : Expr();
  }
  const Concat& concat = *node.as<Concat>();
  Expr& along = position[concat.dimension];
  for (const ValueId id : concat.parts) {
    const Tensor part = tensor(id);
    const auto length = part.shape[concat.dimension].as_int();
    if (!length) break;
    if (*along.as_int() < *length) return known(part.at(position));
    along = along - *length;
  }
  return {};
}

std::optional<Exprs> Builder::evaluate_small(const Node& node, DType type, const Shape& shape) {
  const Shape inner = extents_of(inner_axes_of(node));
  const auto count = product(shape).as_int();
  const auto steps = product(inner).as_int();
  const auto is_small = [&](std::optional<int64_t> n) { return n && *n >= 0 && *n <= most_tracked(type); };
  if (!is_small(count) || !is_small(steps) || !is_small(*count * *steps)) return std::nullopt;

  Exprs elements;
  for (int64_t i = 0; i < *count; ++i) {
    const Expr element = evaluate_element(node, delinearize(i, shape));
    if (!element.defined()) return std::nullopt;
    const bool is_fixed = !element.contains(ExprKind::Symbol);
    elements.push_back(is_fixed && element.contains(ExprKind::Math) ? math::expand_math(element) : element);
  }
  return elements;
}

Tensor Builder::append_or_track(Node node, DType type, const Shape& shape) {
  if (const auto elements = evaluate_small(node, type, shape)) return from_elements(type, shape, *elements);
  return append(std::move(node), {type}, shape)[0];
}

std::optional<bool> Builder::decide(const Expr& condition) const {
  ISORUN_ASSERT(condition.type() == DType::Bool);
  return tensor::decide(condition, facts_, assumptions_);
}

void Builder::check(const Expr& condition, const std::string& message, const Exprs& shown) {
  const auto known = decide(condition);
  if (known == true) return;
  if (known == false) throw UserError(fill_in(message, shown));
  append({Check{condition, in_context(message), shown}});
  facts_.add(condition);
}

void Builder::check_elements(const Shape& shape, FunctionRef<Verdict(const Position&)> judge,
                             const std::string& message, const Exprs& shown) {
  const Exprs axes = make_axes(shape);
  const Verdict verdict = judge(axes);
  if (verdict.holds.is_true()) return;
  const auto at = [&](const Expr& e, int64_t place) {
    return fold_known_loads(substitute(e, axes, delinearize(place, shape)));
  };
  const int64_t count = product(shape).as_int().value_or(kMaxExtent);
  int64_t checked = 0;
  for (; checked < count && count <= most_tracked(DType::I64); ++checked) {
    const Expr holds = at(verdict.holds, checked);
    Exprs values = shown;
    values.insert(values.begin(), at(verdict.culprit, checked));
    if (!holds.is_host_value() || !values[0].is_host_value()) break;
    check(holds, message, values);
  }
  if (checked == count) return;

  const Expr wide = cast(byte_size(verdict.culprit.type()) > 4 ? DType::I64 : DType::I32, verdict.culprit);
  const Expr code =
      select(verdict.holds, int_constant(DType::I32, kNoFault), cast(DType::I32, clamp(wide, kNoFault + 1, INT32_MAX)));
  const Reduce worst{{}, axes, {code}, {int_constant(DType::I32, kNoFault)}, combiner_of(ScalarOp::Max, DType::I32)};
  const Tensor flag = append({worst}, {DType::I32}, {})[0];
  append({CheckFlag{flag.id, in_context(message), shown}});
}

std::string Builder::in_context(const std::string& message) const {
  return context_.empty() ? message : format("{}: {}", context_, message);
}

void Builder::fail(const std::string& message) { append({Check{boolean(false), message}}); }

bool Builder::restrict_inputs(const Expr& condition) {
  if (!is_older_than(condition, input_sizes_)) return false;
  function_.assumptions.push_back(condition);
  assumptions_.add(condition);
  return true;
}

bool Builder::assume(const Expr& condition, bool trust_caller) {
  if (const auto known = decide(condition)) return *known;
  if (!speculate_ || !is_older_than(condition, input_sizes_) || (!trust_caller && estimate(condition) == 0)) {
    return false;
  }
  function_.assumptions.push_back(condition);
  assumptions_.add(condition);
  return true;
}

}  // namespace isorun::compiler::tensor
