#include "compiler/import/onnx/ports.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::onnx {
namespace {

constexpr int64_t kTypicalSize = 128;
constexpr int64_t kTypicalAdapterRank = 16;

// The endings of the names of the tensors that sequences, optionals and maps are passed as.
constexpr std::string_view kKeys = ".keys";
constexpr std::string_view kValues = ".values";
constexpr std::string_view kShapes = ".shapes";
constexpr std::string_view kPresent = ".present";

tensor::Port make_port(const std::string& name, const Type& type, size_t rank) {
  tensor::Port port{name, std::vector<std::string>(rank)};
  if (!type.shape || type.shape->size() != rank) return port;
  for (size_t d = 0; d < rank; ++d) port.dimension_names[d] = (*type.shape)[d].name;
  return port;
}

const Type& content_of(const Type& type) { return type.content.empty() ? type : type.content[0]; }

std::unordered_map<std::string_view, const StoredTensor*> initializers_by_name(const Graph& graph) {
  std::unordered_map<std::string_view, const StoredTensor*> initializers;
  for (const StoredTensor& initializer : graph.initializers) initializers[initializer.name] = &initializer;
  return initializers;
}

void collect_dimension_names(const Type& type, std::set<std::string_view>& names) {
  for (const Type& content : type.content) collect_dimension_names(content, names);
  if (!type.shape) return;
  for (const Dimension& dimension : *type.shape) {
    if (!dimension.name.empty()) names.insert(dimension.name);
  }
}

}  // namespace

Ports::Ports(const Graph& graph, const Options& options, Specialization specialization, Builder& builder)
    : graph_(graph),
      specialization_(specialization),
      builder_(builder),
      shapes_(options, builder, specialization.speculate) {}

Text Ports::declare_text(tensor::Port port, Shape shape, int64_t typical_width) {
  port.is_text = true;
  shape.push_back(builder_.input_size(typical_width));
  return {builder_.input(std::move(port), DType::U8, std::move(shape))};
}

Value Ports::declare_default(const std::string& name, const Type& type, const StoredTensor& stored) {
  tensor::Port port = make_port(name, type, stored.shape.size());
  // A size that the model leaves open stays so, as the rank of a LoRA adapter does, whose default is empty.
  Shape shape = to_exprs(stored.shape);
  for (size_t d = 0; type.shape && type.shape->size() == shape.size() && d < shape.size(); ++d) {
    if ((*type.shape)[d].size != stored.shape[d]) {
      shape[d] = builder_.input_size(stored.shape[d] > 0 ? stored.shape[d] : kTypicalAdapterRank);
    }
  }
  if (stored.type_code == io::kOnnxString) {
    const HostTensor text = make_text(stored.shape, stored.strings);
    port.default_value = tensor::Constant::stored(DType::U8, text.bytes);
    port.default_shape = text.shape;
    return declare_text(std::move(port), shape, text.shape.back());
  }
  port.default_value = stored.data;
  port.default_shape = stored.shape;
  return builder_.input(std::move(port), element_type(stored.type_code), shape);
}

Value Ports::declare_tensor(const std::string& name, const Type& type) {
  const Shape shape = shapes_.shape_of(name, type.shape, specialization_.guessed_rank);
  tensor::Port port = make_port(name, type, shape.size());
  port.has_open_rank = !type.shape && !shapes_.is_fixed(name);
  if (type.type_code == io::kOnnxString) return declare_text(std::move(port), shape, kTypicalStringBytes);
  return builder_.input(std::move(port), element_type(type.type_code), shape);
}

Map Ports::declare_map(const std::string& name, const Type& type) {
  if (type.content[0].kind != Type::Kind::Tensor) user_error("the values of a map must be numbers or strings");
  const Shape shape{builder_.input_size(kTypicalSize)};
  const auto declare = [&](std::string_view part, int64_t code) -> std::variant<Tensor, Text> {
    tensor::Port port = make_port(name + std::string(part), {}, 1);
    if (code == io::kOnnxString) return declare_text(std::move(port), shape, kTypicalStringBytes);
    return builder_.input(std::move(port), element_type(code), shape);
  };
  return {declare(kKeys, type.type_code), declare(kValues, type.content[0].type_code)};
}

PackedList Ports::declare_sequence(const std::string& name, const Type& item) {
  const auto declare = [&](std::string_view part, DType type, const Shape& shape) {
    return builder_.input(make_port(name + std::string(part), {}, shape.size()), type, shape);
  };
  const bool has_rank = item.shape && std::ssize(*item.shape) <= ops::kMaxItemRank;
  return ops::with_ends(builder_, {declare(kValues, element_type(item.type_code), {builder_.input_size(kTypicalSize)}),
                                   declare(kShapes, DType::I64, {builder_.input_size(kTypicalSize), ops::kMaxItemRank}),
                                   has_rank ? 1U << item.shape->size() : ~0U});
}

