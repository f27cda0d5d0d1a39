#pragma once

#include <unordered_map>
#include <unordered_set>

#include "base/function_ref.h"
#include "compiler/ir/expr/expr.h"

namespace isorun::compiler {

using ExprMap = std::unordered_map<Expr, Expr, ExprHasher>;
using ExprSet = std::unordered_set<Expr, ExprHasher>;

/// Calls `see` once for each distinct node, a node before its operands, which are skipped if it returns false.
/// The extent of an Axis and the definition of a Symbol are not entered.
void visit(std::span<const Expr> roots, FunctionRef<bool(const Expr&)> see);
void visit(const Expr& root, FunctionRef<bool(const Expr&)> see);

/// The distinct nodes of one kind, in order of first appearance.
Exprs collect(std::span<const Expr> roots, ExprKind kind);
Exprs collect(const Expr& root, ExprKind kind);

/// Calls `see` for each Symbol of `roots` that is not yet in `seen`, and adds it there. The symbols of a definition
/// come before the one that it defines.
void visit_new_symbols(std::span<const Expr> roots, ExprSet& seen, FunctionRef<void(const Expr&)> see);

/// Whether `part`, an Axis, Symbol, Variable or Load, occurs in `e`. The constant that stands for an axis of extent 1
/// never does.
bool depends_on(const Expr& e, const Expr& part);
bool depends_on_any(const Expr& e, std::span<const Expr> parts);

/// `e` with other operands, simplified again.
Expr rebuild(const Expr& e, Exprs operands);

/// Replaces the keys of `replacements` all at once: what is put in is not searched again.
Expr substitute(const Expr& e, const ExprMap& replacements);
/// Replaces from[i] by to[i]. Constants in `from`, which axes of extent 1 are, are ignored.
Expr substitute(const Expr& e, std::span<const Expr> from, std::span<const Expr> to);
ExprMap make_substitution(std::span<const Expr> from, std::span<const Expr> to);

/// Rebuilds `e` from its leaves up, passing through `change` each node of kind `kind`, its operands already rebuilt.
Expr transform(const Expr& e, ExprKind kind, FunctionRef<Expr(const Expr&)> change);

/// `value` where `predicate` holds and zero elsewhere, with every Load in it reading nothing where it does not.
Expr predicated(const Expr& value, const Expr& predicate);

/// The conditions that `condition` joins by And; none if it is true.
Exprs conjuncts_of(const Expr& condition);

/// A host value with every symbol at its hint.
int64_t estimate(const Expr& size);

/// How many distinct operations the device does for some expressions: a measure of both their cost and their size.
int operation_count(std::span<const Expr> exprs);

std::vector<DType> types_of(std::span<const Expr> exprs);

}  // namespace isorun::compiler
