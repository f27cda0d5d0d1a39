#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/nodes.h"

namespace isorun::compiler::tensor {
namespace {

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function), visible_(function.values.size()) {}

  void run() {
    require(function_.inputs.size() == function_.body.parameters.size(), "inputs and parameters differ in number");
    require(function_.outputs.size() == function_.body.results.size(), "outputs and results differ in number");
    for (const ValueId id : function_.body.parameters) {
      for (const Expr& size : value(id).shape) {
        require(size.is_constant() || size.kind() == ExprKind::Symbol, "an input's size is not a constant or symbol");
        symbols_.insert(size);
      }
      if (const auto& room = value(id).room) symbols_.insert({room->capacity, room->growth});
    }
    host_values(function_.assumptions);
    block(function_.body);
  }

 private:
  void require(bool condition, std::string_view fault) const {
    if (condition) return;
    const std::string place =
        node_ == nullptr ? "" : format(", {} %{}", name_of(*node_), node_->results.empty() ? -1 : node_->results[0]);
    internal_error("invalid Tensor IR in {}{}: {}", function_.name, place, fault);
  }

  const Value& value(int64_t id) const {
    require(id >= 0 && id < std::ssize(function_.values), "no such value");
    return function_.values[id];
  }

  void use(int64_t id) const { require(value(id).constant || visible_[id], "a value is used where it is not defined"); }

  void define(const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      require(!value(id).constant && !visible_[id], "a value is defined twice");
      require(value(id).type != DType::Index, "a tensor of Index");
      host_values(value(id).shape);
      if (const auto& room = value(id).room) host_values({room->capacity, room->growth});
      visible_[id] = true;
    }
  }

  void host_values(const Exprs& exprs) const {
    require(std::ranges::all_of(exprs, &Expr::is_host_value), "a size or condition is not a host value");
    for (const Expr& e : collect(exprs, ExprKind::Symbol)) symbol(e);
  }

  /// A definition is checked where it is first used.
  void symbol(const Expr& e) const {
    const auto check = [&](const Expr& part) {
      require(part.is_defined_symbol() || symbols_.contains(part), "an undefined symbol");
    };
    check(e);
    visit_new_symbols(e.operands(), in_definitions_, check);
  }

  void elements(const Node& node) const {
    const Exprs axes = axes_of(node);
    const Exprs inner = inner_axes_of(node);
    visit(element_exprs(node), [&](const Expr& e) {
      if (e.kind() == ExprKind::Symbol) symbol(e);
      if (e.kind() == ExprKind::Axis) {
        require(std::ranges::count(axes, e) + std::ranges::count(inner, e) == 1, "an axis of another node");
      }
      if (e.kind() == ExprKind::Load) {
        use(e.id());
        require(e.type() == value(e.id()).type, "a load of the wrong type");
        require(e.position().size() == value(e.id()).shape.size(), "a load of the wrong rank");
      }
      return true;
    });
  }

  void same_types(std::span<const ValueId> a, std::span<const ValueId> b) const {
    const auto alike = [&](ValueId x, ValueId y) {
      return value(x).type == value(y).type && value(x).shape.size() == value(y).shape.size();
    };
    require(std::ranges::equal(a, b, alike), "tensors differ in number, type or rank");
  }

  void typed_like_results(const Node& node, const Exprs& exprs) const {
    const auto alike = [&](ValueId id, const Expr& e) { return value(id).type == e.type(); };
    require(std::ranges::equal(node.results, exprs, alike), "expressions and results differ in number or type");
  }

  void host_call(const Node& node, const HostCall& call) const {
    require(!call.function.empty(), "a host call names no function");
    for (const Expr& symbol : call.symbols) {
      const auto has_it = [&](ValueId id) { return std::ranges::count(value(id).shape, symbol) > 0; };
      require(std::ranges::any_of(node.results, has_it), "a symbol is no dimension of a result");
    }
  }

  /// `along` is the last dimension of the results, if they have one beyond `axes`.
  void spans(const Node& node, Exprs axes, const Expr& along = {}) const {
    if (along.defined()) axes.push_back(along);
    const Shape shape = extents_of(axes);
    for (const ValueId id : node.results) require(value(id).shape == shape, "a result's shape is not the domain's");
  }

  const Value& target_of(const Node& node, const Write& write) const {
    const Value& target = value(node.results.at(write.result));
    require(write.position.size() == target.shape.size() && write.condition.type() == DType::Bool, "a malformed write");
    return target;
  }

  void operation(const Node& node) const {
    const auto fold = [&](const auto& op) {
      for (const Exprs* tuple : {&op.values, &op.init, &op.combine}) typed_like_results(node, *tuple);
    };
    std::visit(Overloaded{[&](const Map& op) {
                            spans(node, op.axes);
                            typed_like_results(node, {op.element});
                          },
                          [&](const Grow& op) {
                            spans(node, op.axes);
                            typed_like_results(node, {op.element});
                            require(op.dimension >= 0 && op.dimension < std::ssize(op.axes), "no such dimension");
                          },
                          [&](const Reduce& op) {
                            spans(node, op.axes);
                            fold(op);
                          },
                          [&](const Contract& op) {
                            spans(node, op.axes);
                            require(op.lhs.defined() && op.rhs.defined(), "a contraction needs two operands");
                          },
                          [&](const Scan& op) {
                            spans(node, op.axes, op.along);
                            fold(op);
                          },
                          [&](const Sort& op) {
                            spans(node, op.axes, axis(0, value(node.results[0]).shape.back()));
                            typed_like_results(node, op.values);
                          },
                          [&](const Scatter& op) { target_of(node, op.update); },
                          [&](const Serial& op) {
                            for (const Write& write : op.writes)
                              require(write.value.type() == target_of(node, write).type, "a write of the wrong type");
                          },
                          [&](const HostCall& op) { host_call(node, op); }, [](const auto&) {}},
               node.op);
    if (node.is<Scatter, Serial, Grow, While>()) same_types(node.results, operands_of(node));
    for (const Block& inner : blocks_of(node)) {
      same_types(node.results, inner.results);
      require(inner.sizes.size() == symbols_of(node).size(), "sizes and symbols differ in number");
    }
  }

  void block(const Block& block) {
    define(block.parameters);
    for (const Node& node : block.nodes) {
      node_ = &node;
      for (const ValueId id : operands_of(node)) use(id);
      if (node.is<Serial>()) define(node.results);
      elements(node);
      operation(node);
      for (const Expr& symbol : symbols_of(node)) symbols_.insert(symbol);
      if (const Expr condition = condition_of(node); condition.defined()) host_values({condition});
      for (const Block& inner : blocks_of(node)) this->block(inner);
      node_ = &node;
      if (!node.is<Serial>()) define(node.results);
    }
    node_ = nullptr;
    for (const ValueId id : block.results) use(id);
    host_values(block.sizes);
    for (const ValueId id : block.parameters) visible_[id] = false;
    for (const Node& node : block.nodes) {
      for (const ValueId id : node.results) visible_[id] = false;
      for (const Expr& symbol : symbols_of(node)) symbols_.erase(symbol);
    }
  }

  const Function& function_;
  const Node* node_ = nullptr;
  std::vector<bool> visible_;
  ExprSet symbols_;
  mutable ExprSet in_definitions_;
};

}  // namespace

void verify(const Function& function) { Verifier(function).run(); }

}  // namespace isorun::compiler::tensor
