#pragma once

#include "compiler/import/onnx/node_context.h"

namespace isorun::compiler::import::onnx {

/// What one trip of a loop gives.
struct Trip {
  /// A Bool host value: whether there is to be another.
  Expr proceeds = boolean(true);
  /// For the next trip.
  Values carried;
  /// Those of all trips are stacked along a new first dimension.
  Tensors rows;
};

using TripBody = FunctionRef<Trip(const Expr& trip, Values carried)>;

/// What Loop, Scan and SequenceMap share. Starting from `start.carried`, runs `body` while it and `start` say to
/// proceed, and at most `limit` times if that is defined. `body` is lowered again if it changes a size or a rank.
Trip iterate(NodeContext& node, const Expr& limit, const Trip& start, TripBody body);

/// The carried values, and then the rows.
Values all_outputs(Trip end);

}  // namespace isorun::compiler::import::onnx
