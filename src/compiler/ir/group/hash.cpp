#include "base/overloaded.h"
#include "compiler/ir/group/ir.h"

namespace isorun::compiler::group {
namespace {

class Hasher {
 public:
  Hash of(const Group& group) {
    add(group.index());
    // Each kind is taken apart whole, so that a field that is added to it and not here fails to compile.
    std::visit(Overloaded{[&](const Rows& g) {
                            const auto& [a, b, c] = g;
                            all(a, b, c);
                          },
                          [&](const Contraction& g) {
                            const auto& [a, b, c, d, e, f, h, i] = g;
                            all(a, b, c, d, e, f, h, i);
                          },
                          [&](const Attention& g) {
                            const auto& [a, b, c, d, e, f, h, i, j, k, l, m, n, o] = g;
                            all(a, b, c, d, e, f, h, i, j, k, l, m, n, o);
                          },
                          [&](const Scan& g) {
                            const auto& [a, b, c] = g;
                            all(a, b, c);
                          },
                          [&](const Sort& g) {
                            const auto& [a, b, c, d, e, f, h, i] = g;
                            all(a, b, c, d, e, f, h, i);
                          },
                          [&](const Scatter& g) {
                            const auto& [a, b, c, d, e] = g;
                            all(a, b, c, d, e);
                          },
                          [&](const Serial& g) {
                            const auto& [a, b, c, d] = g;
                            all(a, b, c, d);
                          },
                          [&](const Chain& g) {
                            for (const Group& link : links_of(g)) of(link);
                            all(g.operand, g.result);
                          },
                          [&](const Cascade& g) {
                            for (const Group& link : links_of(g)) of(link);
                          }},
               group);
    return hash_;
  }

 private:
  void all(const auto&... fields) { (add(fields), ...); }

  void add(std::integral auto number) { hash_ = combine(hash_, static_cast<uint64_t>(number)); }
  void add(const Expr& e) { hash_ = combine(hash_, e.defined() ? e.hash() : Hash{}); }
  void add(const Buffer& buffer) { all(static_cast<int>(buffer.type), buffer.elements, buffer.constant); }
  void add(const Store& store) { all(store.buffer, store.address, store.value, store.condition); }
  void add(const Stage& stage) {
    all(stage.inner, stage.values, stage.init, stage.combine, stage.results, stage.stores);
  }

  void add(const ContractionHints& hints) {
    const auto& [weight_scale, has_small_weights, may_round_to_tf32, may_round_to_int8] = hints;
    all(weight_scale, has_small_weights, may_round_to_tf32, may_round_to_int8);
  }

  template <typename Item>
  void add(const std::vector<Item>& items) {
    add(items.size());
    for (const Item& item : items) add(item);
  }

  Hash hash_;
};

}  // namespace

Hash hash_of(const Group& group) { return Hasher().of(group); }

}  // namespace isorun::compiler::group
