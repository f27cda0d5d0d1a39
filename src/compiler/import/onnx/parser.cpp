#include "compiler/import/onnx/parser.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/import/onnx/tensor_data.h"
#include "format/io/onnx_fields.h"
#include "format/io/wire.h"

namespace isorun::compiler::import::onnx {
namespace {

namespace field = io::onnx_fields;
using io::Message;

std::string_view domain_named(std::string_view name) { return name == "ai.onnx" ? "" : name; }

void check_nesting(int depth) {
  if (depth > kMaxNesting) user_error("subgraphs or types are nested more than {} deep", kMaxNesting);
}

Opset read_opset(std::string_view bytes) {
  Opset opset;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case field::operator_set::kDomain: opset.domain = domain_named(message.bytes()); break;
      case field::operator_set::kVersion: opset.version = message.integer(); break;
      default: break;
    }
  }
  return opset;
}

Dimension read_dimension(std::string_view bytes) {
  Dimension dimension;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case field::shape::kSize: dimension.size = message.integer(); break;
      case field::shape::kName: dimension.name = message.bytes(); break;
      default: break;
    }
  }
  return dimension;
}

Type read_tensor_type(std::string_view bytes) {
  Type type{Type::Kind::Tensor};
  for (Message message(bytes); message.next();) {
    if (message.field() == field::type::kElement) {
      type.type_code = message.integer();
    } else if (message.field() == field::type::kShape) {
      type.shape.emplace();
      for (Message shape(message.bytes()); shape.next();) {
        if (shape.field() == field::shape::kDimension) type.shape->push_back(read_dimension(shape.bytes()));
      }
    }
  }
  return type;
}

Type read_type(std::string_view bytes, int depth);

Type read_container_type(Type::Kind kind, std::string_view bytes, int depth) {
  Type type{kind};
  type.content.emplace_back();
  for (Message message(bytes); message.next();) {
    if (message.field() == field::type::kElement) type.content[0] = read_type(message.bytes(), depth + 1);
  }
  return type;
}

Type read_map_type(std::string_view bytes, int depth) {
  constexpr uint32_t kKeyType = 1, kValueType = 2;
  Type type{Type::Kind::Map};
  type.content.emplace_back();
  for (Message message(bytes); message.next();) {
    if (message.field() == kKeyType) {
      type.type_code = message.integer();
    } else if (message.field() == kValueType) {
      type.content[0] = read_type(message.bytes(), depth + 1);
    }
  }
  return type;
}

Type read_type(std::string_view bytes, int depth) {
  check_nesting(depth);
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case field::type::kTensor:
      case field::type::kSparseTensor: return read_tensor_type(message.bytes());
      case field::type::kSequence: return read_container_type(Type::Kind::Sequence, message.bytes(), depth);
      case field::type::kMap: return read_map_type(message.bytes(), depth);
      case field::type::kOptional: return read_container_type(Type::Kind::Optional, message.bytes(), depth);
      default: break;
    }
  }
  return {};
}

ValueInfo read_value_info(std::string_view bytes) {
  ValueInfo info;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case field::value_info::kName: info.name = message.bytes(); break;
      case field::value_info::kType: info.type = read_type(message.bytes(), 0); break;
      default: break;
    }
  }
  return info;
}

/// Reads the messages that may hold tensors.
class Parser {
 public:
  Parser(Bytes file, const Options& options) : file_(std::move(file)), external_(options) {}

