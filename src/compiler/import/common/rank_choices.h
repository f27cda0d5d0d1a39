#pragma once

#include "compiler/interface/import_options.h"
#include "compiler/ir/tensor/builder.h"

namespace isorun::compiler::import {

/// Settles the ranks that follow from the sizes of inputs, as that of a Squeeze with no axes does. A specialization
/// takes one side of each such choice, and serves only the inputs that lie on it.
class RankChoices {
 public:
  /// With `follows_sizes`, the side taken is that of the typical sizes; otherwise it is the usual one.
  explicit RankChoices(bool follows_sizes) : follows_sizes_(follows_sizes) {}

  /// Whether `condition` holds in this specialization; nothing if that rests on more than the sizes of inputs.
  /// `usual` is what the model leads one to expect.
  std::optional<bool> decide(tensor::Builder& builder, const Expr& condition, bool usual);

  /// How many assumptions it has added to functions.
  size_t count() const { return count_; }
  bool took_only_usual_sides() const { return is_usual_; }

 private:
  bool follows_sizes_;
  bool is_usual_ = true;
  size_t count_ = 0;
};

/// Calls `add` for the sides that the typical sizes take and, if those are not the usual ones, for these too. The
/// model is refused only if neither can be lowered.
void add_for_likely_ranks(const Options& options, FunctionRef<void(RankChoices&)> add);

}  // namespace isorun::compiler::import