Value Ports::declare_input(const std::string& name, const Type& type) {
  switch (type.kind) {
    case Type::Kind::Tensor: return declare_tensor(name, type);
    case Type::Kind::Sequence: return declare_sequence(name, content_of(type));
    case Type::Kind::Optional: {
      const Tensor present = builder_.input({name + std::string(kPresent)}, DType::Bool, {});
      return Optional{present, std::make_shared<Value>(declare_input(name, content_of(type)))};
    }
    case Type::Kind::Map: return declare_map(name, type);
    case Type::Kind::Unknown: break;
  }
  user_error("the model does not give its type");
}

Values Ports::declare_inputs() {
  const auto initializers = initializers_by_name(graph_);
  Values values;
  for (const ValueInfo& input : graph_.inputs) {
    const std::string name(input.name);
    try {
      const auto found = initializers.find(input.name);
      if (found == initializers.end()) {
        values.push_back(declare_input(name, input.type));
      } else if (specialization_.takes_defaults) {
        values.push_back(declare_default(name, input.type, *found->second));
      } else {
        values.emplace_back();
      }
    } catch (const UserError& error) {
      user_error("input \"{}\": {}", name, error.what());
    }
  }
  return values;
}

void Ports::declare_output(const std::string& name, const Type& type, const Value& value) {
  if (const auto* list = std::get_if<PackedList>(&value)) {
    declare_output(name + std::string(kValues), {}, list->values);
    declare_output(name + std::string(kShapes), {}, list->shapes);
  } else if (const auto* optional = std::get_if<Optional>(&value)) {
    declare_output(name + std::string(kPresent), {}, optional->present);
    declare_output(name, content_of(type), *optional->content);
  } else if (const auto* map = std::get_if<Map>(&value)) {
    declare_output(name + std::string(kKeys), {}, to_value(map->keys));
    declare_output(name + std::string(kValues), {}, to_value(map->values));
  } else if (const auto* rows = std::get_if<MapRows>(&value)) {
    tensor::Port port = make_port(name, {}, 2);
    port.integer_keys = rows->integer_keys;
    port.string_keys = rows->string_keys;
    builder_.output(std::move(port), rows->values);
  } else if (const auto* text = std::get_if<Text>(&value)) {
    tensor::Port port = make_port(name, type, text->shape().size());
    port.is_text = true;
    builder_.output(std::move(port), text->bytes);
  } else {
    const Tensor& tensor = as_tensor(value, isorun::format("output \"{}\"", name));
    builder_.output(make_port(name, type, tensor.rank()), tensor);
  }
}

void Ports::declare_outputs(const Values& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    declare_output(std::string(graph_.outputs[i].name), graph_.outputs[i].type, packed(builder_, {values[i]})[0]);
  }
}

Value Ports::placeholder(const Type& type) {
  const Type& content = content_of(type);
  if (type.kind == Type::Kind::Optional) return make_optional(builder_, false, placeholder(content));
  const DType element = io::onnx_type(content.type_code).value_or(DType::F32);
  if (type.kind == Type::Kind::Sequence && content.kind != Type::Kind::Map) return Sequence{element};
  Shape shape;
  for (const Dimension& dimension : type.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(dimension.size >= 0 && dimension.size <= kMaxExtent ? Expr(dimension.size) : Expr(0));
  }
  if (type.type_code == io::kOnnxString) return Text{ops::zeros(builder_, DType::U8, ops::joined(shape, {1}))};
  return ops::zeros(builder_, element, shape);
}

Values Ports::placeholder_outputs() {
  Values values;
  for (const ValueInfo& output : graph_.outputs) values.push_back(placeholder(output.type));
  return values;
}

bool has_unranked_inputs(const Graph& graph, const Options& options) {
  const auto initializers = initializers_by_name(graph);
  return std::ranges::any_of(graph.inputs, [&](const ValueInfo& input) {
    const Type& type = input.type.kind == Type::Kind::Optional ? content_of(input.type) : input.type;
    const auto is_named = [&](const auto& entry) { return entry.first == input.name; };
    return type.kind == Type::Kind::Tensor && !type.shape && !initializers.contains(input.name) &&
           std::ranges::none_of(options.shapes, is_named) && std::ranges::none_of(options.examples, is_named);
  });
}

bool has_default_inputs(const Graph& graph) {
  const auto initializers = initializers_by_name(graph);
  return std::ranges::any_of(graph.inputs, [&](const ValueInfo& input) { return initializers.contains(input.name); });
}

void check_options(const Graph& graph, const Options& options) {
  const auto initializers = initializers_by_name(graph);
  std::set<std::string_view> inputs;
  std::set<std::string_view> dimensions;
  for (const ValueInfo& input : graph.inputs) {
    if (!initializers.contains(input.name)) inputs.insert(input.name);
    collect_dimension_names(input.type, dimensions);
  }
  Options for_inputs = options;
  std::erase_if(for_inputs.shapes, [&](const auto& entry) { return initializers.contains(entry.first); });
  import::check_options(for_inputs, inputs, dimensions);
}

}  // namespace isorun::compiler::import::onnx
