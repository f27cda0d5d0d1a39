#include "compiler/import/litert/registry.h"

namespace isorun::compiler::import::litert {

#define ISORUN_FAMILY(name) void add_##name##_operators(Registry& registry);
#include "operator_families.inc"
#undef ISORUN_FAMILY

const Registry& Registry::built_in() {
  static const Registry kRegistry = [] {
    Registry registry;
#define ISORUN_FAMILY(name) add_##name##_operators(registry);
#include "operator_families.inc"
#undef ISORUN_FAMILY
    return registry;
  }();
  return kRegistry;
}

void Registry::add(std::string_view name, Treatment treatment, Lowering lower) {
  const bool is_new = operators_.try_emplace(name, Operator{treatment, lower}).second;
  ISORUN_ASSERT(is_new);
}

const Operator* Registry::find(std::string_view name) const {
  const auto found = operators_.find(name);
  return found == operators_.end() ? nullptr : &found->second;
}

}  // namespace isorun::compiler::import::litert
