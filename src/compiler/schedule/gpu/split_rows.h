#pragma once

#include "compiler/schedule/gpu/row_shape.h"

namespace isorun::compiler::schedule {

/// Groups that do the work of `group` in turn, with every row shared among many points. For each fold, one folds parts
/// of the rows and another joins the parts. Their temporaries are added to `plan`, and take no memory unless `applies`.
std::vector<Rows> split_rows(Rows group, const RowSizes& sizes, const Expr& applies, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
