#pragma once

#include "compiler/fusion/attention.h"

namespace isorun::compiler::fusion {

/// One thing the host does: dispatch a group, or carry out a node that computes no elements.
struct Step {
  /// For a dispatch, its first node.
  const Node* node = nullptr;

  std::optional<Group> group;
  /// The tensor in each of the group's buffers.
  std::vector<ValueId> buffers;
  /// The tensors that the step gives memory to.
  std::vector<ValueId> defines;
  std::vector<int> origins;

  /// The steps of the node's blocks.
  std::vector<std::vector<Step>> blocks;
};

/// Fuses a function and lays out its tensors. The steps point into `function`, which has no Concat.
///
/// A tensor that is only read element by element takes the order of dimensions that its producer writes fastest. A
/// contraction writes its columns innermost, and other work follows what it reads, so a convolutional network becomes
/// channels-last by itself. All other tensors are row-major.
///
/// Attention becomes one group where `fuses_attention` is given and accepts it. With `keeps_order`, for reproducible
/// code, the terms of each sum keep the order that Tensor IR gives them, and no contraction of floats becomes Rows.
std::vector<Step> form_steps(const Function& function, std::string* refusals = nullptr,
                             AttentionFilter fuses_attention = {}, bool keeps_order = false);

/// One step for each node, with row-major tensors, and contractions as plain reductions.
std::vector<Step> form_plain_steps(const Function& function, bool keeps_order = false);

}  // namespace isorun::compiler::fusion
