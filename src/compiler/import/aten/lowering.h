#pragma once

#include "compiler/import/aten/numbers.h"
#include "compiler/import/aten/value.h"
#include "compiler/ops/random_state.h"

namespace isorun::compiler::import::aten {

/// The values of one graph, by name.
struct Scope {
  const Graph& graph;
  std::unordered_map<std::string, Value> values;

  /// A literal, or the value that `argument` names.
  Value find(const Argument& argument) const;
};

/// Lowers the graphs of one specialization.
class Lowering {
 public:
  /// Variables that random operators need are added to `variables`.
  Lowering(Builder& builder, std::vector<tensor::Variable>& variables) : b(builder), variables_(variables) {}

  Values lower(const Graph& graph, const Values& arguments);
  /// For the body of a branch or a loop, which may not change its arguments, and whose symbols end with it.
  Values lower_apart(const Graph& graph, const Values& arguments);

  /// Gives a symbol its value, unless it has one.
  void define(const std::string& symbol, const Expr& value);
  /// Undefined if it has none.
  Expr symbol(const std::string& name) const;
  /// An Index host value; undefined if it rests on a symbol or a function that is not known.
  Expr evaluate(const Size& size);

  /// Requires `tensor` to have the sizes that the graph declares, and takes those where they are simpler.
  void conform(MutableTensor& tensor, const TensorType& declared, const std::string& what);

  /// A key that no other draw of this run or a later one has.
  ops::RandomKey next_random_key();

  Builder& b;

 private:
  void lower_node(const Node& node, Scope& scope);
  void bind_result(const std::string& name, Value value, Scope& scope);

  std::vector<tensor::Variable>& variables_;
  std::unordered_map<std::string, Expr> symbols_;
  std::unordered_map<std::string, Expr> evaluated_;
  int depth_ = 0;
  int64_t lowered_nodes_ = 0;
};

/// For the message of a check, in which "{}" would show a value.
std::string without_braces(std::string text);

/// `node "add_3" (aten.add.Tensor, at model.py:12)`
std::string describe(const Node& node);

}  // namespace isorun::compiler::import::aten
