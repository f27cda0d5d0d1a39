#include "compiler/import/onnx/iteration.h"
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::onnx {
namespace {

/// A longer sequence is packed, so that the program stays small.
constexpr int64_t kMostListedItems = 256;

const Sequence* listed(const NodeContext& node, size_t i = 0) { return std::get_if<Sequence>(&node.value(i)); }

PackedList packed_input(NodeContext& node, size_t i = 0) {
  return as_packed_list(node.builder, node.value(i), "the input");
}

Expr length_of(NodeContext& node, size_t i = 0) {
  return listed(node, i) ? Expr(listed(node, i)->items.size()) : packed_input(node, i).length();
}

/// The place that input `i` names, else the last one. With `inserts`, the end of the sequence is a place too.
Expr read_place(NodeContext& node, size_t i, bool inserts) {
  const Expr length = length_of(node);
  const Expr last = inserts ? length : length - 1;
  const Expr place = node.has_input(i) ? node.read_int(i) : last;
  node.builder.check(ge(place, -length) & le(place, last), "position {} is out of range for a sequence of {} tensors",
                     {place, length});
  return ops::choose(node.builder, lt(place, 0), place + length, place);
}

Outputs sequence_empty(NodeContext& node) { return Value(Sequence{node.type("dtype", DType::F32)}); }

Outputs sequence_construct(NodeContext& node) {
  ops::require_same_type(node.inputs());
  return Value(Sequence{node.input(0).type, node.inputs()});
}

Outputs sequence_length(NodeContext& node) { return node.builder.from_elements(DType::I64, {}, {length_of(node)}); }

Outputs sequence_at(NodeContext& node) {
  const Expr place = read_place(node, 1, false);
  if (listed(node) && place.is_constant()) return listed(node)->items[*place.as_int()];
  return ops::item_at(node.builder, packed_input(node), place);
}

Outputs sequence_insert(NodeContext& node) {
  const Expr place = read_place(node, 2, true);
  if (!listed(node) || !place.is_constant()) {
    return Value(ops::insert_item(node.builder, packed_input(node), place, node.input(1)));
  }
  Sequence sequence{listed(node)->type, listed(node)->items};
  ops::require_type(node.input(1), sequence.type, "the new item");
  sequence.items.insert(sequence.items.begin() + *place.as_int(), node.input(1));
  return Value(sequence);
}

Outputs sequence_erase(NodeContext& node) {
  node.builder.check(gt(length_of(node), 0), "the sequence is empty");
  const Expr place = read_place(node, 1, false);
  if (!listed(node) || !place.is_constant()) return Value(ops::erase_item(node.builder, packed_input(node), place));
  Sequence sequence{listed(node)->type, listed(node)->items};
  sequence.items.erase(sequence.items.begin() + *place.as_int());
  return Value(sequence);
}

Outputs split_to_sequence(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  const int axis = node.axis("axis", 0, x.rank());
  if (node.has_input(1) && node.input(1).rank() > 0)
    return Value(Sequence{x.type, ops::split(b, x, axis, node.read_ints(1))});

  const Expr size = node.has_input(1) ? node.read_int(1) : 1;
  b.check(gt(size, 0), "cannot split into parts of {}", {size});
  const Expr step = clamp(size, 1, kMaxExtent);
  // The standard ignores keepdims when there is a size, but PyTorch exports unbind with both.
  const bool keeps_axis = size.as_int() != 1 || node.flag("keepdims", true);
  const std::optional<int64_t> count = ceil_div(x.shape[axis], step).as_int();
  if (!count || *count > kMostListedItems) return Value(ops::pack_parts(b, x, axis, step, keeps_axis));
  Sequence sequence{x.type};
  if (x.rank() <= ops::kMaxItemRank) sequence.packed = ops::pack_parts(b, x, axis, step, keeps_axis);
  for (int64_t k = 0; k < *count; ++k) {
    sequence.items.push_back(keeps_axis ? ops::slice_axis(b, x, axis, {k * step, min(step, x.shape[axis] - k * step)})
                                        : ops::take(b, x, axis, k));
  }
  return Value(sequence);
}

Outputs concat_from_sequence(NodeContext& node) {
  const bool is_new = node.flag("new_axis");
  if (!listed(node) || listed(node)->items.empty()) {
    return ops::concat_items(node.builder, packed_input(node), node.integer("axis"), is_new);
  }
  const Tensors& items = listed(node)->items;
  const int axis = ops::normalize_axis(node.integer("axis"), items[0].rank() + (is_new ? 1 : 0));
  return is_new ? ops::stack(node.builder, items, axis) : ops::concat(node.builder, items, axis);
}

Outputs sequence_map(NodeContext& node) {
  Builder& b = node.builder;
  const Graph& body = node.graph("body");
  const Expr length = length_of(node);
  Values operands = packed(b, node.values());
  for (const Value& operand : operands) {
    if (const auto* list = std::get_if<PackedList>(&operand))
      ops::require_equal(b, length, list->length(), "the lengths");
  }
  Trip start;
  for (const ValueInfo& output : body.outputs)
    start.carried.emplace_back(Sequence{element_type(output.type.type_code)});

  const Trip end = iterate(node, length, start, [&](const Expr& place, Values lists) {
    Values arguments;
    for (const Value& operand : operands) {
      const auto* list = std::get_if<PackedList>(&operand);
      arguments.push_back(list ? ops::item_at(b, *list, place) : operand);
    }
    const Values items = node.lower(body, std::move(arguments));
    for (size_t k = 0; k < lists.size(); ++k) {
      auto& list = std::get<PackedList>(lists[k]);
      list = ops::insert_item(b, list, list.length(), as_tensor(items[k], "each output of the body"));
    }
    return Trip{.carried = std::move(lists)};
  });
  return end.carried;
}

}  // namespace

void add_sequence_operators(Registry& registry) {
  registry.add("SequenceEmpty", 11, sequence_empty);
  registry.add("SequenceConstruct", 11, sequence_construct);
  registry.add("SequenceLength", 11, sequence_length);
  registry.add("SequenceAt", 11, sequence_at);
  registry.add("SequenceInsert", 11, sequence_insert);
  registry.add("SequenceErase", 11, sequence_erase);
  registry.add("SplitToSequence", 11, split_to_sequence);
  registry.add("ConcatFromSequence", 11, concat_from_sequence);
  registry.add("SequenceMap", 17, sequence_map);
}

}  // namespace isorun::compiler::import::onnx
