#include "compiler/import/aten/program.h"

#include <algorithm>

#include "base/json.h"

namespace isorun::compiler::import::aten {
namespace {

/// A later minor version only adds, and what it adds is refused by name where it matters.
constexpr int64_t kSchemaMajor = 8;
constexpr int64_t kComplex64 = 10;
constexpr int64_t kStridedLayout = 7;

using Kind = Argument::Kind;

/// The one member of a union.
std::pair<std::string, const Json&> member_of(const Json& json) {
  if (!json.is_object() || json.size() != 1) user_error("the graph is damaged: a union does not have one member");
  return {json.begin().key(), json.begin().value()};
}

const Json::array_t& list_at(const Json& json, const char* key) { return json.at(key).get_ref<const Json::array_t&>(); }

const Json::object_t& table_at(const Json& json, const char* key) {
  return json.at(key).get_ref<const Json::object_t&>();
}

std::string text_or_empty(const Json& json, const char* key) {
  return json.contains(key) && json.at(key).is_string() ? json.at(key).get<std::string>() : "";
}

std::optional<DType> element_type(int64_t code) {
  using enum DType;
  static const std::map<int64_t, DType> types = {
      {1, U8},      {2, I8},          {3, I16},         {4, I32},     {5, I64},  {6, F16},
      {7, F32},     {8, F64},         {12, Bool},       {13, BF16},   {28, U16}, {29, F8E4M3FN},
      {30, F8E5M2}, {31, F8E4M3FNUZ}, {32, F8E5M2FNUZ}, {33, F8E8M0}, {34, U32}, {35, U64}};
  const auto found = types.find(code);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

Size parse_size(const Json& json) {
  const auto [kind, value] = member_of(json);
  if (kind == "as_int") return {value.get<int64_t>()};
  const bool has_hint = value.contains("hint") && value.at("hint").contains("as_int");
  return {has_hint ? value.at("hint").at("as_int").get<int64_t>() : -1, value.at("expr_str").get<std::string>()};
}

TensorType parse_tensor_type(const Json& json) {
  const auto code = json.at("dtype").get<int64_t>();
  TensorType type{.element = element_type(code), .offset = parse_size(json.at("storage_offset"))};
  type.device = text_or_empty(json.at("device"), "type");
  type.is_complex = code == kComplex64;
  if (type.is_complex) type.element = DType::I64;
  if (!type.element)
    type.obstacle = code == kComplex64 - 1 || code == kComplex64 + 1 ? "complex numbers other than complex64"
                                                                     : format("element type {}", code);
  if (json.at("layout").get<int64_t>() != kStridedLayout) {
    type.element.reset();
    type.obstacle = "a sparse or opaque layout";
  }
  for (const Json& size : list_at(json, "sizes")) type.sizes.push_back(parse_size(size));
  for (const Json& stride : list_at(json, "strides")) type.strides.push_back(parse_size(stride));
  if (type.element && type.strides.size() != type.sizes.size()) {
    user_error("the graph is damaged: a tensor has {} sizes and {} strides", type.sizes.size(), type.strides.size());
  }
  return type;
}

/// JSON has no numbers for the three that are not finite.
double parse_real(const Json& json) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (json == "Infinity" || json == "-Infinity") return json == "Infinity" ? kInfinity : -kInfinity;
  return json == "NaN" ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
}

/// The innermost frame of a Python traceback that is not in PyTorch's own layers.
std::string source_line(std::string_view trace) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  std::string found;
  for (const std::string_view line : split_at(trace, "\n")) {
    const size_t start = line.find(kFile);
    const size_t end = line.find(kLine);
    if (start == line.npos || end == line.npos || end < start + kFile.size()) continue;
    const std::string_view path = line.substr(start + kFile.size(), end - start - kFile.size());
    if (!found.empty() && path.find("/torch/") != path.npos) continue;
    found = format("{}:{}", path, split_at(line.substr(end + kLine.size()), ",")[0]);
  }
  return found;
}

void append_flattened(const Argument& argument, std::vector<Argument>& list) {
  if (argument.kind != Kind::List) return list.push_back(argument);
  for (const Argument& item : argument.items) append_flattened(item, list);
}

class GraphParser {
 public:
  explicit GraphParser(std::vector<const Node*>& nodes) : nodes_(nodes) {}

