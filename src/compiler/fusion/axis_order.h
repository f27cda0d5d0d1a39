#pragma once

#include <algorithm>

#include "compiler/ir/group/ir.h"

/// The order in memory of a group's axes, which decides the layout of what it stores.
namespace isorun::compiler::fusion {

/// Reorders `items` by rising key, keeping the order of equals.
template <typename Item>
void sort_by(std::vector<Item>& items, FunctionRef<int64_t(const Item&)> key) {
  std::vector<std::pair<int64_t, size_t>> keyed;
  for (const Item& item : items) keyed.emplace_back(key(item), keyed.size());
  std::ranges::sort(keyed);
  std::vector<Item> sorted;
  for (const auto& [unused, place] : keyed) sorted.push_back(items[place]);
  items = std::move(sorted);
}

/// Puts the N axes last, and the operand that has them on the right. False if there is no such axis. With
/// `has_given_filters`, the right operand counts as weights though it is not constant.
bool order_contraction(group::Contraction& group, bool has_free_layout, bool has_given_filters);

/// Orders the axes as the queries lie, with the axes of a value last. That undoes a split into heads.
void order_attention(group::Attention& group);

/// The address whose order a Rows group follows: that of its largest input that varies with every axis.
Expr leading_address(const group::Buffers& buffers, const Exprs& exprs, const Exprs& axes);

}  // namespace isorun::compiler::fusion
