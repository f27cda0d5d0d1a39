// The Builder's loops.
#include <algorithm>
#include <map>

#include "base/error.h"
#include "compiler/ir/tensor/builder.h"
#include "compiler/ir/tensor/nodes.h"

namespace isorun::compiler::tensor {
namespace {

/// Every number that a loop might carry: its sizes, then each dimension of each tensor.
std::vector<Expr*> numbers_of(LoopState& state) {
  std::vector<Expr*> numbers;
  for (Expr& size : state.sizes) numbers.push_back(&size);
  for (Tensor& tensor : state.tensors) {
    for (Expr& size : tensor.shape) numbers.push_back(&size);
  }
  return numbers;
}

}  // namespace

/// What building a loop has shown about it. The loops around it may be built several times, and if each time it began
/// again from its hopes, the work would double with each level of nesting.
struct Builder::LoopMemory {
  /// For each of numbers_of: its range if it is carried, and nothing if it stays as it starts.
  std::vector<std::optional<Interval>> ranges;
  std::vector<uint32_t> traits;
  /// Of the loops in the body, by their origin and by how many of that origin come before them.
  std::map<std::pair<int, int>, std::unique_ptr<LoopMemory>> inner;

  /// Starts from the hope that no dimension changes and no size turns negative, unless that has been disproved.
  void start(LoopState initial) {
    const std::vector<Expr*> firsts = numbers_of(initial);
    if (ranges.size() != firsts.size() || traits.size() != initial.traits.size()) {
      ranges.assign(firsts.size(), std::nullopt);
      traits.assign(initial.traits.size(), 0);
    }
    for (size_t i = 0; i < initial.sizes.size(); ++i) {
      if (!ranges[i] || ranges[i]->low == 0)
        ranges[i] = firsts[i]->interval().low >= 0 ? Interval{.low = 0} : Interval{};
    }
    for (size_t i = 0; i < traits.size(); ++i) traits[i] |= initial.traits[i];
  }

  /// Gives up what a trip from `state` to `next` disproves, and says whether there was any such thing.
  bool widen(LoopState& state, LoopState& next) {
    const std::vector<Expr*> carried = numbers_of(state);
    const std::vector<Expr*> nexts = numbers_of(next);
    bool widens = false;
    for (size_t i = 0; i < ranges.size(); ++i) {
      const bool is_dimension = i >= state.sizes.size();
      if (is_dimension ? !ranges[i] && *nexts[i] != *carried[i] : ranges[i]->low == 0 && nexts[i]->interval().low < 0) {
        ranges[i] = is_dimension ? Interval{0, kMaxExtent} : Interval{};
        widens = true;
      }
    }
    for (size_t i = 0; i < traits.size(); ++i) {
      widens = widens || (next.traits.at(i) & ~traits[i]) != 0;
      traits[i] |= next.traits[i];
    }
    return widens;
  }
};

/// One attempt at a loop.
struct Builder::OpenLoop {
  OpenLoop(Builder& builder, LoopMemory& memory)
      : builder(builder), outer(std::exchange(builder.loop_, this)), memory(memory) {}
  OpenLoop(const OpenLoop&) = delete;
  ~OpenLoop() { builder.loop_ = outer; }

  /// Makes the number that starts as `first` a symbol of the loop.
  Expr carry(const Expr& first, Interval range) {
    op.initial_sizes.push_back(first);
    return op.symbols.emplace_back(builder.new_symbol(range, std::max<int64_t>(estimate(first), 1)));
  }

  LoopMemory& memory_for(int origin) {
    std::unique_ptr<LoopMemory>& found = memory.inner[{origin, loops_seen[origin]++}];
    if (!found) found = std::make_unique<LoopMemory>();
    return *found;
  }

  Builder& builder;
  OpenLoop* outer;
  LoopMemory& memory;
  std::map<int, int> loops_seen;
  While op;
  /// What runs before the first trip.
  Block prelude;
  LoopState state;
  /// For each of numbers_of(state), whether it is a symbol of the loop.
  std::vector<bool> is_carried;
};

Tensor Builder::carry_zeros(DType type, const Shape& shape, const std::vector<bool>& changes) {
  ISORUN_ASSERT(loop_ != nullptr);
  build_in(loop_->prelude, boolean(true), [&] {
    loop_->op.initial.push_back(map(shape, [&](const Position&) { return constant_bits(type, 0); }).id);
  });
  Shape carried = shape;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (changes[d]) carried[d] = loop_->carry(shape[d], {0, kMaxExtent});
    loop_->is_carried.push_back(changes[d]);
  }
  return loop_->state.tensors.emplace_back(new_value(type, std::move(carried)));
}

LoopState Builder::loop(const LoopState& initial, FunctionRef<Expr(const Exprs&)> proceed,
                        FunctionRef<LoopState(const LoopState&)> body) {
  LoopMemory own;
  LoopMemory& memory = loop_ != nullptr ? loop_->memory_for(origin_) : own;
  memory.start(initial);
  for (;;) {
    OpenLoop open(*this, memory);
    While& op = open.op;
    LoopState& state = open.state = {initial.tensors, initial.sizes, memory.traits};
    op.initial = ids_of(initial.tensors);
    const std::vector<Expr*> numbers = numbers_of(state);
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (memory.ranges[i]) *numbers[i] = open.carry(*numbers[i], *memory.ranges[i]);
      open.is_carried.push_back(memory.ranges[i].has_value());
    }
    for (Tensor& tensor : state.tensors) tensor.id = new_value(tensor.type, tensor.shape).id;
    op.condition = proceed(state.sizes);

    LoopState next;
    Block block;
    build_in(block, op.condition, [&] { next = body(LoopState(state)); });
    require_alike(state.tensors, next.tensors, "the values before and after a trip of the loop");
    ISORUN_ASSERT(next.sizes.size() == state.sizes.size());
    if (memory.widen(state, next)) continue;

    const std::vector<Expr*> nexts = numbers_of(next);
    for (size_t i = 0; i < nexts.size(); ++i) {
      if (open.is_carried[i]) block.sizes.push_back(*nexts[i]);
    }
    block.parameters = ids_of(state.tensors);
    block.results = ids_of(next.tensors);
    op.body = std::move(block);
    for (Tensor& tensor : state.tensors) tensor.id = new_value(tensor.type, tensor.shape).id;
    splice(open.prelude);
    append({std::move(op), ids_of(state.tensors)});
    return state;
  }
}

}  // namespace isorun::compiler::tensor
