// The Builder's branches.
#include <algorithm>

#include "base/error.h"
#include "compiler/ir/tensor/builder.h"
#include "compiler/ir/tensor/nodes.h"

namespace isorun::compiler::tensor {

void Builder::build_in(Block& block, const Expr& fact, FunctionRef<void()> build) {
  struct Restore {
    Builder& builder;
    Block* block;
    size_t facts;
    int origin;
    std::string context;

    ~Restore() {
      builder.block_ = block;
      builder.facts_.truncate(facts);
      builder.set_origin(origin, std::move(context));
    }
  };

  const Restore restore{*this, block_, facts_.size(), origin_, context_};
  block_ = &block;
  facts_.add(fact);
  build();
}

void Builder::splice(Block& block) { std::ranges::move(block.nodes, std::back_inserter(block_->nodes)); }

Arm Builder::start_arm(const Expr& condition) const {
  return {.condition = condition,
          .first_symbol = function_.symbol_count,
          .first_value = static_cast<ValueId>(function_.values.size())};
}

void Builder::extend(Arm& arm, FunctionRef<void()> build) { build_in(arm.block, arm.condition, build); }

Tensors Builder::branch(const Expr& condition, FunctionRef<Tensors()> then, FunctionRef<Tensors()> otherwise) {
  const std::optional<bool> known = decide(condition);
  std::vector<Arm> arms;
  for (const bool side : {true, false}) {
    if (known == !side) continue;
    Arm& arm = arms.emplace_back(start_arm(side ? condition : !condition));
    extend(arm, [&] { arm.results = side ? then() : otherwise(); });
  }
  return join(std::move(arms)).results;
}

Arm Builder::join(std::vector<Arm> arms) {
  while (arms.size() > 2) {
    Arm second = std::move(arms.back());
    arms.pop_back();
    Arm first = std::move(arms.back());
    Arm& both = arms.back() = Arm{.first_symbol = first.first_symbol, .first_value = first.first_value};
    build_in(both.block, boolean(true), [&] {
      Arm joined = join_two(std::move(first), std::move(second));
      both.results = std::move(joined.results);
      both.flags = std::move(joined.flags);
    });
  }
  if (arms.size() == 2) return join_two(std::move(arms[0]), std::move(arms[1]));
  splice(arms.at(0).block);
  return {.results = std::move(arms[0].results), .flags = std::move(arms[0].flags)};
}

Arm Builder::join_two(Arm first, Arm second) {
  require_alike(first.results, second.results, "the results of the branches");
  Node node{If{first.condition, {std::move(first.block), std::move(second.block)}}};
  If& branch = *node.as<If>();
  Arm joined;
  for (size_t i = 0; i < first.results.size(); ++i) joined.results.push_back(join_result(node, first, second, i));
  for (size_t i = 0; i < first.flags.size(); ++i) {
    const Expr& a = first.flags[i];
    const Expr& b = second.flags[i];
    if (is_older_than(a, first.first_symbol) && is_older_than(b, second.first_symbol)) {
      joined.flags.push_back(a == b ? a : (branch.condition & a) | ((!branch.condition) & b));
      continue;
    }
    branch.sides[0].sizes.push_back(select(a, 1, 0));
    branch.sides[1].sizes.push_back(select(b, 1, 0));
    joined.flags.push_back(eq(branch.symbols.emplace_back(new_symbol({0, 1}, 1)), 1));
  }
  append(std::move(node));
  return joined;
}

/// The elements of an arm's small tensor, if they are known without running the arm.
std::optional<Exprs> Builder::known_outside(const Arm& arm, const Tensor& value) {
  constexpr int64_t kMostElements = 64;
  if (!value.defined() || value.elements().as_int().value_or(kMaxExtent) > kMostElements) return std::nullopt;
  std::optional<Exprs> elements = known_elements(value);
  const auto is_outside = [&](const Expr& e) { return is_older_than(e, arm.first_symbol); };
  const bool is_known =
      elements && std::ranges::all_of(*elements, is_outside) && std::ranges::all_of(value.shape, &Expr::is_constant);
  return is_known ? elements : std::nullopt;
}

/// Result number `place` of two arms. Only what needs a block's own work or memory passes through `node`.
Tensor Builder::join_result(Node& node, const Arm& first, const Arm& second, size_t place) {
  If& branch = *node.as<If>();
  Tensors sides = {first.results[place], second.results[place]};
  if (sides[0].id == sides[1].id) return sides[0];
  const std::optional<Exprs> elements[] = {known_outside(first, sides[0]), known_outside(second, sides[1])};
  if (elements[0] && elements[1] && sides[0].shape == sides[1].shape) {
    Exprs chosen = *elements[0];
    for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = select(branch.condition, chosen[i], (*elements[1])[i]);
    return from_elements(sides[0].type, sides[0].shape, chosen);
  }

  const size_t given = sides[0].defined() ? 0 : 1;
  const Arm& giver = given == 0 ? first : second;
  const bool is_alone = !sides[1 - given].defined();
  Shape shape = sides[given].shape;
  if (is_alone) {
    const Tensor& only = sides[given];
    if (elements[given]) return from_elements(only.type, shape, *elements[given]);
    if (only.id < giver.first_value || function_.values[only.id].constant) return only;
    const std::vector<std::byte> nothing(shape.empty() ? byte_size(only.type) : 0);
    sides[1 - given] = constant(only.type, Shape(shape.size(), 0), Bytes(nothing));
  }
  for (size_t d = 0; d < shape.size(); ++d) {
    const Expr other = is_alone ? Expr(std::max<int64_t>(shape[d].interval().low, 0)) : sides[1].shape[d];
    if (is_alone ? is_older_than(shape[d], giver.first_symbol) : shape[d] == other) continue;
    branch.sides[given].sizes.push_back(shape[d]);
    branch.sides[1 - given].sizes.push_back(other);
    const Interval range{std::max<int64_t>(std::min(shape[d].interval().low, other.interval().low), 0),
                         std::min(std::max(shape[d].interval().high, other.interval().high), kMaxExtent)};
    shape[d] = branch.symbols.emplace_back(new_symbol(range, std::max(estimate(shape[d]), estimate(other))));
  }
  for (const size_t side : {0, 1}) branch.sides[side].results.push_back(sides[side].id);
  Tensor result = new_value(sides[0].type, std::move(shape));
  node.results.push_back(result.id);
  return result;
}

}  // namespace isorun::compiler::tensor
