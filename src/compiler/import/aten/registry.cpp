#include "compiler/import/aten/registry.h"

#include <algorithm>
#include <set>

#include "compiler/import/common/errors.h"

namespace isorun::compiler::import::aten {

#define ISORUN_FAMILY(name) void add_##name##_operators(Registry& registry);
#include "operator_families.inc"
#undef ISORUN_FAMILY

namespace {

Registry all_families() {
  Registry registry;
#define ISORUN_FAMILY(name) add_##name##_operators(registry);
#include "operator_families.inc"
#undef ISORUN_FAMILY
  return registry;
}

/// "aten.add.Tensor" for "aten.add_.Tensor", and "aten.__or__.Tensor" for "aten.__ior__.Tensor"; else "".
std::string out_of_place(std::string target) {
  constexpr std::string_view kAugmented = "aten.__i";
  if (target.starts_with(kAugmented)) return target.erase(kAugmented.size() - 1, 1);
  const size_t end = target.rfind("_.");
  return target.starts_with("aten.") && end != std::string::npos ? target.erase(end, 1) : "";
}

/// Whether an operator gives elements of its tensors, or zeros, so that it serves complex tensors as it is.
bool only_moves_elements(std::string_view target) {
  constexpr std::string_view kNames =
      "_assert_tensor_metadata _unsafe_view alias as_strided broadcast_to cat chunk clone contiguous copy detach "
      "detach_ "
      "diagonal embedding empty empty_like expand expand_as flatten flip gather index index_select lift_fresh_copy "
      "mT movedim narrow new_zeros numpy_T permute repeat reshape resolve_conj resolve_neg roll select slice split "
      "split_with_sizes squeeze squeeze_ stack sym_numel sym_size t t_ transpose transpose_ unbind unflatten unsqueeze "
      "unsqueeze_ view zeros zeros_like";
  const std::vector<std::string_view> parts = split_at(target, ".");
  if (parts[0] != "aten") return target.starts_with("higher_order.wrap_");
  return has_word(kNames, parts[1]) && parts[2] != "dtype";
}

}  // namespace

const Registry& Registry::built_in() {
  static const Registry registry = all_families();
  return registry;
}

void Registry::add_overloads(Table& table, std::string_view names, const Lower& lower) {
  for (const std::string_view name : split_at(names, " ")) {
    std::vector<std::string_view> parts = split_at(name, ".,");
    if (parts.size() == 1) parts.emplace_back("default");
    for (size_t i = 1; i < parts.size(); ++i) {
      const std::string target = format("aten.{}.{}", parts[0], parts[i]);
      if (!table.emplace(target, lower).second) internal_error("{} is registered twice", target);
    }
  }
}

void Registry::add(std::string_view names, const Lower& lower) { add_overloads(operators_, names, lower); }
void Registry::add_complex(std::string_view names, const Lower& lower) {
  add_overloads(complex_operators_, names, lower);
}
void Registry::add_other(std::string_view target, Lower lower) { operators_.emplace(target, std::move(lower)); }

Found Registry::find(const std::string& target, bool is_complex) const {
  const auto lookup = [&](const std::string& name) -> const Lower* {
    const auto real = operators_.find(name);
    const auto complex = complex_operators_.find(name);
    if (complex != complex_operators_.end() && (is_complex || real == operators_.end())) return &complex->second;
    return real != operators_.end() && (!is_complex || only_moves_elements(name)) ? &real->second : nullptr;
  };
  if (const Lower* lower = lookup(target)) return {lower};
  return {operators_.contains(target) ? nullptr : lookup(out_of_place(target)), true};
}

std::vector<std::string> Registry::targets() const {
  std::set<std::string> targets;
  for (const Table* table : {&operators_, &complex_operators_}) {
    for (const auto& [target, lower] : *table) targets.insert(target);
  }
  return {targets.begin(), targets.end()};
}

void require_supported_operators(const Program& program) {
  constexpr size_t kPlacesShown = 3;
  std::map<std::string, std::vector<std::string>> places;
  for (const Node* node : program.nodes) {
    if (Registry::built_in().find(node->target).lower != nullptr) continue;
    std::vector<std::string>& seen = places[node->target];
    const std::string place = node->source.empty() ? format("node \"{}\"", node->name) : node->source;
    if (seen.size() <= kPlacesShown && std::ranges::count(seen, place) == 0) {
      seen.push_back(seen.size() < kPlacesShown ? place : "and elsewhere");
    }
  }
  if (places.empty()) return;
  const auto line = [](const auto& entry) { return format("\n  {} at {}", entry.first, join(entry.second, ", ")); };
  user_error("{} unsupported operator{}:{}", places.size(), places.size() == 1 ? "" : "s", join(places, "", line));
}

}  // namespace isorun::compiler::import::aten
