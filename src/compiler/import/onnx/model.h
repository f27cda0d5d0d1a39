#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/import/common/input_shapes.h"
#include "compiler/ir/tensor/constant.h"
#include "format/io/tensor_proto.h"

/// The parts of an ONNX file that the importer uses. Names and weights are views of the file's bytes.
namespace isorun::compiler::import::onnx {

/// How deep subgraphs, types and function calls may lie inside each other.
inline constexpr int kMaxNesting = 64;

/// The element type with ONNX's number `code`. Throws a UserError for those that have none.
DType element_type(int64_t code);

struct StoredTensor {
  std::string_view name;
  int64_t type_code = 0;
  std::vector<int64_t> shape;
  /// Null for strings and other types that have no DType.
  tensor::ConstantPtr data;
  std::vector<std::string_view> strings;
};

struct Type {
  enum class Kind : uint8_t { Unknown, Tensor, Sequence, Optional, Map };

  Kind kind = Kind::Unknown;
  int64_t type_code = 0;
  std::optional<std::vector<Dimension>> shape;
  /// The one type that a sequence or optional holds, or that of a map's values. Its keys have `type_code`.
  std::vector<Type> content;
};

struct ValueInfo {
  std::string_view name;
  Type type;
};

struct Graph;

/// A single value is a list of one.
struct Attribute {
  std::string_view name;
  /// Inside a function: the attribute of the call that this one stands for.
  std::string_view reference;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string_view> strings;
  std::vector<StoredTensor> tensors;
  std::vector<Graph> graphs;
  std::vector<Type> types;

  /// How many values it has, of any kind.
  size_t size() const;
};

/// What becomes of a node's result, where that bears on how it is computed.
enum class Destiny : uint8_t {
  Other,
  Sum,   ///< Its one reader is a reduction that adds, or is arithmetic with this destiny.
  Atan,  ///< Its one reader is an Atan.
};

struct Function;

struct Node {
  /// The name of its first output, if the file gives it none.
  std::string_view name;
  /// "" for ai.onnx.
  std::string_view domain;
  std::string_view op_type;
  std::string_view overload;
  /// "" for one that is left out.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
  /// Its place in Program::origins.
  int origin = -1;
  /// The model-local function that it calls, if any.
  const Function* callee = nullptr;
  Destiny destiny = Destiny::Other;
};

/// `node "fc1" (MatMul)`
std::string describe(const Node& node);

struct Graph {
  std::string_view name;
  std::vector<Node> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// From the types of its outputs and of its other values.
  std::unordered_map<std::string_view, int> declared_ranks;
};

struct Opset {
  std::string_view domain;
  int64_t version = 0;
};

/// A model-local function.
struct Function {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  Graph body;
  /// The attributes that have no default, and those that have.
  std::vector<std::string_view> attribute_names;
  std::vector<Attribute> defaults;
  std::vector<Opset> opsets;
};

struct Model {
  /// Keeps the views alive.
  Bytes file;
  int64_t ir_version = 0;
  std::string_view producer;
  std::vector<Opset> opsets;
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
  Graph graph;
  std::vector<Function> functions;
  /// Each run of bytes that was read from another file.
  std::vector<Bytes> external_parts;
};

/// The version of `domain` in `opsets`; 0 if it is not there.
int64_t version_of(const std::vector<Opset>& opsets, std::string_view domain);

}  // namespace isorun::compiler::import::onnx