  Model read_model(std::string_view bytes) {
    Model model{file_};
    std::optional<std::string_view> graph;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case field::model::kIrVersion: model.ir_version = message.integer(); break;
        case field::model::kProducer: model.producer = message.bytes(); break;
        case field::model::kGraph: graph = message.bytes(); break;
        case field::model::kOperatorSet: model.opsets.push_back(read_opset(message.bytes())); break;
        case field::model::kMetadata: model.metadata.push_back(io::read_entry(message.bytes())); break;
        case field::model::kFunction: model.functions.push_back(read_function(message.bytes())); break;
        default: break;
      }
    }
    if (!graph) user_error("not an ONNX model: it has no graph");
    model.graph = read_graph(*graph, 0);
    model.external_parts = external_.parts();
    // Files from before operator sets existed use the first.
    if (model.opsets.empty() && model.ir_version < 3) model.opsets.push_back({"", 1});
    return model;
  }

 private:
  Graph read_graph(std::string_view bytes, int depth) {
    check_nesting(depth);
    Graph graph;
    const auto declare = [&](const ValueInfo& info) {
      if (info.type.shape) graph.declared_ranks.emplace(info.name, info.type.shape->size());
    };
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case field::graph::kNode: graph.nodes.push_back(read_node(message.bytes(), depth)); break;
        case field::graph::kName: graph.name = message.bytes(); break;
        case field::graph::kInitializer:
          graph.initializers.push_back(read_tensor(message.bytes(), file_, external_));
          break;
        case field::graph::kInput: graph.inputs.push_back(read_value_info(message.bytes())); break;
        case field::graph::kOutput: declare(graph.outputs.emplace_back(read_value_info(message.bytes()))); break;
        case field::graph::kValueInfo: declare(read_value_info(message.bytes())); break;
        case field::graph::kSparseInitializer:
          graph.initializers.push_back(read_sparse_tensor(message.bytes(), file_, external_));
          break;
        default: break;
      }
    }
    return graph;
  }

  Node read_node(std::string_view bytes, int depth) {
    Node node;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case field::node::kInput: node.inputs.push_back(message.bytes()); break;
        case field::node::kOutput: node.outputs.push_back(message.bytes()); break;
        case field::node::kName: node.name = message.bytes(); break;
        case field::node::kOperator: node.op_type = message.bytes(); break;
        case field::node::kAttribute: node.attributes.push_back(read_attribute(message.bytes(), depth)); break;
        case field::node::kDomain: node.domain = domain_named(message.bytes()); break;
        case field::node::kOverload: node.overload = message.bytes(); break;
        default: break;
      }
    }
    for (const std::string_view output : node.outputs) {
      if (node.name.empty()) node.name = output;
    }
    return node;
  }

  Attribute read_attribute(std::string_view bytes, int depth) {
    Attribute attribute;
    int64_t kind = 0;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case field::attribute::kName: attribute.name = message.bytes(); break;
        case field::attribute::kFloat:
        case field::attribute::kFloats: message.append_to(attribute.floats); break;
        case field::attribute::kInt:
        case field::attribute::kInts: message.append_to(attribute.ints); break;
        case field::attribute::kString:
        case field::attribute::kStrings: attribute.strings.push_back(message.bytes()); break;
        case field::attribute::kTensor:
        case field::attribute::kTensors:
          attribute.tensors.push_back(read_tensor(message.bytes(), file_, external_));
          break;
        case field::attribute::kGraph:
        case field::attribute::kGraphs: attribute.graphs.push_back(read_graph(message.bytes(), depth + 1)); break;
        case field::attribute::kTypeProto:
        case field::attribute::kTypeProtos: attribute.types.push_back(read_type(message.bytes(), 0)); break;
        case field::attribute::kKind: kind = message.integer(); break;
        case field::attribute::kReference: attribute.reference = message.bytes(); break;
        case field::attribute::kSparseTensor:
        case field::attribute::kSparseTensors:
          attribute.tensors.push_back(read_sparse_tensor(message.bytes(), file_, external_));
          break;
        default: break;
      }
    }
    // Writers that follow proto3 leave out a float, integer or string that is zero or empty.
    if (kind == field::attribute::kFloatKind && attribute.floats.empty()) attribute.floats.emplace_back();
    if (kind == field::attribute::kIntKind && attribute.ints.empty()) attribute.ints.emplace_back();
    if (kind == field::attribute::kStringKind && attribute.strings.empty()) attribute.strings.emplace_back();
    return attribute;
  }

  Function read_function(std::string_view bytes) {
    Function function;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case field::function::kName: function.name = message.bytes(); break;
        case field::function::kInput: function.body.inputs.push_back({message.bytes()}); break;
        case field::function::kOutput: function.body.outputs.push_back({message.bytes()}); break;
        case field::function::kAttributeName: function.attribute_names.push_back(message.bytes()); break;
        case field::function::kNode: function.body.nodes.push_back(read_node(message.bytes(), 0)); break;
        case field::function::kOperatorSet: function.opsets.push_back(read_opset(message.bytes())); break;
        case field::function::kDomain: function.domain = domain_named(message.bytes()); break;
        case field::function::kDefault: function.defaults.push_back(read_attribute(message.bytes(), 0)); break;
        case field::function::kOverload: function.overload = message.bytes(); break;
        default: break;
      }
    }
    return function;
  }

  Bytes file_;
  ExternalData external_;
};

/// Names the files that people get in place of a model.
void refuse_other_content(std::string_view bytes) {
  if (bytes.empty()) user_error("the file is empty");
  if (bytes.starts_with("version https://git-lfs")) {
    user_error("this is a Git LFS pointer file, not the model; fetch that with `git lfs pull`");
  }
  const std::string_view start = bytes.substr(0, 256);
  const auto is_text = [](unsigned char c) { return c >= ' ' || c == '\t' || c == '\n' || c == '\r'; };
  if (!std::ranges::all_of(start, is_text)) return;
  const bool is_markup = start.find("<html") != start.npos || start.find("<!") != start.npos;
  user_error("this is {}, not an ONNX model", is_markup ? "a web page (HTML)" : "a text file");
}

}  // namespace

Model parse_model(const Bytes& file, const Options& options) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  refuse_other_content(bytes);
  try {
    return Parser(file, options).read_model(bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    user_error("the file is truncated or is not an ONNX model: a field runs past the end of its {} bytes", file.size());
  } catch (const protozero::exception&) {
    user_error("the file is corrupt or is not an ONNX model: it is not valid protobuf");
  }
}

}  // namespace isorun::compiler::import::onnx
