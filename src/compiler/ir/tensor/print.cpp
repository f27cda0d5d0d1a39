#include "base/format.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/nodes.h"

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
      const Value& value = function_.values[id];
      return format("%{}: {}{}{}", id, to_string(value.type), to_string(value.shape),
                    value.room ? " in " + to_string(value.storage_shape()) : "");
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
    if (const Expr condition = condition_of(node); condition.defined()) define_symbols({condition}, depth);
    for (const ValueId id : node.results) define_symbols(function_.values[id].shape, depth);
    const auto ids = operands_of(node);
    line(depth, format("{}{}{}{}{}{}", declare(node.results), node.results.empty() ? "" : " = ", name_of(node),
                       ids.empty() ? "" : " " + name({ids.begin(), ids.end()}), list("defines", symbols_of(node)),
                       fields(node)));
    if (const auto* scatter = node.as<Scatter>()) write(node, scatter->update, depth + 1);
    if (const auto* serial = node.as<Serial>()) {
      for (const Write& each : serial->writes) write(node, each, depth + 1);
    }
    for (const Block& inner : blocks_of(node)) block(inner, depth + 1);
  }

  void write(const Node& node, const Write& write, int depth) {
    line(depth, format("%{}{} <- {} if {}", node.results[write.result], to_string(write.position),
                       to_string(write.value), to_string(write.condition)));
  }

  static std::string list(std::string_view label, std::span<const Expr> exprs) {
    return exprs.empty() ? "" : format(" {}{}", label, to_string(exprs));
  }

  static std::string fields(const Node& node) {
    const std::string over = list("over", extents_of(inner_axes_of(node)));
    const std::string points = list("for", extents_of(axes_of(node))) + over;
    const auto fold = [&](const auto& op) {
      return over + list("", op.values) + list("from", op.init) + list("by", op.combine);
    };
    const auto failure = [](const auto& op) { return format(" {}{}", quoted_text(op.message), list("", op.shown)); };
    return std::visit(
        Overloaded{
            [](const Map& op) { return (op.is_stored ? " stored " : " ") + to_string(op.element); },
            [&](const Reduce& op) { return fold(op); },
            [&](const Contract& op) {
              return format("{} {} * {}{}", over, to_string(op.lhs), to_string(op.rhs), to_string(op.hints));
            },
            [&](const Scan& op) { return fold(op); },
            [&](const Sort& op) { return format("{}{} by {}", over, list("", op.values), to_string(op.before)); },
            [&](const Scatter& op) { return format("{} by {}", points, to_string(op.combine)); },
            [&](const Serial&) { return std::string(points); },
            [](const Concat& op) { return format(" along {}", op.dimension); },
            [](const Grow& op) { return format(" along {} or {}", op.dimension, to_string(op.element)); },
            [](const Bind& op) { return list("", op.values); },
            [&](const Check& op) { return " " + to_string(op.condition) + failure(op); },
            [&](const CheckFlag& op) { return failure(op); },
            [](const If& op) { return " " + to_string(op.condition); },
            [](const While& op) { return format("{} {}", list("from", op.initial_sizes), to_string(op.condition)); },
            [](const ReadVariable& op) { return format(" #{}", op.variable); },
            [](const WriteVariable& op) { return format(" #{}", op.variable); },
            [](const HostCall& op) { return format(" {}({})", op.function, join(op.attributes, ", ", quoted_text)); }},
        node.op);
  }

  const Function& function_;
  std::vector<bool> shown_ = std::vector<bool>(function_.values.size());
  ExprSet symbols_;
  std::string text_;
};

}  // namespace

std::string to_string(const Function& function) { return Printer(function).print(); }

}  // namespace isorun::compiler::tensor
