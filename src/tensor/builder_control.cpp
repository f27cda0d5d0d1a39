// The Builder's branches, loops and host calls.
#include <algorithm>

#include "base/error.h"
#include "expr/rewrite.h"
#include "tensor/builder.h"

namespace isorun::tensor {
namespace {

std::vector<ValueId> ids_of(const Tensors& tensors) {
  std::vector<ValueId> ids;
  for (const Tensor& tensor : tensors) ids.push_back(tensor.id);
  return ids;
}

void require_alike(const Tensors& a, const Tensors& b, std::string_view what) {
  if (a.size() != b.size()) user_error("{} differ in number: {} and {}", what, a.size(), b.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].type != b[i].type || a[i].rank() != b[i].rank()) {
      user_error("{} differ in type or rank: {}{} and {}{}", what, to_string(a[i].type), to_string(a[i].shape),
                 to_string(b[i].type), to_string(b[i].shape));
    }
  }
}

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

Block Builder::build_block(const Expr& fact, FunctionRef<void()> build) {
  struct Restore {
    Builder& builder;
    Block* block;
    size_t facts;
    int origin;
    std::string context;

    ~Restore() {
      builder.block_ = block;
      builder.facts_.resize(facts);
      builder.set_origin(origin, std::move(context));
    }
  };

  Block block;
  const Restore restore{*this, block_, facts_.size(), origin_, context_};
  block_ = &block;
  learn(fact);
  build();
  return block;
}

void Builder::trial(const Expr& condition, FunctionRef<void()> build) { build_block(condition, build); }

Tensors Builder::branch(const Expr& condition, FunctionRef<Tensors()> then, FunctionRef<Tensors()> otherwise) {
  Tensors first;
  if (const auto known = decide(condition)) {
    Block taken = build_block(boolean(true), [&] { first = *known ? then() : otherwise(); });
    std::ranges::move(taken.nodes, std::back_inserter(block_->nodes));
    return first;
  }

  Tensors second;
  Node node{.op = Op::If, .condition = condition};
  node.blocks.push_back(build_block(condition, [&] { first = then(); }));
  node.blocks.push_back(build_block(!condition, [&] { second = otherwise(); }));
  require_alike(first, second, "the results of the branches");
  node.blocks[0].results = ids_of(first);
  node.blocks[1].results = ids_of(second);

  Tensors results;
  for (size_t i = 0; i < first.size(); ++i) {
    Shape shape = first[i].shape;
    for (size_t d = 0; d < shape.size(); ++d) {
      const Expr& other = second[i].shape[d];
      if (shape[d] == other) continue;
      node.blocks[0].sizes.push_back(shape[d]);
      node.blocks[1].sizes.push_back(other);
      const Interval range{std::max<int64_t>(std::min(shape[d].interval().low, other.interval().low), 0),
                           std::min(std::max(shape[d].interval().high, other.interval().high), kMaxExtent)};
      shape[d] = node.symbols.emplace_back(new_symbol(range, std::max(estimate(shape[d]), estimate(other))));
    }
    node.results.push_back(results.emplace_back(new_value(first[i].type, std::move(shape))).id);
  }
  append(std::move(node));
  return results;
}

Tensors Builder::host_call(std::string function, std::vector<std::string> attributes, const Tensors& operands,
                           const std::vector<HostResult>& results) {
  constexpr int64_t kTypicalSize = 64;
  Node node{.op = Op::HostCall,
            .operands = ids_of(operands),
            .message = std::move(function),
            .attributes = std::move(attributes)};
  Tensors values;
  for (HostResult result : results) {
    for (Expr& size : result.shape) {
      if (!size.defined()) size = node.symbols.emplace_back(new_symbol({0, kMaxExtent}, kTypicalSize));
    }
    values.push_back(new_value(result.type, std::move(result.shape)));
  }
  node.results = ids_of(values);
  append(std::move(node));
  return values;
}

LoopState Builder::loop(const LoopState& initial, FunctionRef<Expr(const Exprs&)> proceed,
                        FunctionRef<LoopState(const LoopState&)> body) {
  // Start from the hope that no dimension changes and no size turns negative, and give up what the body disproves.
  LoopState start = initial;
  const std::vector<Expr*> firsts = numbers_of(start);
  std::vector<std::optional<Interval>> ranges(firsts.size());
  for (size_t i = 0; i < start.sizes.size(); ++i) {
    ranges[i] = firsts[i]->interval().low >= 0 ? Interval{.low = 0} : Interval{};
  }

  for (;;) {
    Node node{.op = Op::While, .operands = ids_of(initial.tensors)};
    LoopState state = initial;
    const std::vector<Expr*> carried = numbers_of(state);
    for (size_t i = 0; i < carried.size(); ++i) {
      if (!ranges[i]) continue;
      node.values.push_back(*firsts[i]);
      *carried[i] = node.symbols.emplace_back(new_symbol(*ranges[i], std::max<int64_t>(estimate(*firsts[i]), 1)));
    }
    for (Tensor& tensor : state.tensors) tensor.id = new_value(tensor.type, tensor.shape).id;
    node.condition = proceed(state.sizes);

    LoopState next;
    Block block = build_block(node.condition, [&] { next = body(state); });
    require_alike(state.tensors, next.tensors, "the values before and after a trip of the loop");
    ISORUN_ASSERT(next.sizes.size() == state.sizes.size());
    const std::vector<Expr*> nexts = numbers_of(next);
    bool settled = true;
    for (size_t i = 0; i < carried.size(); ++i) {
      const bool is_dimension = i >= state.sizes.size();
      if (is_dimension ? !ranges[i] && *nexts[i] != *carried[i] : ranges[i]->low == 0 && nexts[i]->interval().low < 0) {
        ranges[i] = is_dimension ? Interval{0, kMaxExtent} : Interval{};
        settled = false;
      }
      if (ranges[i]) block.sizes.push_back(*nexts[i]);
    }
    if (!settled) continue;

    block.parameters = ids_of(state.tensors);
    block.results = ids_of(next.tensors);
    node.blocks.push_back(std::move(block));
    for (Tensor& tensor : state.tensors) {
      tensor.id = new_value(tensor.type, tensor.shape).id;
      node.results.push_back(tensor.id);
    }
    append(std::move(node));
    return state;
  }
}

}  // namespace isorun::tensor
