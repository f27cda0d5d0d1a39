#pragma once

#include "compiler/ir/expr/expr.h"

/// A combiner is a list of expressions that is a function of two tuples: the step of a reduction, or a comparison. With
/// n items in a tuple, Variables 0 to n - 1 stand for the first and n to 2n - 1 for the second.
namespace isorun::compiler {

struct CombinerParameters {
  Exprs first;
  Exprs second;
};

CombinerParameters combiner_parameters(const std::vector<DType>& first, const std::vector<DType>& second);
/// For two tuples with the types of `like`.
CombinerParameters combiner_parameters(const Exprs& like);

/// The combiner that applies `op` to two single values.
Exprs combiner_of(ScalarOp op, DType type);

/// Whether one tuple of integers comes before another, by the first item in which they differ.
Expr lexicographic_less(const Exprs& first, const Exprs& second);

/// The combiner that folds `copies` tuples, laid end to end, each as `combiner` does.
Exprs repeat_combiner(const Exprs& combiner, int copies);

Exprs apply_combiner(const Exprs& combiner, const Exprs& first, const Exprs& second);

}  // namespace isorun::compiler
