#include "compiler/import/onnx/joined_products.h"

#include <algorithm>
#include <map>

#include "base/format.h"

namespace isorun::compiler::import::onnx {
namespace {

/// From here on, Split takes its sizes as an input.
constexpr int64_t kLeastOpset = 13;
/// A kernel may have only four buffers, and joining the weights needs one for each and one for the result.
constexpr size_t kMostJoined = 3;
/// The input of MatMulNBits that reorders its blocks.
constexpr size_t kGroupIndices = 4;

class Joiner {
 public:
  Joiner(Graph& graph, std::deque<std::string>& names) : graph_(graph), names_(names) {
    for (const StoredTensor& initializer : graph.initializers) stored_[initializer.name] = &initializer;
    for (const ValueInfo& input : graph.inputs) stored_.erase(input.name);
  }

  void run() {
    std::map<std::string, std::vector<const Node*>> families;
    for (const Node& node : graph_.nodes) {
      if (const std::optional<std::string> key = likeness(node)) families[*key].push_back(&node);
    }
    std::unordered_map<const Node*, std::span<const Node* const>> family_of;
    for (const auto& [key, family] : families) {
      if (family.size() < 2 || family.size() > kMostJoined) continue;
      for (const Node* member : family) family_of[member] = family;
    }
    for (const Node& node : graph_.nodes) {
      const auto found = family_of.find(&node);
      if (found == family_of.end()) {
        nodes_.push_back(node);
      } else if (found->second[0] == &node) {
        add_joined(found->second);
      }
    }
    graph_.nodes = std::move(nodes_);
    std::ranges::move(sizes_, std::back_inserter(graph_.initializers));
  }

 private:
  /// The axis of a product's weights that holds its outputs.
  static int64_t axis_of(const Node& node) { return node.op_type == "MatMul" ? 1 : 0; }
  int64_t outputs_of(const Node& node) const { return stored_.at(node.inputs[1])->shape[axis_of(node)]; }

  /// Equal for products that can be joined; nothing for other nodes.
  std::optional<std::string> likeness(const Node& node) const {
    const bool is_plain = node.domain.empty() && node.op_type == "MatMul";
    const bool is_packed = node.domain == "com.microsoft" && node.op_type == "MatMulNBits";
    if ((!is_plain && !is_packed) || node.callee != nullptr || node.inputs.size() < 2 || node.outputs.size() != 1 ||
        !stored_.contains(node.inputs[1]) || stored_.at(node.inputs[1])->shape.size() != (is_plain ? 2 : 3) ||
        outputs_of(node) < 1) {
      return std::nullopt;
    }
    std::string key = is_plain ? "plain" : "packed";
    for (size_t i = 1; i < node.inputs.size(); ++i) {
      if (node.inputs[i].empty()) continue;
      if (i == kGroupIndices || !stored_.contains(node.inputs[i])) return std::nullopt;
      const StoredTensor& weights = *stored_.at(node.inputs[i]);
      std::vector<int64_t> shape = weights.shape;
      if (std::ssize(shape) <= axis_of(node) || shape[axis_of(node)] % outputs_of(node) != 0) return std::nullopt;
      shape[axis_of(node)] /= outputs_of(node);
      key += isorun::format(" {}:{}[{}]", i, weights.type_code, join(shape, ","));
    }
    for (const Attribute& attribute : node.attributes) {
      if (attribute.ints.size() != 1 || (attribute.name == "N" && attribute.ints[0] != outputs_of(node)))
        return std::nullopt;
      if (attribute.name != "N") key += isorun::format(" {}={}", attribute.name, attribute.ints[0]);
    }
    return isorun::format("{} of {}", key, node.inputs[0]);
  }

  /// The zero byte keeps it apart from the names that exporters give.
  std::string_view new_name() { return names_.emplace_back(isorun::format("{}joined {}", '\0', names_.size())); }

  void add_joined(std::span<const Node* const> family) {
    Node product = *family[0];
    product.name = names_.emplace_back(join(family, "+", [](const Node* member) { return std::string(member->name); }));
    product.outputs = {new_name()};
    for (size_t i = 1; i < product.inputs.size(); ++i) {
      if (product.inputs[i].empty()) continue;
      Node concat{.name = product.name,
                  .op_type = "Concat",
                  .outputs = {new_name()},
                  .attributes = {{.name = "axis", .ints = {axis_of(product)}}}};
      for (const Node* member : family) concat.inputs.push_back(member->inputs[i]);
      product.inputs[i] = concat.outputs[0];
      nodes_.push_back(std::move(concat));
    }
    Node split{.name = product.name,
               .op_type = "Split",
               .inputs = {product.outputs[0], new_name()},
               .attributes = {{.name = "axis", .ints = {-1}}}};
    std::vector<int64_t> sizes;
    int64_t total = 0;
    for (const Node* member : family) {
      total += sizes.emplace_back(outputs_of(*member));
      split.outputs.push_back(member->outputs[0]);
    }
    for (Attribute& attribute : product.attributes) {
      if (attribute.name == "N") attribute.ints = {total};
    }
    sizes_.push_back({split.inputs[1],
                      io::onnx_code(DType::I64),
                      {std::ssize(sizes)},
                      tensor::Constant::stored(DType::I64, Bytes::copy_of(std::as_bytes(std::span(sizes))))});
    nodes_.push_back(std::move(product));
    nodes_.push_back(std::move(split));
  }

  Graph& graph_;
  std::deque<std::string>& names_;
  std::unordered_map<std::string_view, const StoredTensor*> stored_;
  std::vector<Node> nodes_;
  std::vector<StoredTensor> sizes_;
};

}  // namespace

void join_products(Model& model, std::deque<std::string>& names) {
  if (version_of(model.opsets, "") >= kLeastOpset) Joiner(model.graph, names).run();
}

}  // namespace isorun::compiler::import::onnx
