#include "compiler/import/onnx/registry.h"

#include <algorithm>
#include <tuple>

namespace isorun::compiler::import::onnx {

#define ISORUN_FAMILY(name) void add_##name##_operators(Registry& registry);
#include "operator_families.inc"
#undef ISORUN_FAMILY

namespace {

using Key = std::tuple<std::string_view, std::string_view, int64_t>;

Key key_of(const Operator& entry) { return {entry.domain, entry.name, entry.since}; }

Registry all_families() {
  Registry registry;
#define ISORUN_FAMILY(name) add_##name##_operators(registry);
#include "operator_families.inc"
#undef ISORUN_FAMILY
  return registry;
}

}  // namespace

const Registry& Registry::built_in() {
  static const Registry registry = all_families();
  return registry;
}

void Registry::add(std::string_view domain, std::string_view name, int since, Lowering lower) {
  const Operator entry{name, since, lower, domain};
  const auto place = std::ranges::lower_bound(operators_, key_of(entry), {}, key_of);
  if (place != operators_.end() && key_of(*place) == key_of(entry)) internal_error("{} is registered twice", name);
  operators_.insert(place, entry);
}

const Operator* Registry::find(std::string_view domain, std::string_view name, int64_t opset) const {
  const auto after = std::ranges::upper_bound(operators_, Key(domain, name, opset), {}, key_of);
  if (after == operators_.begin()) return nullptr;
  const Operator& entry = *std::prev(after);
  return entry.domain == domain && entry.name == name ? &entry : nullptr;
}

std::optional<int64_t> newest_opset(std::string_view domain) {
  if (domain.empty()) return 29;
  if (domain == "ai.onnx.ml") return 5;
  return std::nullopt;
}

}  // namespace isorun::compiler::import::onnx
