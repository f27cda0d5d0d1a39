#include "compiler/fusion/chains.h"

#include <algorithm>

#include "compiler/fusion/links.h"
#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::fusion {
namespace {

using group::Contraction;
using group::Rows;

/// With more, a product takes far longer than its neighbours.
constexpr int64_t kMostRows = 32;
/// With more, its sum is seldom split.
constexpr int64_t kMostSplitRows = 512;

bool loads(const Step& step, const Exprs& exprs, ValueId id) {
  return std::ranges::any_of(collect(exprs, ExprKind::Load), [&](const Expr& e) { return step.buffers[e.id()] == id; });
}

bool has_weights_and_rows_up_to(const Contraction& product, int64_t most) {
  int64_t rows = 1;
  for (const Expr& axis : product.axes) rows *= depends_on(product.lhs, axis) ? estimate(axis.extent()) : 1;
  return rows <= most && std::ranges::all_of(collect(product.rhs, ExprKind::Load),
                                             [&](const Expr& load) { return product.buffers[load.id()].constant; });
}

/// Whether `next` goes along the rows of the one tensor that `step` makes, and is otherwise free to run with it.
bool is_norm_of(const Step& step, const Step& next) {
  const Contraction& product = *group_of<Contraction>(step);
  const auto* norm = group_of<Rows>(next);
  if (norm == nullptr || !next.node->is<Reduce>() || norm->stages.back().inner.empty() || step.defines.size() != 1 ||
      stored_by(step) != step.defines || product.rhs.kind() != ExprKind::Load ||
      !has_weights_and_rows_up_to(product, kMostSplitRows))
    return false;
  const auto has_it_once = [&](const Step& link) { return std::ranges::count(link.buffers, step.defines[0]) == 1; };
  return has_it_once(step) && has_it_once(next) &&
         std::ranges::none_of(stored_by(next), [&](ValueId id) { return touches(step, id); });
}

bool is_pointwise(const Step& step) {
  if (const auto* serial = group_of<group::Serial>(step)) return serial->inner.empty();
  return group_of<Rows>(step) != nullptr && step.node->is<Map>();
}

class Joiner {
 public:
  Joiner(const std::vector<bool>& escapes, bool is_loop_body, std::vector<Step>& steps)
      : escapes_(escapes), is_loop_body_(is_loop_body), steps_(steps), users_(count_users(steps)) {}

  std::vector<Step> run() {
    std::vector<Step> joined;
    for (size_t place = 0; place < steps_.size();) {
      Step& step = steps_[place];
      const auto* product = group_of<Contraction>(step);
      std::vector<Step> links;
      if (product == nullptr || !has_weights_and_rows_up_to(*product, kMostRows)) {
        const bool has_norm = product != nullptr && place + 1 < steps_.size() && is_norm_of(step, steps_[place + 1]);
        for (const size_t end = place + 1 + (has_norm ? 1 : 0); place < end; ++place)
          links.push_back(std::move(steps_[place]));
        joined.push_back(has_norm ? join(links, -1, -1) : std::move(links[0]));
        continue;
      }
      const ValueId operand = joined.empty() ? -1 : operand_from(joined.back(), step);
      if (operand >= 0) {
        links.push_back(std::move(joined.back()));
        joined.pop_back();
      }
      const size_t readers = count_readers(place, links);
      const ValueId result = readers > 0 ? step.defines[0] : -1;
      for (const size_t end = place + 1 + readers; place < end; ++place) links.push_back(std::move(steps_[place]));
      joined.push_back(links.size() == 1 ? std::move(links[0]) : join(links, operand, result));
    }
    return joined;
  }

 private:
  /// What `producer` makes for the product's first operand and for nothing else; or -1.
  ValueId operand_from(const Step& producer, const Step& product) const {
    if (group_of<Rows>(producer) == nullptr || !producer.node->is<Map, Reduce>()) return -1;
    const ValueId id = only_result(producer, escapes_);
    const Contraction& group = *group_of<Contraction>(product);
    const auto is_input = [&](ValueId stored) { return touches(producer, stored); };
    const bool serves = id >= 0 && users_.at(id) == 2 && loads(product, {group.lhs}, id) &&
                        !loads(product, exprs_of(group::Serial{.stores = group.epilogue}), id) &&
                        std::ranges::none_of(stored_by(product), is_input);
    return serves ? id : -1;
  }

  /// How many steps after the product at `place` are all the readers of its result, or 0. They must be free to run at
  /// once with one another, and with the `earlier` links.
  size_t count_readers(size_t place, const std::vector<Step>& earlier) const {
    const ValueId id = only_result(steps_[place], escapes_);
    if (id < 0 || users_.at(id) < 2 || place + users_.at(id) > steps_.size()) return 0;
    const std::span<const Step> links = std::span(steps_).subspan(place, users_.at(id));
    for (const Step& reader : links.subspan(1)) {
      if (!is_pointwise(reader) || !loads(reader, exprs_of(*reader.group), id)) return 0;
      // A loop's next state takes the memory of its last, which a chain would still hold.
      const auto escapes = [&](ValueId each) { return escapes_[each]; };
      if (is_loop_body_ && reader.node->is<Map>() && std::ranges::any_of(reader.defines, escapes)) return 0;
      std::vector<ValueId> changed = stored_by(reader);
      std::ranges::copy(operands_of(*reader.node), std::back_inserter(changed));
      const auto is_shared = [&](ValueId each) {
        const auto shares = [&](const Step& other) { return &other != &reader && touches(other, each); };
        return std::ranges::any_of(links, shares) || std::ranges::any_of(earlier, shares) ||
               loads(reader, exprs_of(*reader.group), each);
      };
      if (std::ranges::any_of(changed, is_shared)) return 0;
    }
    return std::ranges::count_if(links, [](const Step& link) { return link.node->is<Serial>(); }) > 1
               ? 0
               : links.size() - 1;
  }

  static Step join(std::vector<Step>& links, ValueId operand, ValueId result) {
    group::Chain chain;
    Step whole = join_links(links, chain.buffers);
    for (int place = 0; place < std::ssize(whole.buffers); ++place) {
      if (whole.buffers[place] == operand) chain.operand = place;
      if (whole.buffers[place] == result) chain.result = place;
    }
    auto link = links.begin();
    if (operand >= 0) chain.producer = *group_of<Rows>(*link++);
    chain.product = *group_of<Contraction>(*link++);
    for (; link != links.end(); ++link) {
      const auto* map = group_of<Rows>(*link);
      chain.readers.push_back(map != nullptr ? group::Chain::Reader(*map) : *group_of<group::Serial>(*link));
    }
    whole.group = std::move(chain);
    return whole;
  }

  const std::vector<bool>& escapes_;
  bool is_loop_body_;
  std::vector<Step>& steps_;
  std::unordered_map<ValueId, size_t> users_;
};

}  // namespace

void join_chains(const std::vector<bool>& escapes, bool is_loop_body, std::vector<Step>& steps) {
  steps = Joiner(escapes, is_loop_body, steps).run();
}

}  // namespace isorun::compiler::fusion
