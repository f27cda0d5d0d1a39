#include "compiler/fusion/links.h"

#include <algorithm>

namespace isorun::compiler::fusion {

bool touches(const Step& step, ValueId id) { return std::ranges::count(step.buffers, id) != 0; }

std::vector<ValueId> stored_by(const Step& step) {
  std::vector<ValueId> ids;
  Group group = *step.group;
  for_each_store(group, [&](const group::Store& store) { ids.push_back(step.buffers[store.buffer]); });
  return ids;
}

ValueId only_result(const Step& step, const std::vector<bool>& escapes) {
  const bool is_alone = step.defines.size() == 1 && stored_by(step) == step.defines && !escapes[step.defines[0]];
  return is_alone ? step.defines[0] : -1;
}

std::unordered_map<ValueId, size_t> count_users(const std::vector<Step>& steps) {
  std::unordered_map<ValueId, size_t> users;
  for (const Step& step : steps) {
    for (const ValueId id : step.group ? step.buffers : uses_of(*step.node)) ++users[id];
    for (const std::vector<Step>& block : step.blocks) {
      for (const auto& [id, count] : count_users(block)) users[id] += count;
    }
  }
  return users;
}

Step join_links(std::span<Step> links, group::Buffers& buffers) {
  Step whole{.node = links[0].node};
  for (Step& link : links) {
    // A tensor that a link has several times has as many places in the whole.
    std::vector<int> places;
    for (size_t i = 0; i < link.buffers.size(); ++i) {
      int place = 0;
      while (place < std::ssize(whole.buffers) &&
             (whole.buffers[place] != link.buffers[i] || std::ranges::count(places, place) != 0))
        ++place;
      if (place == std::ssize(whole.buffers)) {
        whole.buffers.push_back(link.buffers[i]);
        buffers.push_back(buffers_of(*link.group)[i]);
      }
      places.push_back(place);
    }
    renumber_buffers(*link.group, [&](int buffer) { return places[buffer]; });
    buffers_of(*link.group).clear();
    const bool works_in_place = link.node->is<Serial, Scatter>();
    if (works_in_place) whole.node = link.node;
    whole.defines.insert(works_in_place ? whole.defines.begin() : whole.defines.end(), link.defines.begin(),
                         link.defines.end());
    merge_origins(whole.origins, link.origins);
  }
  return whole;
}

}  // namespace isorun::compiler::fusion
