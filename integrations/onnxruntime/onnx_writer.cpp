#include "onnx_writer.h"

#include <cstring>
#include <deque>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <unordered_set>

#include "onnx_fields.h"
#include "tensors.h"

namespace isorun::ort {
namespace {

namespace field = io::onnx_fields;

/// From this version on, an initializer need not be an input too.
constexpr int64_t kLeastIrVersion = 4;
/// Smaller tensors lie in the model itself.
constexpr size_t kLeastPartBytes = 4096;
constexpr int64_t kExternalLocation = 1;

/// Gives the message that `fill` writes. Nested writers would drop an empty one, such as the shape of a scalar.
std::string message(const auto& fill) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  fill(writer);
  return bytes;
}

std::string shape_proto(Ort::ConstTensorTypeAndShapeInfo tensor) {
  const std::vector<int64_t> sizes = tensor.GetShape();
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  return message([&](protozero::pbf_writer& shape) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      shape.add_message(field::shape::kDimension, message([&](protozero::pbf_writer& dimension) {
                          if (sizes[axis] >= 0) return dimension.add_int64(field::shape::kSize, sizes[axis]);
                          if (*names[axis] != '\0') dimension.add_string(field::shape::kName, names[axis]);
                        }));
    }
  });
}

std::string type_proto(Ort::ConstTypeInfo type) {
  std::string bytes;
  protozero::pbf_writer inner(bytes);
  uint32_t kind = field::type::kTensor;
  switch (type.GetONNXType()) {
    case ONNX_TYPE_TENSOR: {
      const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
      inner.add_int64(field::type::kElement, tensor.GetElementType());
      if (tensor.HasShape()) inner.add_message(field::type::kShape, shape_proto(tensor));
      break;
    }
    case ONNX_TYPE_SEQUENCE:
      kind = field::type::kSequence;
      inner.add_message(field::type::kElement,
                        type_proto(type.GetSequenceTypeInfo().GetSequenceElementType().GetConst()));
      break;
    case ONNX_TYPE_OPTIONAL:
      kind = field::type::kOptional;
      inner.add_message(field::type::kElement,
                        type_proto(type.GetOptionalTypeInfo().GetOptionalElementType().GetConst()));
      break;
    // The importer needs a map's type only for an input of the model, which a map never is.
    default: return {};
  }
  return message([&](protozero::pbf_writer& outer) { outer.add_message(kind, bytes); });
}

std::string value_proto(Ort::ConstValueInfo value) {
  return message([&](protozero::pbf_writer& out) {
    out.add_string(field::value_info::kName, value.GetName());
    const OrtTypeInfo* type = nullptr;
    const Ort::Status untyped(Ort::GetApi().GetValueInfoTypeInfo(value, &type));
    if (type != nullptr) out.add_message(field::value_info::kType, type_proto(Ort::ConstTypeInfo(type)));
  });
}

void add_type_and_shape(protozero::pbf_writer& tensor, ONNXTensorElementDataType type,
                        const std::vector<int64_t>& shape) {
  tensor.add_int64(field::tensor::kType, type);
  for (const int64_t size : shape) tensor.add_int64(field::tensor::kDimensions, size);
}

void add_location(protozero::pbf_writer& tensor, const std::string& location, int64_t offset, size_t size) {
  const auto add = [&](const char* key, const std::string& value) {
    protozero::pbf_writer entry(tensor, field::tensor::kExternalData);
    entry.add_string(field::entry::kKey, key);
    entry.add_string(field::entry::kValue, value);
  };
  tensor.add_int64(field::tensor::kDataLocation, kExternalLocation);
  add("location", location);
  add("offset", std::to_string(offset));
  add("length", std::to_string(size));
}

void add_elements(protozero::pbf_writer& tensor, const Elements& elements) {
  if (elements.type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    return tensor.add_bytes(field::tensor::kRawData, reinterpret_cast<const char*>(elements.address), elements.size);
  }
  for (const std::string& text : strings_of(elements.value)) tensor.add_bytes(field::tensor::kStrings, text);
}

