#pragma once

#include "base/error.h"
#include "compiler/import/common/rank_choices.h"
#include "compiler/import/onnx/model.h"
#include "compiler/import/onnx/unread.h"
#include "compiler/import/onnx/value.h"

namespace isorun::compiler::import {
struct DecoderStep;
}  // namespace isorun::compiler::import

namespace isorun::compiler::import::onnx {

using tensor::Position;
using tensor::Shape;
using Ints = std::vector<int64_t>;

class GraphLowering;
struct Scope;

/// What an operator gives. Outputs that the node does not name are dropped, and may be undefined.
struct Outputs {
  Outputs(const Tensor& tensor) : Outputs(Tensors{tensor}) {}
  Outputs(const Tensors& tensors);
  Outputs(Value value) : values{std::move(value)} {}
  Outputs(Values values) : values(std::move(values)) {}

  Values values;
};

/// Thrown by NodeContext::read_ints for a list whose length is open, and handled by lower_for_any_length.
struct DynamicLength {
  size_t input;
};

/// One node as its operator sees it. Asking for something that is missing, or is of another kind, raises a UserError;
/// the caller puts the file's and the node's name in front of each. What the operator never asks for is refused too.
class NodeContext {
 public:
  NodeContext(GraphLowering& lowering, const Scope& scope, const Node& node, Reads& reads);

  Builder& builder;

  const Node& node() const { return node_; }
  /// The version of the node's domain that is in force.
  int64_t opset() const;

  // Inputs and outputs.

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t i) const { return i < inputs_.size() && !std::holds_alternative<Omitted>(inputs_[i]); }
  const Tensor& input(size_t i) const;
  /// Undefined if left out.
  Tensor optional_input(size_t i) const { return has_input(i) ? input(i) : Tensor(); }
  /// All inputs from `first` on; there is at least one.
  Tensors inputs(size_t first = 0) const;
  const Value& value(size_t i) const;
  const Values& values() const;
  /// The same, without counting them as read.
  const Values& unread_values() const { return inputs_; }
  NodeContext with_input(size_t i, Value value) const;
  const Text& text_input(size_t i) const;
  /// Whether any input holds strings.
  bool has_text_input() const;
  void replace_input(size_t i, Value value) { inputs_.at(i) = std::move(value); }

  /// The elements of an integer input as Index host values, read back at run time if they are not known before.
  Exprs read_ints(size_t i) const;
  /// The same, for an input that must have `count` elements.
  Exprs read_ints(size_t i, size_t count) const;
  /// The same, for an input of one element.
  Expr read_int(size_t i) const { return read_ints(i, 1)[0]; }
  /// Input `i`, else the attribute that older versions have in its place, else nothing.
  std::optional<Exprs> ints_from(size_t i, std::string_view attribute) const;
  /// The one element of input `i`, to be used in expressions.
  Expr scalar(size_t i) const;

  size_t output_count() const { return node_.outputs.size(); }
  bool wants_output(size_t i) const { return i < node_.outputs.size() && !node_.outputs[i].empty(); }
  /// The rank that the model gives output `i`, if any. Files often have this wrong: it may only settle what is open.
  std::optional<int> declared_rank(size_t i) const;
  RankChoices& rank_choices() const;
  /// Null unless the node is lowered for a language model's entry point "generate", with a cache of fixed size.
  const DecoderStep* decoder_step() const;

  // Attributes. Those without a fallback are required.

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const { return has(name) ? integer(name) : fallback; }
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double real(std::string_view name) const;
  /// The fallback is a float, as the attribute would be.
  double real(std::string_view name, float fallback) const { return has(name) ? real(name) : fallback; }
  std::string_view text(std::string_view name) const;
  std::string_view text(std::string_view name, std::string_view fallback) const;
  const Ints& integers(std::string_view name) const;
  Ints integers(std::string_view name, const Ints& fallback) const { return has(name) ? integers(name) : fallback; }
  /// Exactly `count` integers, each `fallback` if the attribute is absent or empty.
  Ints per_axis(std::string_view name, size_t count, int64_t fallback) const;
  /// Empty if absent.
  std::vector<float> reals(std::string_view name) const;
  std::vector<std::string_view> texts(std::string_view name) const;
  const StoredTensor& stored(std::string_view name) const;
  Tensor tensor(std::string_view name) const;
  const Graph& graph(std::string_view name) const;
  /// 0, which names no type, gives the fallback too.
  DType type(std::string_view name, DType fallback) const {
    return flag(name) ? element_type(integer(name)) : fallback;
  }
  /// An axis of a tensor of `rank` dimensions, counted from the end if negative.
  int axis(std::string_view name, int64_t fallback, int rank) const;

  /// The meaning of a text attribute. The first of `choices` is the default.
  template <typename Meaning>
  Meaning choice(std::string_view name, std::initializer_list<std::pair<std::string_view, Meaning>> choices) const {
    const std::string_view given = text(name, choices.begin()->first);
    std::vector<std::string_view> known;
    for (const auto& [word, meaning] : choices) {
      if (word == given) return meaning;
      known.push_back(word);
    }
    refuse_choice(name, given, known);
  }

  // Subgraphs.

  /// Lowers `graph`, which sees the names around the node.
  Values lower(const Graph& graph, Values arguments) const;

 private:
  const Attribute& required(std::string_view name) const;
  [[noreturn]] static void refuse_choice(std::string_view name, std::string_view given,
                                         const std::vector<std::string_view>& known);

  GraphLowering& lowering_;
  const Scope& scope_;
  const Node& node_;
  /// Shared with copies.
  Reads& reads_;
  Values inputs_;
};

/// A Tensor or a Text.
Value make_constant(Builder& builder, const StoredTensor& stored);

inline Exprs to_exprs(const Ints& values) { return {values.begin(), values.end()}; }

}  // namespace isorun::compiler::import::onnx
