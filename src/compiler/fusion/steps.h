#pragma once

#include "compiler/fusion/attention.h"

namespace isorun::compiler::fusion {

/// One thing the host does: dispatch a group, or carry out a node that computes no elements.
struct Step {
  /// For a dispatch, its first node, or the one that works in place.
  const Node* node = nullptr;

  std::optional<Group> group;
  /// The tensor in each of the group's buffers. One may occur several times, for slices that do not overlap.
  std::vector<ValueId> buffers;
  /// The tensors that the step gives memory to. Those that start as the memory of the node's operands come first.
  std::vector<ValueId> defines;
  std::vector<int> origins;

  /// The steps of the node's blocks.
  std::vector<std::vector<Step>> blocks;
};

/// The cycles that the layers of a cascade would save by being joined; not above 0 if they should not be.
using CascadeJudge = FunctionRef<double(const group::Cascade&)>;

struct Options {
  /// If given, receives a line for each fusion that is refused.
  std::string* refusals = nullptr;
  /// Attention becomes one group where this is given and accepts it.
  AttentionFilter fuses_attention;
  /// For reproducible code. The terms of each sum keep the order that Tensor IR gives them, and no contraction of
  /// floats becomes Rows.
  bool keeps_order = false;
  /// Whether the parts of a concatenation, and the slices that a loop collects, are written straight into it, and a map
  /// puts the channels last for a convolution.
  bool writes_for_readers = false;
  /// Whether products of a few rows form chains with their neighbours.
  bool forms_chains = false;
  /// Layers form cascades where this is given and finds a gain.
  CascadeJudge judges_cascade;
};

/// Fuses a function and lays out its tensors. The steps point into `function`, which has no Concat.
///
/// A tensor that is only read element by element takes the order of dimensions that its producer writes fastest. A
/// contraction writes its columns innermost, and other work follows what it reads, so a convolutional network becomes
/// channels-last by itself. All other tensors are row-major.
std::vector<Step> form_steps(const Function& function, const Options& options = {});

/// One step for each node, with row-major tensors, and contractions as plain reductions.
std::vector<Step> form_plain_steps(const Function& function, bool keeps_order = false);

}  // namespace isorun::compiler::fusion