  std::unique_ptr<Graph> parse(const Json& json) {
    auto graph = std::make_unique<Graph>();
    for (const Json& input : list_at(json, "inputs")) graph->inputs.push_back(argument(input));
    for (const Json& output : list_at(json, "outputs")) graph->outputs.push_back(argument(output));
    for (const Json& one : list_at(json, "nodes")) graph->nodes.push_back(node(one));
    for (const auto& [name, type] : table_at(json, "tensor_values")) graph->tensors[name] = parse_tensor_type(type);
    for (const auto& [name, size] : table_at(json, "sym_int_values")) graph->integers[name] = parse_size(size);
    for (Node& one : graph->nodes) {
      one.origin = static_cast<int>(nodes_.size());
      nodes_.push_back(&one);
    }
    return graph;
  }

 private:
  Node node(const Json& json) {
    constexpr std::string_view kPrefix = "torch.ops.";
    Node result{text_or_empty(json, "name"), json.at("target").get<std::string>()};
    if (result.target.starts_with(kPrefix)) result.target.erase(0, kPrefix.size());
    for (const Json& input : list_at(json, "inputs")) {
      result.inputs.emplace_back(input.at("name").get<std::string>(), argument(input.at("arg")));
    }
    for (const Json& output : list_at(json, "outputs")) {
      // A graph's nodes are listed by their address, so none may be dropped.
      if (output.contains("as_graph")) user_error("the graph is damaged: a node gives a graph");
      append_flattened(argument(output), result.outputs);
    }
    if (result.name.empty() && !result.outputs.empty()) result.name = result.outputs[0].text;
    result.source = source_line(text_or_empty(json.at("metadata"), "stack_trace"));
    return result;
  }

  Argument argument(const Json& json) {
    const auto [kind, value] = member_of(json);
    if (kind == "as_graph") return {.kind = Kind::Graph, .graph = parse(value.at("graph"))};
    return plain_argument(kind, value);
  }

  static Argument plain_argument(std::string_view kind, const Json& value) {
    if (kind == "as_none") return {};
    if (kind == "as_name") return {Kind::Name, value.get<std::string>()};
    if (kind == "as_tensor") return {Kind::Name, value.at("name").get<std::string>()};
    if (kind == "as_string") return {Kind::Text, value.get<std::string>()};
    if (kind == "as_device") return {Kind::Text, value.at("type").get<std::string>()};
    if (kind == "as_float") return {.kind = Kind::Real, .real = parse_real(value)};
    if (kind == "as_bool") return {.kind = Kind::Flag, .integer = value.get<bool>() ? 1 : 0};
    if (kind == "as_int" || kind == "as_scalar_type" || kind == "as_layout" || kind == "as_memory_format") {
      return {.kind = Kind::Integer, .integer = value.get<int64_t>()};
    }
    if (kind == "as_sym_int" || kind == "as_sym_bool" || kind == "as_sym_float" || kind == "as_optional_tensor") {
      const auto [inner_kind, inner] = member_of(value);
      return plain_argument(inner_kind, inner);
    }
    if (!kind.ends_with('s') || !value.is_array()) return {Kind::Other, std::string(kind)};
    Argument list{Kind::List};
    for (const Json& item : value) list.items.push_back(plain_argument(kind.substr(0, kind.size() - 1), item));
    return list;
  }