template <typename Value>
Value single(Ort::ConstOpAttr attribute) {
  Value value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename Value>
std::vector<Value> list(Ort::ConstOpAttr attribute) {
  std::vector<Value> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

/// Of any kind but a graph.
std::string attribute_proto(Ort::ConstOpAttr attribute) {
  namespace key = field::attribute;
  return message([&](protozero::pbf_writer& out) {
    out.add_string(key::kName, attribute.GetName());
    switch (attribute.GetType()) {
      case ORT_OP_ATTR_INT: return out.add_int64(key::kInt, single<int64_t>(attribute));
      case ORT_OP_ATTR_FLOAT: return out.add_float(key::kFloat, single<float>(attribute));
      case ORT_OP_ATTR_STRING: return out.add_bytes(key::kString, single<std::string>(attribute));
      case ORT_OP_ATTR_INTS: {
        const std::vector<int64_t> values = list<int64_t>(attribute);
        return out.add_packed_int64(key::kInts, values.begin(), values.end());
      }
      case ORT_OP_ATTR_FLOATS: {
        const std::vector<float> values = list<float>(attribute);
        return out.add_packed_float(key::kFloats, values.begin(), values.end());
      }
      case ORT_OP_ATTR_STRINGS:
        for (const std::string& text : list<std::string>(attribute)) out.add_bytes(key::kStrings, text);
        return;
      case ORT_OP_ATTR_TENSOR: {
        Ort::Value value;
        Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value));
        const Elements elements(value);
        protozero::pbf_writer tensor(out, key::kTensor);
        add_type_and_shape(tensor, elements.type, elements.shape);
        return add_elements(tensor, elements);
      }
      default: refuse("ONNX Runtime does not pass on attribute \"" + attribute.GetName() + "\"");
    }
  });
}

class ModelWriter {
 public:
  explicit ModelWriter(Ort::ConstGraph graph) : graph_(graph), path_(graph.GetModelPath()) {}

  Model write(const Subgraph& subgraph, Weights weights) {
    const std::string bytes = message([&](protozero::pbf_writer& model) {
      model.add_int64(field::model::kIrVersion, std::max(graph_.GetOnnxIRVersion(), kLeastIrVersion));
      model.add_message(field::model::kGraph, graph_proto(subgraph, constants_of(subgraph)));
      // Sorted, so that the same graph is always the same bytes to the cache.
      std::map<std::string, int64_t> versions;
      for (const Ort::OperatorSet& set : graph_.GetOperatorSets()) versions[set.domain] = set.version;
      for (const auto& [domain, version] : versions) {
        protozero::pbf_writer set(model, field::model::kOperatorSet);
        set.add_string(field::operator_set::kDomain, domain);
        set.add_int64(field::operator_set::kVersion, version);
      }
    });
    if (weights == Weights::Owned) own_parts();
    return Model(detail::make<isorun_model>(isorun_model_from_parts, bytes.data(), bytes.size(),
                                            path_.empty() ? nullptr : path_.c_str(), parts_.data(), parts_.size()));
  }

 private:
  static std::vector<Ort::ConstValueInfo> constants_of(const Subgraph& subgraph) {
    std::unordered_set<std::string> seen;
    for (const Ort::ConstValueInfo input : subgraph.inputs) seen.insert(input.GetName());
    std::vector<Ort::ConstValueInfo> constants;
    for (const Ort::ConstNode node : subgraph.nodes) {
      for (const Ort::ConstValueInfo value : reads_of(node)) {
        if (value.IsConstantInitializer() && seen.insert(value.GetName()).second) constants.push_back(value);
      }
    }
    return constants;
  }

  void own_parts() {
    std::vector<std::unique_ptr<char[]>> copies;
    for (const isorun_part& part : parts_) {
      std::memcpy(copies.emplace_back(new char[part.size]).get(), part.data, part.size);
    }
    for (size_t i = 0; i < parts_.size(); ++i) {
      parts_[i].data = copies[i].release();
      parts_[i].release = [](void* data) { delete[] static_cast<char*>(data); };
    }
  }

