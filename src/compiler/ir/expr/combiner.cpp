#include "compiler/ir/expr/combiner.h"

#include <algorithm>
#include "compiler/ir/expr/rewrite.h"

namespace isorun::compiler {

CombinerParameters combiner_parameters(const std::vector<DType>& first, const std::vector<DType>& second) {
  CombinerParameters parameters;
  int64_t id = 0;
  for (const DType type : first) parameters.first.push_back(variable(id++, type));
  for (const DType type : second) parameters.second.push_back(variable(id++, type));
  return parameters;
}

CombinerParameters combiner_parameters(const Exprs& like) {
  return combiner_parameters(types_of(like), types_of(like));
}

Exprs combiner_of(ScalarOp op, DType type) {
  const auto [first, second] = combiner_parameters({type}, {type});
  return {scalar_op(op, {first[0], second[0]})};
}

Expr lexicographic_less(const Exprs& first, const Exprs& second) {
  Expr less = lt(first.back(), second.back());
  for (size_t i = first.size() - 1; i-- > 0;) less = lt(first[i], second[i]) | (eq(first[i], second[i]) & less);
  return less;
}

Exprs repeat_combiner(const Exprs& combiner, int copies) {
  Exprs all;
  for (int copy = 0; copy < copies; ++copy) all.insert(all.end(), combiner.begin(), combiner.end());
  const auto [first, second] = combiner_parameters(all);
  const ptrdiff_t size = std::ssize(combiner);
  for (ptrdiff_t start = 0; start < std::ssize(all); start += size) {
    const auto part = [&](const Exprs& tuple) { return Exprs(tuple.begin() + start, tuple.begin() + start + size); };
    std::ranges::copy(apply_combiner(combiner, part(first), part(second)), all.begin() + start);
  }
  return all;
}

Exprs apply_combiner(const Exprs& combiner, const Exprs& first, const Exprs& second) {
  const CombinerParameters parameters = combiner_parameters(types_of(first), types_of(second));
  ExprMap arguments = make_substitution(parameters.first, first);
  arguments.merge(make_substitution(parameters.second, second));
  Exprs results;
  for (const Expr& e : combiner) results.push_back(substitute(e, arguments));
  return results;
}

}  // namespace isorun::compiler
