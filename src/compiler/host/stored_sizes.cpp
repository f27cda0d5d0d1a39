#include "compiler/host/stored_sizes.h"

#include <algorithm>

#include "compiler/ir/kernel/inline.h"

namespace isorun::compiler::host {

ChangingSizes::ChangingSizes(const tensor::Function& function, const Target& target) {
  // The simulator stands in for CUDA in tests.
  if (target.kind != DeviceKind::Cuda && target.kind != DeviceKind::Sim) return;
  for (const tensor::ValueId id : function.body.parameters) {
    const tensor::Value& input = function.values[id];
    if (input.room) changing_.insert({input.shape[input.room->dimension], input.room->capacity});
  }
  if (changing_.empty()) return;
  for (const tensor::Node& node : function.body.nodes)
    changing_.insert(symbols_of(node).begin(), symbols_of(node).end());
}

bool ChangingSizes::affect(std::span<const Expr> exprs) {
  if (changing_.empty()) return false;
  const auto any_changes = [&](std::span<const Expr> roots) {
    return std::ranges::any_of(collect(roots, ExprKind::Symbol),
                               [&](const Expr& symbol) { return changing_.contains(symbol); });
  };
  visit_new_symbols(exprs, seen_, [&](const Expr& symbol) {
    if (any_changes(symbol.operands())) changing_.insert(symbol);
  });
  return any_changes(exprs);
}

bool ChangingSizes::affect(group::Group group) {
  Exprs exprs = exprs_of(group);
  for_each_axis(group, [&](Expr& axis) { exprs.push_back(axis.is_constant() ? axis : axis.extent()); });
  return affect(exprs);
}

Exprs read_sizes_from_memory(schedule::Launch& launch) {
  const kernel::Kernel& old = launch.kernel;
  Exprs words = launch.arguments;
  for (Expr& word : words) word = word.type() == DType::F32 ? bitcast(DType::I32, word) : word;
  words.push_back(launch.groups);
  const auto is_word = [](DType type) { return type == DType::I32 || type == DType::F32 || type == DType::Bool; };
  const auto counts_rounds = [](const Expr& e) { return depends_on(e, schedule::launch_round()); };
  // The driver makes tensor maps from the arguments.
  if (!old.tensor_maps.empty() || old.index_type != DType::I32 || !std::ranges::all_of(old.arguments, is_word) ||
      std::ranges::any_of(words, counts_rounds))
    return {};

  kernel::Kernel made{.name = old.name, .threads = old.threads, .index_type = old.index_type};
  kernel::Builder b(made);
  kernel::Call call{.group_id = b.group_id()};
  for (const kernel::Memory& memory : old.memories) call.memories.push_back(b.add_memory(memory));
  // No launch writes the words, so they may be read before earlier ones have ended.
  const int memory = b.add_memory({.element = DType::I32, .constant = true});
  const kernel::Value first = b.add_argument(DType::I32);
  const auto word = [&](size_t place) {
    return b.load(memory, b.scalar(ScalarOp::Add, {first, b.index(static_cast<int64_t>(place))}));
  };
  for (size_t i = 0; i < old.arguments.size(); ++i) {
    const DType type = old.arguments[i];
    call.arguments.push_back(type == DType::F32 ? b.bitcast(type, word(i)) : b.cast(type, word(i)));
  }
  const kernel::Value is_needed = b.scalar(ScalarOp::Lt, {call.group_id, word(old.arguments.size())});
  for (const kernel::Op op : {kernel::Op::GridWait, kernel::Op::GridRelease}) {
    if (has_operation(old.body, op)) b.append({.op = op});
  }
  b.branch(is_needed, [&] {
    inline_kernel(b, old, call);
    return kernel::Values{};
  });
  launch.kernel = std::move(made);
  launch.arguments.clear();
  return words;
}

}  // namespace isorun::compiler::host