  std::string initializer_proto(Ort::ConstValueInfo initializer) {
    return message([&](protozero::pbf_writer& tensor) {
      tensor.add_string(field::tensor::kName, initializer.GetName());
      Ort::ExternalInitializerInfo external(nullptr);
      Ort::ThrowOnError(initializer.GetExternalInitializerInfo(external));
      if (static_cast<OrtExternalInitializerInfo*>(external) != nullptr && !path_.empty()) {
        const Ort::ConstTensorTypeAndShapeInfo type = initializer.TypeInfo().GetTensorTypeAndShapeInfo();
        add_type_and_shape(tensor, type.GetElementType(), type.GetShape());
        return add_location(tensor, external.GetFilePath(), external.GetFileOffset(), external.GetByteSize());
      }
      Ort::ConstValue value(nullptr);
      Ort::ThrowOnError(initializer.GetInitializer(value));
      const Elements elements(value);
      add_type_and_shape(tensor, elements.type, elements.shape);
      if (elements.size < kLeastPartBytes) return add_elements(tensor, elements);
      // No file of the model's own can have an absolute path.
      const std::string& location = locations_.emplace_back("/" + std::to_string(parts_.size()));
      parts_.push_back({location.c_str(), reinterpret_cast<const void*>(elements.address), elements.size});
      add_location(tensor, location, 0, elements.size);
    });
  }

  std::string node_proto(Ort::ConstNode node) {
    return message([&](protozero::pbf_writer& out) {
      const auto add_names = [&](uint32_t key, const std::vector<Ort::ConstValueInfo>& values) {
        for (const Ort::ConstValueInfo value : values) out.add_string(key, is_present(value) ? value.GetName() : "");
      };
      out.add_string(field::node::kName, name_of(node));
      out.add_string(field::node::kOperator, node.GetOperatorType());
      out.add_string(field::node::kDomain, node.GetDomain());
      add_names(field::node::kInput, node.GetInputs());
      add_names(field::node::kOutput, node.GetOutputs());
      std::map<std::string, std::string> attributes;
      for (const Ort::ConstOpAttr attribute : node.GetAttributes()) {
        if (attribute.GetType() != ORT_OP_ATTR_GRAPH) attributes[attribute.GetName()] = attribute_proto(attribute);
      }
      for (const Ort::AttrNameSubgraph& inner : node.GetSubgraphs()) {
        attributes[inner.attr_name] = message([&](protozero::pbf_writer& attribute) {
          attribute.add_string(field::attribute::kName, inner.attr_name);
          attribute.add_message(field::attribute::kGraph, inner_graph_proto(inner.sub_graph));
        });
      }
      for (const auto& [name, attribute] : attributes) out.add_message(field::node::kAttribute, attribute);
    });
  }

  std::string inner_graph_proto(Ort::ConstGraph graph) {
    std::map<std::string, Ort::ConstValueInfo> by_name;
    for (const Ort::ConstValueInfo value : graph.GetInitializers()) {
      if (!value.IsFromOuterScope()) by_name.emplace(value.GetName(), value);
    }
    std::vector<Ort::ConstValueInfo> initializers;
    for (const auto& [name, value] : by_name) initializers.push_back(value);
    return graph_proto({graph.GetNodes(), graph.GetInputs(), graph.GetOutputs()}, initializers);
  }

  std::string graph_proto(const Subgraph& subgraph, const std::vector<Ort::ConstValueInfo>& initializers) {
    return message([&](protozero::pbf_writer& graph) {
      for (const Ort::ConstNode node : subgraph.nodes) {
        graph.add_message(field::graph::kNode, node_proto(node));
        for (const auto value : present(node.GetOutputs()))
          graph.add_message(field::graph::kValueInfo, value_proto(value));
      }
      for (const auto value : initializers) graph.add_message(field::graph::kInitializer, initializer_proto(value));
      for (const auto value : subgraph.inputs) graph.add_message(field::graph::kInput, value_proto(value));
      for (const auto value : subgraph.outputs) graph.add_message(field::graph::kOutput, value_proto(value));
    });
  }

  Ort::ConstGraph graph_;
  /// Empty for a model that was given as bytes.
  std::string path_;
  std::deque<std::string> locations_;
  std::vector<isorun_part> parts_;
};

}  // namespace

Model to_model(Ort::ConstGraph graph, const Subgraph& subgraph, Weights weights) {
  return ModelWriter(graph).write(subgraph, weights);
}

void require_readable(Ort::ConstNode node) {
  for (const Ort::ConstOpAttr attribute : node.GetAttributes()) {
    if (attribute.GetType() != ORT_OP_ATTR_GRAPH) attribute_proto(attribute);
  }
  for (const Ort::AttrNameSubgraph& inner : node.GetSubgraphs()) {
    for (const Ort::ConstNode one : inner.sub_graph.GetNodes()) require_readable(one);
  }
}

}  // namespace isorun::ort