  std::vector<const Node*>& nodes_;
};

Role parse_role(const Json& json) {
  const auto [kind, value] = member_of(json);
  const auto name = [&](const char* key) { return value.at(key).template get<std::string>(); };
  if (kind == "user_input" || kind == "constant_input" || kind == "user_output") return {};
  if (kind == "parameter" || kind == "parameter_mutation") return {Role::Kind::Weight, name("parameter_name")};
  if (kind == "buffer" || kind == "buffer_mutation") return {Role::Kind::Weight, name("buffer_name")};
  if (kind == "tensor_constant") return {Role::Kind::Constant, name("tensor_constant_name")};
  if (kind == "user_input_mutation") return {Role::Kind::Update, name("user_input_name")};
  if (kind == "custom_obj") {
    user_error("\"{}\" is a pickled object, which isorun never loads", name("custom_obj_name"));
  }
  if (kind == "loss_output" || kind.starts_with("gradient_")) {
    user_error("the graph computes gradients, and isorun runs inference only; export the forward pass alone");
  }
  user_error("the graph has an input or output of kind \"{}\", which is not supported", kind);
}

/// Names the leaves of a pytree by their paths: keys for a dictionary, and else places.
void name_leaves(const Json& tree, const std::string& path, std::vector<std::string>& names) {
  if (tree.at("type").is_null()) return names.push_back(path.empty() ? "output" : path);
  const Json::array_t& children = list_at(tree, "children_spec");
  const Json keys = parse_json(text_or_empty(tree, "context"), false);
  for (size_t i = 0; i < children.size(); ++i) {
    const bool has_key = keys.is_array() && keys.size() == children.size() && keys[i].is_string();
    const std::string step = has_key ? keys[i].get<std::string>() : std::to_string(i);
    name_leaves(children[i], path.empty() ? (has_key ? step : "output_" + step) : format("{}_{}", path, step), names);
  }
}

/// The graph's own names for its outputs are those of their operators, so they are named by how they are returned.
void name_outputs(const Json& module, std::vector<Role>& outputs) {
  std::vector<std::string> names;
  const Json::array_t& calls = list_at(module, "module_call_graph");
  if (!calls.empty() && calls[0].at("signature").is_object()) {
    name_leaves(parse_json(calls[0].at("signature").at("out_spec").get<std::string>()).at(1), "", names);
  }
  const bool fits = std::ssize(names) == std::ranges::count(outputs, Role::Kind::User, &Role::kind);
  size_t next = 0;
  for (Role& output : outputs) {
    if (output.kind != Role::Kind::User) continue;
    output.name = fits ? names[next] : format("output_{}", next);
    ++next;
  }
}

void require_known_schema(const Json& json) {
  const Json& version = json.at("schema_version");
  const auto major = version.at("major").get<int64_t>();
  if (major == kSchemaMajor) return;
  user_error(
      "it has version {}.{} of torch.export's schema, from PyTorch {}, and isorun reads version {}; {}", major,
      version.at("minor").get<int64_t>(), text_or_empty(json, "torch_version"), kSchemaMajor,
      major > kSchemaMajor ? "upgrade isorun, or export with an older PyTorch" : "export it with a newer PyTorch");
}

Program program_of(const Json& json) {
  require_known_schema(json);
  Program program;
  program.torch_version = text_or_empty(json, "torch_version");
  const Json& module = json.at("graph_module");
  program.graph = GraphParser(program.nodes).parse(module.at("graph"));
  for (const Json& spec : list_at(module.at("signature"), "input_specs")) program.inputs.push_back(parse_role(spec));
  for (const Json& spec : list_at(module.at("signature"), "output_specs")) program.outputs.push_back(parse_role(spec));
  if (program.inputs.size() != program.graph->inputs.size() ||
      program.outputs.size() != program.graph->outputs.size()) {
    user_error("the graph is damaged: its signature does not list its inputs and outputs");
  }
  name_outputs(module, program.outputs);
  for (const auto& [symbol, range] : table_at(json, "range_constraints")) {
    const auto limit = [](const Json& value) {
      return value.is_null() ? std::nullopt : std::optional(value.get<int64_t>());
    };
    program.ranges[symbol] = {limit(range.at("min_val")), limit(range.at("max_val"))};
  }
  if (json.contains("guards_code")) program.guards = json.at("guards_code").get<std::vector<std::string>>();
  return program;
}

std::map<std::string, Payload> payloads_of(const Json& json) {
  std::map<std::string, Payload> payloads;
  for (const auto& [name, entry] : table_at(json, "config")) {
    Payload& payload = payloads[name] = {entry.at("path_name").get<std::string>(), entry.at("use_pickle").get<bool>()};
    if (!payload.is_pickled) payload.type = parse_tensor_type(entry.at("tensor_meta"));
  }
  return payloads;
}

auto read_json(std::string_view text, std::string_view what, auto read) {
  try {
    return read(parse_json(text));
  } catch (const Json::exception& error) {
    user_error("{} is damaged: {}", what, error.what());
  }
}

}  // namespace

DType TensorType::type() const {
  if (!element) user_error("tensors with {} are not supported", obstacle);
  return *element;
}

const TensorType& Graph::type_of(const std::string& name) const {
  const auto found = tensors.find(name);
  if (found == tensors.end()) user_error("the graph does not give \"{}\" the type of a tensor", name);
  return found->second;
}

Program parse_program(std::string_view text) { return read_json(text, "the graph", program_of); }

std::map<std::string, Payload> parse_payloads(std::string_view text) {
  return read_json(text, "the list of weights", payloads_of);
}

}  // namespace isorun::compiler::import::aten
