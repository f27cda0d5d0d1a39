#include "import/onnx/value.h"

#include <algorithm>

#include "base/error.h"

namespace isorun::import::onnx {
namespace {

bool same_type_and_rank(const Tensor& a, const Tensor& b) { return a.type == b.type && a.rank() == b.rank(); }

/// `value` with each of its tensors, in order, passed through `change`.
Value change_tensors(const Value& value, FunctionRef<Tensor(const Tensor&)> change) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return change(*tensor);
  if (const auto* sequence = std::get_if<Sequence>(&value)) {
    Sequence changed{sequence->type};
    for (const Tensor& item : sequence->items) changed.items.push_back(change(item));
    return changed;
  }
  const auto* optional = std::get_if<Optional>(&value);
  if (!optional || !optional->content) return value;
  return Optional{std::make_shared<Value>(change_tensors(*optional->content, change))};
}

}  // namespace

std::string describe(const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return isorun::format("{}{}", to_string(tensor->type), to_string(tensor->shape));
  }
  if (const auto* sequence = std::get_if<Sequence>(&value)) {
    return isorun::format("a sequence of {} tensors", sequence->items.size());
  }
  if (const auto* optional = std::get_if<Optional>(&value)) {
    return optional->content ? "an optional holding " + describe(*optional->content) : "an empty optional";
  }
  return "missing";
}

const Tensor& as_tensor(const Value& value, std::string_view what) {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (!tensor) user_error("{} must be a tensor, but is {}", what, describe(value));
  return *tensor;
}

bool same_structure(const Value& a, const Value& b) {
  if (a.index() != b.index()) return false;
  if (const auto* tensor = std::get_if<Tensor>(&a)) return same_type_and_rank(*tensor, std::get<Tensor>(b));
  if (const auto* sequence = std::get_if<Sequence>(&a)) {
    return std::ranges::equal(sequence->items, std::get<Sequence>(b).items, same_type_and_rank);
  }
  if (const auto* optional = std::get_if<Optional>(&a)) {
    const auto& other = std::get<Optional>(b).content;
    return optional->content && other ? same_structure(*optional->content, *other) : optional->content == other;
  }
  return true;
}

Tensors flatten(const Values& values) {
  Tensors tensors;
  for (const Value& value : values) {
    change_tensors(value, [&](const Tensor& tensor) { return tensors.emplace_back(tensor); });
  }
  return tensors;
}

Values unflatten(const Values& like, std::span<const Tensor> tensors) {
  Values values;
  size_t next = 0;
  for (const Value& value : like) {
    values.push_back(change_tensors(value, [&](const Tensor&) { return tensors[next++]; }));
  }
  return values;
}

}  // namespace isorun::import::onnx
