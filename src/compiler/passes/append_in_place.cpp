#include <algorithm>
#include <ranges>
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/tensor/editing.h"
#include "compiler/passes/passes.h"

namespace isorun::compiler::passes {
namespace {

/// A Scatter is a launch, so a Concat of more parts is better done at once.
constexpr size_t kMostAppended = 3;

class Appender {
 public:
  explicit Appender(Function& function)
      : function_(function), is_passed_on_(function.values.size()), is_carried_(function.values.size()) {}

  void run() {
    for (const ValueId id : function_.body.results) is_passed_on_[id] = true;
    find_passed_on(function_.body);
    rewrite(function_.body);
  }

 private:
  /// The operand whose memory result number `place` of a node may take over; -1 if there is none.
  static ValueId base_of(const Node& node, size_t place) {
    return node.is<Concat, Grow, Scatter, Serial>() ? operands_of(node)[place] : -1;
  }

  void find_passed_on(const Block& block) {
    for (const Node& node : std::views::reverse(block.nodes)) {
      for (size_t i = 0; i < node.results.size(); ++i) {
        if (!is_passed_on_[node.results[i]] && !node.is<While>()) continue;
        if (const ValueId base = base_of(node, i); base >= 0) is_passed_on_[base] = true;
        for (const Block& inner : blocks_of(node)) is_passed_on_[inner.results[i]] = true;
      }
      for (const Block& inner : blocks_of(node)) find_passed_on(inner);
    }
  }

  bool appends(const Node& node) const {
    const Concat* concat = node.as<Concat>();
    if (concat == nullptr || concat->parts.size() > kMostAppended + 1) return false;
    const ValueId first = concat->parts[0];
    return is_passed_on_[node.results[0]] && is_carried_[first] &&
           !function_.values[first].shape[concat->dimension].is_constant();
  }

  void rewrite(Block& block) {
    for (const ValueId id : block.parameters) is_carried_[id] = true;
    expand_nodes(block, [&](Node& node, std::vector<Node>& nodes) {
      for (Block& inner : blocks_of(node)) rewrite(inner);
      const bool is_rewritten = appends(node);
      for (size_t i = 0; i < node.results.size(); ++i) {
        const ValueId base = node.is<Concat>() && !is_rewritten ? -1 : base_of(node, i);
        const auto gives_carried = [&](const Block& inner) { return is_carried_[inner.results[i]]; };
        is_carried_[node.results[i]] =
            base >= 0 ? is_carried_[base] : std::ranges::any_of(blocks_of(node), gives_carried);
      }
      if (!is_rewritten) return nodes.push_back(std::move(node));
      append(node, nodes);
    });
  }

  void append(const Node& node, std::vector<Node>& nodes) {
    const auto& [parts, dimension] = *node.as<Concat>();
    const Value whole = function_.values[node.results[0]];
    Expr end = function_.values[parts[0]].shape[dimension];
    const Exprs axes = make_axes(whole.shape);
    ValueId so_far = add_value(function_, whole.type, whole.shape);
    nodes.push_back({Grow{parts[0], dimension, axes, load_of(function_, parts[0], axes, lt(axes[dimension], end))},
                     {so_far},
                     node.origins});
    const Expr overwrite = combiner_parameters({whole.type}, {whole.type}).second[0];
    for (size_t i = 1; i < parts.size(); ++i) {
      Shape shape = whole.shape;
      shape[dimension] = function_.values[parts[i]].shape[dimension];
      const Exprs within = make_axes(shape);
      Write write{0, within, load_of(function_, parts[i], within), boolean(true)};
      write.position[dimension] = within[dimension] + end;
      end = end + shape[dimension];
      const ValueId next = i + 1 == parts.size() ? node.results[0] : add_value(function_, whole.type, whole.shape);
      nodes.push_back(
          {Scatter{std::exchange(so_far, next), within, {}, std::move(write), overwrite}, {next}, node.origins});
    }
  }

  Function& function_;
  /// Whether a value's memory may become an output, or be carried to a loop's next trip.
  std::vector<bool> is_passed_on_;
  /// Whether it may be that of an input, or of a loop's value.
  std::vector<bool> is_carried_;
};

}  // namespace

void append_in_place(Function& function) { Appender(function).run(); }

}  // namespace isorun::compiler::passes
