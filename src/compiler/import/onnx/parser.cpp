#include "compiler/import/onnx/parser.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/import/onnx/tensor_data.h"
#include "format/io/wire.h"

// The field numbers are those of onnx.proto.
namespace isorun::compiler::import::onnx {
namespace {

using io::Message;

std::string_view domain_named(std::string_view name) { return name == "ai.onnx" ? "" : name; }

void check_nesting(int depth) {
  if (depth > kMaxNesting) user_error("subgraphs or types are nested more than {} deep", kMaxNesting);
}

Opset read_opset(std::string_view bytes) {
  Opset opset;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case 1: opset.domain = domain_named(message.bytes()); break;
      case 2: opset.version = message.integer(); break;
      default: break;
    }
  }
  return opset;
}

Dimension read_dimension(std::string_view bytes) {
  Dimension dimension;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case 1: dimension.size = message.integer(); break;
      case 2: dimension.name = message.bytes(); break;
      default: break;
    }
  }
  return dimension;
}

Type read_tensor_type(std::string_view bytes) {
  Type type{Type::Kind::Tensor};
  for (Message message(bytes); message.next();) {
    if (message.field() == 1) {
      type.type_code = message.integer();
    } else if (message.field() == 2) {
      type.shape.emplace();
      for (Message shape(message.bytes()); shape.next();) {
        if (shape.field() == 1) type.shape->push_back(read_dimension(shape.bytes()));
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
    if (message.field() == 1) type.content[0] = read_type(message.bytes(), depth + 1);
  }
  return type;
}

Type read_type(std::string_view bytes, int depth) {
  check_nesting(depth);
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case 1:
      case 8: return read_tensor_type(message.bytes());
      case 4: return read_container_type(Type::Kind::Sequence, message.bytes(), depth);
      case 5: return {Type::Kind::Map};
      case 9: return read_container_type(Type::Kind::Optional, message.bytes(), depth);
      default: break;
    }
  }
  return {};
}

ValueInfo read_value_info(std::string_view bytes) {
  ValueInfo info;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case 1: info.name = message.bytes(); break;
      case 2: info.type = read_type(message.bytes(), 0); break;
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
        case 1: model.ir_version = message.integer(); break;
        case 2: model.producer = message.bytes(); break;
        case 7: graph = message.bytes(); break;
        case 8: model.opsets.push_back(read_opset(message.bytes())); break;
        case 14: model.metadata.push_back(io::read_entry(message.bytes())); break;
        case 25: model.functions.push_back(read_function(message.bytes())); break;
        default: break;
      }
    }
    if (!graph) user_error("not an ONNX model: it has no graph");
    model.graph = read_graph(*graph, 0);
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
        case 1: graph.nodes.push_back(read_node(message.bytes(), depth)); break;
        case 2: graph.name = message.bytes(); break;
        case 5: graph.initializers.push_back(read_tensor(message.bytes(), file_, external_)); break;
        case 11: graph.inputs.push_back(read_value_info(message.bytes())); break;
        case 12: declare(graph.outputs.emplace_back(read_value_info(message.bytes()))); break;
        case 13: declare(read_value_info(message.bytes())); break;
        case 15: graph.initializers.push_back(read_sparse_tensor(message.bytes(), file_, external_)); break;
        default: break;
      }
    }
    return graph;
  }

  Node read_node(std::string_view bytes, int depth) {
    Node node;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case 1: node.inputs.push_back(message.bytes()); break;
        case 2: node.outputs.push_back(message.bytes()); break;
        case 3: node.name = message.bytes(); break;
        case 4: node.op_type = message.bytes(); break;
        case 5: node.attributes.push_back(read_attribute(message.bytes(), depth)); break;
        case 7: node.domain = domain_named(message.bytes()); break;
        case 8: node.overload = message.bytes(); break;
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
        case 1: attribute.name = message.bytes(); break;
        case 2:
        case 7: message.append_to(attribute.floats); break;
        case 3:
        case 8: message.append_to(attribute.ints); break;
        case 4:
        case 9: attribute.strings.push_back(message.bytes()); break;
        case 5:
        case 10: attribute.tensors.push_back(read_tensor(message.bytes(), file_, external_)); break;
        case 6:
        case 11: attribute.graphs.push_back(read_graph(message.bytes(), depth + 1)); break;
        case 14:
        case 15: attribute.types.push_back(read_type(message.bytes(), 0)); break;
        case 20: kind = message.integer(); break;
        case 21: attribute.reference = message.bytes(); break;
        case 22:
        case 23: attribute.tensors.push_back(read_sparse_tensor(message.bytes(), file_, external_)); break;
        default: break;
      }
    }
    // Writers that follow proto3 leave out a float, integer or string that is zero or empty.
    if (kind == 1 && attribute.floats.empty()) attribute.floats.emplace_back();
    if (kind == 2 && attribute.ints.empty()) attribute.ints.emplace_back();
    if (kind == 3 && attribute.strings.empty()) attribute.strings.emplace_back();
    return attribute;
  }

  Function read_function(std::string_view bytes) {
    Function function;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case 1: function.name = message.bytes(); break;
        case 4: function.body.inputs.push_back({message.bytes()}); break;
        case 5: function.body.outputs.push_back({message.bytes()}); break;
        case 6: function.attribute_names.push_back(message.bytes()); break;
        case 7: function.body.nodes.push_back(read_node(message.bytes(), 0)); break;
        case 9: function.opsets.push_back(read_opset(message.bytes())); break;
        case 10: function.domain = domain_named(message.bytes()); break;
        case 11: function.defaults.push_back(read_attribute(message.bytes(), 0)); break;
        case 13: function.overload = message.bytes(); break;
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
