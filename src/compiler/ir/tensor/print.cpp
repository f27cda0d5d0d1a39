#include "base/format.h"
#include "base/text.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler::tensor {
namespace {

class Printer {
 public:
  explicit Printer(const Function& function) : function_(function) {}

  std::string print() {
    text_ = format("function {}\n", function_.name);
    define_symbols(function_.assumptions, 1);
    for (const Expr& assumption : function_.assumptions) line(1, "assume " + to_string(assumption));
    block(function_.body, 1);
    return text_;
  }

 private:
  void line(int depth, const std::string& text) {
    text_ += std::string(2 * static_cast<size_t>(depth), ' ') + text + '\n';
  }

  void define_symbols(const Exprs& exprs, int depth) {
    visit_new_symbols(exprs, symbols_, [&](const Expr& symbol) {
      if (symbol.is_defined_symbol())
        line(depth, format("let {} = {}", to_string(symbol), to_string(symbol.definition())));
    });
  }

  std::string declare(const std::vector<ValueId>& ids) const {
    return join(ids, ", ", [&](ValueId id) {
      return format("%{}: {}{}", id, to_string(function_.values[id].type), to_string(function_.values[id].shape));
    });
  }

  static std::string name(const std::vector<ValueId>& ids) {
    return join(ids, ", ", [](ValueId id) { return format("%{}", id); });
  }

  void block(const Block& block, int depth) {
    if (!block.parameters.empty()) line(depth, "given " + declare(block.parameters));
    for (const Node& inner : block.nodes) node(inner, depth);
    line(depth, format("yield {} {}", name(block.results), block.sizes.empty() ? "" : to_string(block.sizes)));
  }

  void node(const Node& node, int depth) {
    for (const ValueId id : uses_of(node)) {
      if (function_.values[id].constant && !shown_[id]) line(depth, declare({id}) + " = constant");
      shown_[id] = true;
    }
    define_symbols(element_exprs(node), depth);
    if (node.condition.defined()) define_symbols({node.condition}, depth);
    for (const ValueId id : node.results) define_symbols(function_.values[id].shape, depth);
    std::string text = format("{}{}{}", declare(node.results), node.results.empty() ? "" : " = ", to_string(node.op));
    if (!node.operands.empty()) text += " " + name(node.operands);
    const auto add = [&](std::string_view label, const Exprs& list) {
      if (!list.empty()) text += format(" {}{}", label, to_string(list));
    };
    if (node.op == Op::Concat || node.op == Op::ReadVariable || node.op == Op::WriteVariable) {
      text += format(" #{}", node.dimension);
    }
    if (node.op == Op::Scatter || node.op == Op::Serial) add("for", extents_of(node.axes));
    add("over", extents_of(node.inner));
    add("defines", node.symbols);
    add("", node.values);
    add("from", node.init);
    add("by", node.combine);
    if (node.weight_scale.defined()) add("weight_scale", {node.weight_scale});
    if (node.condition.defined()) text += " " + to_string(node.condition);
    if (!node.message.empty()) text += format(" \"{}\"", node.message);
    if (!node.attributes.empty()) text += format(" with {}", join(node.attributes, ", ", quoted_text));
    line(depth, text);
    for (const Write& write : node.writes) {
      line(depth + 1, format("%{}{} <- {} if {}", node.results[write.result], to_string(write.position),
                             to_string(write.value), to_string(write.condition)));
    }
    for (const Block& inner : node.blocks) block(inner, depth + 1);
  }

  const Function& function_;
  std::vector<bool> shown_ = std::vector<bool>(function_.values.size());
  ExprSet symbols_;
  std::string text_;
};

}  // namespace

std::string to_string(const Function& function) { return Printer(function).print(); }

}  // namespace isorun::compiler::tensor
