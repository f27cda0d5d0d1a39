#include "compiler/import/onnx/node_context.h"

#include <algorithm>

#include "compiler/import/onnx/graph_lowering.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

template <typename Item>
const Item& only(const std::vector<Item>& items, std::string_view name, std::string_view kind) {
  if (items.size() != 1) user_error("attribute \"{}\" must be {}", name, kind);
  return items[0];
}

template <typename Item>
const std::vector<Item>& list_in(const Attribute& attribute, std::vector<Item> Attribute::* list,
                                 std::string_view kind) {
  if ((attribute.*list).size() != attribute.size())
    user_error("attribute \"{}\" must be a list of {}", attribute.name, kind);
  return attribute.*list;
}

}  // namespace

Outputs::Outputs(const Tensors& tensors) {
  for (const Tensor& tensor : tensors) values.push_back(tensor.defined() ? Value(tensor) : Omitted());
}

NodeContext::NodeContext(GraphLowering& lowering, const Scope& scope, const Node& node, Reads& reads)
    : builder(lowering.builder()), lowering_(lowering), scope_(scope), node_(node), reads_(reads) {
  for (const std::string_view name : node.inputs) inputs_.push_back(name.empty() ? Omitted() : scope.find(name));
}

int64_t NodeContext::opset() const { return lowering_.opset(scope_, node_.domain); }

const Value& NodeContext::value(size_t i) const {
  if (!has_input(i)) user_error("input {} is missing", i);
  reads_.inputs[i] = true;
  return inputs_[i];
}

const Values& NodeContext::values() const {
  reads_.inputs.assign(inputs_.size(), true);
  return inputs_;
}

const Tensor& NodeContext::input(size_t i) const {
  if (const auto* tensor = std::get_if<Tensor>(&value(i))) return *tensor;
  return as_tensor(value(i), isorun::format("input {}", i));
}

const Text& NodeContext::text_input(size_t i) const {
  const auto* text = std::get_if<Text>(&value(i));
  if (!text) user_error("input {} must hold strings, but is {}", i, describe(value(i)));
  return *text;
}

bool NodeContext::has_text_input() const {
  return std::ranges::any_of(inputs_, [](const Value& value) { return std::holds_alternative<Text>(value); });
}

Tensors NodeContext::inputs(size_t first) const {
  Tensors tensors{input(first)};
  for (size_t i = first + 1; i < input_count(); ++i) tensors.push_back(input(i));
  return tensors;
}

Exprs NodeContext::read_ints(size_t i) const {
  if (is_float(input(i).type)) user_error("input {} must hold integers, but is {}", i, describe(value(i)));
  if (!input(i).elements().is_constant()) throw DynamicLength{i};
  Exprs values = builder.read_ints(input(i));
  for (Expr& value : values) {
    // PyTorch guards each size of an Expand against being -1.
    if (value.is(ScalarOp::Select)) value = ops::choose(builder, value.operand(0), value.operand(1), value.operand(2));
  }
  return values;
}

Exprs NodeContext::read_ints(size_t i, size_t count) const {
  const Expr length = input(i).elements();
  builder.check(eq(length, count), "input {} has {} elements, and must have {}", {i, length, count});
  return with_input(i, ops::reshape(builder, input(i), {count})).read_ints(i);
}

NodeContext NodeContext::with_input(size_t i, Value value) const {
  NodeContext changed = *this;
  changed.inputs_.at(i) = std::move(value);
  return changed;
}

std::optional<Exprs> NodeContext::ints_from(size_t i, std::string_view attribute) const {
  if (has_input(i)) return read_ints(i);
  if (has(attribute)) return to_exprs(integers(attribute));
  return std::nullopt;
}

Expr NodeContext::scalar(size_t i) const { return ops::only_element(builder, input(i), isorun::format("input {}", i)); }

RankChoices& NodeContext::rank_choices() const { return lowering_.rank_choices(); }

const DecoderStep* NodeContext::decoder_step() const {
  return scope_.parent == nullptr && scope_.function == nullptr ? lowering_.fixed_cache_step() : nullptr;
}

std::optional<int> NodeContext::declared_rank(size_t i) const {
  const auto& ranks = scope_.graph->declared_ranks;
  const auto found = wants_output(i) ? ranks.find(node_.outputs[i]) : ranks.end();
  return found == ranks.end() ? std::nullopt : std::optional(found->second);
}

const Attribute* NodeContext::find(std::string_view name) const {
  for (size_t i = 0; i < node_.attributes.size(); ++i) {
    const Attribute& attribute = node_.attributes[i];
    if (attribute.name != name) continue;
    reads_.attributes[i] = true;
    return attribute.reference.empty() ? &attribute : scope_.call_attribute(attribute.reference);
  }
  return nullptr;
}

const Attribute& NodeContext::required(std::string_view name) const {
  const Attribute* attribute = find(name);
  if (!attribute) user_error("attribute \"{}\" is missing", name);
  return *attribute;
}

int64_t NodeContext::integer(std::string_view name) const { return only(required(name).ints, name, "an integer"); }

double NodeContext::real(std::string_view name) const { return only(required(name).floats, name, "a float"); }

std::string_view NodeContext::text(std::string_view name) const {
  return only(required(name).strings, name, "a string");
}

std::string_view NodeContext::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? text(name) : fallback;
}

const Ints& NodeContext::integers(std::string_view name) const {
  return list_in(required(name), &Attribute::ints, "integers");
}

Ints NodeContext::per_axis(std::string_view name, size_t count, int64_t fallback) const {
  Ints values = integers(name, {});
  if (values.empty()) values.assign(count, fallback);
  if (values.size() != count)
    user_error("attribute \"{}\" must have {} values, not [{}]", name, count, join(values, ","));
  return values;
}

std::vector<float> NodeContext::reals(std::string_view name) const {
  return has(name) ? list_in(required(name), &Attribute::floats, "floats") : std::vector<float>();
}

std::vector<std::string_view> NodeContext::texts(std::string_view name) const {
  return has(name) ? list_in(required(name), &Attribute::strings, "strings") : std::vector<std::string_view>();
}

const StoredTensor& NodeContext::stored(std::string_view name) const {
  return only(required(name).tensors, name, "a tensor");
}

Tensor NodeContext::tensor(std::string_view name) const {
  return as_tensor(make_constant(builder, stored(name)), isorun::format("attribute \"{}\"", name));
}

const Graph& NodeContext::graph(std::string_view name) const { return only(required(name).graphs, name, "a graph"); }

int NodeContext::axis(std::string_view name, int64_t fallback, int rank) const {
  return ops::normalize_axis(integer(name, fallback), rank);
}

void NodeContext::refuse_choice(std::string_view name, std::string_view given,
                                const std::vector<std::string_view>& known) {
  user_error("attribute \"{}\" is \"{}\", and must be one of: {}", name, given, join(known, ", "));
}

Values NodeContext::lower(const Graph& graph, Values arguments) const {
  Values results = lowering_.lower_subgraph(graph, scope_, std::move(arguments));
  builder.set_origin(node_.origin, describe(node_));
  return results;
}

Value make_constant(Builder& builder, const StoredTensor& stored) {
  if (stored.type_code == io::kOnnxString) return ops::text_constant(builder, stored.shape, stored.strings);
  element_type(stored.type_code);
  return builder.constant(stored.data, to_exprs(stored.shape));
}

}  // namespace isorun::compiler::import::onnx
