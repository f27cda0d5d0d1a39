#pragma once

#include <unordered_map>

#include "compiler/ir/tensor/nodes.h"

/// What passes share to walk and extend a function.
namespace isorun::compiler::tensor {

/// Calls `see` for `block`, and then for each block in it.
void for_each_block(Block& block, FunctionRef<void(Block&)> see);

/// Replaces each node of `block` by those that `expand` appends to the list it is given.
void expand_nodes(Block& block, FunctionRef<void(Node&, std::vector<Node>&)> expand);

ValueId add_value(Function& function, DType type, Shape shape);

/// A Map that defines `result`.
Node make_map(const Function& function, ValueId result, std::vector<int> origins,
              FunctionRef<Expr(const Exprs&)> element);

Expr load_of(const Function& function, ValueId id, const Exprs& position, const Expr& predicate = boolean(true));

/// What `load` reads, given the Map that defines its tensor.
Expr element_of(const Map& map, const Expr& load);

/// The recipe for `element` over `axes`, row-major, if their extents are fixed and it reads constants alone.
ConstantPtr constant_over(const Function& function, const Exprs& axes, const Expr& element);

void merge_origins(std::vector<int>& origins, const std::vector<int>& more);

/// For each value, whether it escapes: something needs it in memory, dense and row-major, as the result of a block, an
/// operand of a node, or what the host reads.
std::vector<bool> find_escaping_uses(const Function& function);

/// The CheckFlag of each value that is a fault flag.
std::unordered_map<ValueId, const CheckFlag*> find_flag_checks(const Function& function);

}  // namespace isorun::compiler::tensor
