#include "compiler/import/aten/complex.h"

#include <algorithm>

namespace isorun::compiler::import::aten {
namespace {

bool names_complex(const Graph& graph, const Argument& argument) {
  if (argument.kind == Argument::Kind::List) {
    return std::ranges::any_of(argument.items, [&](const Argument& item) { return names_complex(graph, item); });
  }
  const auto found = graph.tensors.find(argument.text);
  return argument.kind == Argument::Kind::Name && found != graph.tensors.end() && found->second.is_complex;
}

}  // namespace

Tensor to_pairs(Builder& b, const Tensor& x) {
  ops::require_type(x, DType::I64, "a complex tensor");
  return b.map(ops::joined(x.shape, {2}), [&](const Position& p) {
    const ops::Complex parts = unpack_complex(x.at(ops::erased(p, x.rank())));
    return select(eq(p.back(), 0), parts.real, parts.imaginary);
  });
}

Tensor from_pairs(Builder& b, const Tensor& pairs) {
  ops::require_min_rank(pairs, 1, "the pairs");
  ops::require_equal(b, pairs.shape.back(), 2, "the last size and that of a pair");
  return b.map(ops::erased(pairs.shape, pairs.rank() - 1), [&](const Position& p) {
    return pack_complex({pairs.at(ops::joined(p, {0})), pairs.at(ops::joined(p, {1}))});
  });
}

bool has_complex_tensors(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](const auto& input) { return names_complex(graph, input.second); }) ||
         std::ranges::any_of(node.outputs, [&](const Argument& output) { return names_complex(graph, output); });
}

}  // namespace isorun::compiler::import::aten
