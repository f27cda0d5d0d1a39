#include "compiler/import/onnx/value.h"

namespace isorun::compiler::import::onnx {
namespace {

Optional holding(const Tensor& present, Value content) {
  return {present, std::make_shared<Value>(std::move(content))};
}

/// A packed value with each of its tensors, in order, passed through `change`, and the ranks of a list's items through
/// `change_ranks` if that is given.
Value change_tensors(const Value& value, FunctionRef<Tensor(const Tensor&)> change,
                     FunctionRef<uint32_t(uint32_t)> change_ranks = {}) {
  if (std::holds_alternative<Omitted>(value)) return value;
  if (const auto* list = std::get_if<PackedList>(&value)) {
    return PackedList{change(list->values), change(list->shapes),
                      change_ranks ? change_ranks(list->ranks) : list->ranks};
  }
  if (const auto* optional = std::get_if<Optional>(&value)) {
    const Tensor present = change(optional->present);
    return holding(present, change_tensors(*optional->content, change, change_ranks));
  }
  if (const auto* text = std::get_if<Text>(&value)) return Text{change(text->bytes)};
  return change(as_tensor(value, "each value of a branch or loop"));
}

}  // namespace

Optional make_optional(Builder& b, bool present, Value content) {
  return holding(b.from_elements(DType::Bool, {}, {boolean(present)}), std::move(content));
}

std::string describe(const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return isorun::format("{}{}", to_string(tensor->type), to_string(tensor->shape));
  }
  if (const auto* text = std::get_if<Text>(&value)) return "string" + to_string(text->shape());
  if (const auto* sequence = std::get_if<Sequence>(&value)) {
    return isorun::format("a sequence of {}", to_string(sequence->type));
  }
  if (const auto* list = std::get_if<PackedList>(&value)) return describe(Sequence{list->values.type});
  if (const auto* optional = std::get_if<Optional>(&value))
    return "an optional holding " + describe(*optional->content);
  if (const auto* cases = std::get_if<Cases>(&value)) {
    return join(*cases->list, " or ", [](const Case& one) { return describe(one.value); });
  }
  if (std::holds_alternative<Map>(value)) return "a map";
  if (std::holds_alternative<MapRows>(value)) return "a sequence of maps";
  return "missing";
}

std::optional<int> rank_of(const Value& value) {
  if (const auto* text = std::get_if<Text>(&value)) return text->bytes.rank() - 1;
  const auto* tensor = std::get_if<Tensor>(&value);
  return tensor != nullptr ? std::optional(tensor->rank()) : std::nullopt;
}

const Tensor& as_tensor(const Value& value, std::string_view what) {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (!tensor)
    user_error("{} must be a tensor{}, but is {}", what, std::holds_alternative<Text>(value) ? " of numbers" : "",
               describe(value));
  return *tensor;
}

PackedList as_packed_list(Builder& b, const Value& value, std::string_view what) {
  if (const auto* sequence = std::get_if<Sequence>(&value)) {
    return sequence->packed ? *sequence->packed : ops::pack(b, sequence->type, sequence->items);
  }
  const auto* list = std::get_if<PackedList>(&value);
  if (!list) user_error("{} must be a sequence, but is {}", what, describe(value));
  return *list;
}

Values packed(Builder& b, Values values) {
  for (Value& value : values) {
    if (std::holds_alternative<Sequence>(value)) {
      value = as_packed_list(b, value, "");
    } else if (const auto* optional = std::get_if<Optional>(&value)) {
      value = holding(optional->present, packed(b, {*optional->content})[0]);
    }
  }
  return values;
}

std::optional<Value> common_structure(const Value& a, const Value& b) {
  if (a.index() != b.index()) return std::nullopt;
  if (std::holds_alternative<Omitted>(a)) return a;
  if (const auto* list = std::get_if<PackedList>(&a)) {
    const auto& other = std::get<PackedList>(b);
    if (list->values.type != other.values.type) return std::nullopt;
    return PackedList{list->values, list->shapes, list->ranks | other.ranks};
  }
  if (const auto* optional = std::get_if<Optional>(&a)) {
    std::optional<Value> content = common_structure(*optional->content, *std::get<Optional>(b).content);
    if (!content) return std::nullopt;
    return holding(optional->present, std::move(*content));
  }
  if (const auto* text = std::get_if<Text>(&a); text && text->bytes.rank() == std::get<Text>(b).bytes.rank()) return a;
  const auto* tensor = std::get_if<Tensor>(&a);
  if (tensor && tensor->type == std::get<Tensor>(b).type && tensor->rank() == std::get<Tensor>(b).rank()) return a;
  return std::nullopt;
}

std::vector<uint32_t> item_ranks(const Values& values) {
  std::vector<uint32_t> ranks;
  for (const Value& value : values) {
    change_tensors(value, std::identity(), [&](uint32_t bits) { return ranks.emplace_back(bits); });
  }
  return ranks;
}

Values with_item_ranks(const Values& values, std::span<const uint32_t> ranks) {
  Values changed;
  size_t next = 0;
  for (const Value& value : values) {
    changed.push_back(change_tensors(value, std::identity(), [&](uint32_t) { return ranks[next++]; }));
  }
  return changed;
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

}  // namespace isorun::compiler::import::onnx
