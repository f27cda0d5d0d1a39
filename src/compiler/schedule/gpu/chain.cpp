// A chain has the candidates of its product. The other links get launches for the sizes at which that does not take
// them on.
#include <algorithm>

#include "compiler/schedule/generators.h"

namespace isorun::compiler::schedule {
namespace {

void generate_chain(const Chain& chain, const Candidate& product, const Target& target, Plan& plan) {
  plan.neighbours = {&chain};
  product.generate(plan);
  const Neighbours taken = std::exchange(plan.neighbours, {});
  const std::vector<Group> links = links_of(chain);
  const auto add_link = [&](const Group& link, const Expr& is_done) {
    const size_t first = plan.launches.size();
    if (!is_done.is_true()) add_launches(link, target, plan);
    plan.idle_unless(first, !is_done);
  };
  if (chain.producer) {
    const auto of_product = std::ssize(plan.launches);
    add_link(links.front(), taken.has_producer);
    std::ranges::rotate(plan.launches, plan.launches.begin() + of_product);
  }
  for (const Group& reader : std::span(links).last(chain.readers.size())) add_link(reader, taken.has_readers);
}

}  // namespace

Candidates chain_gpu(const Chain& group, const Target& target, size_t most) {
  Candidates candidates = list_candidates(links_of(group)[group.producer ? 1 : 0], target, most);
  for (Candidate& candidate : candidates) {
    candidate.generate = [group, product = candidate, &target](Plan& plan) {
      generate_chain(group, product, target, plan);
    };
    // Its time is not the product's alone.
    candidate.workload.clear();
  }
  return candidates;
}

}  // namespace isorun::compiler::schedule
