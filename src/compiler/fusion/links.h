#pragma once

#include "compiler/fusion/steps.h"

/// What the joining of whole steps into chains and cascades has in common.
namespace isorun::compiler::fusion {

template <typename Kind>
const Kind* group_of(const Step& step) {
  return step.group ? std::get_if<Kind>(&*step.group) : nullptr;
}

bool touches(const Step& step, ValueId id);
std::vector<ValueId> stored_by(const Step& step);

/// The one tensor that `step` makes and stores whole, if it stays among dispatches; or -1.
ValueId only_result(const Step& step, const std::vector<bool>& escapes);

/// For each tensor, the places that it has among the buffers of steps, and its other uses.
std::unordered_map<ValueId, size_t> count_users(const std::vector<Step>& steps);

/// The step, as yet without a group, that does the work of `links`. Its `buffers` are filled in, and the links' groups
/// then name those and have none of their own.
Step join_links(std::span<Step> links, group::Buffers& buffers);

}  // namespace isorun::compiler::fusion
