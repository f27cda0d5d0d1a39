#include "format/module/signature.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace isorun::module {
namespace {

std::string keys_text(const Port& port) {
  constexpr size_t kKeysShown = 10;
  const size_t count = port.integer_keys.size() + port.string_keys.size();
  std::vector<std::string> texts;
  for (size_t i = 0; i < std::min(count, kKeysShown); ++i) {
    texts.push_back(port.integer_keys.empty() ? quoted_text(port.string_keys[i])
                                              : std::to_string(port.integer_keys[i]));
  }
  if (count > kKeysShown) texts.push_back(format("and {} more", count - kKeysShown));
  return count == 0 ? "" : " with the keys " + join(texts, ", ");
}

}  // namespace

std::vector<std::string> entry_names(const Executable& executable) {
  std::vector<std::string> names;
  for (const Function& function : executable.functions) {
    if (std::ranges::find(names, function.name) == names.end()) names.push_back(function.name);
  }
  return names;
}

const Function& general_specialization(const Executable& executable, std::string_view entry) {
  const std::vector<Function>& functions = executable.functions;
  const std::string_view name = entry.empty() ? functions.front().name : entry;
  const auto specialization = std::ranges::find(functions.rbegin(), functions.rend(), name, &Function::name);
  if (specialization == functions.rend()) {
    user_error("there is no entry point \"{}\"; the model has: {}", entry, join(entry_names(executable), ", "));
  }
  return *specialization;
}

bool serves_only_some_shapes(const Executable& executable) {
  return std::ranges::any_of(entry_names(executable), [&](const std::string& name) {
    const Function& general = general_specialization(executable, name);
    return general.scalars[general.applies] == 0 || std::ranges::any_of(general.inputs, &Port::has_open_rank);
  });
}

std::vector<std::string> host_operators(const Module& module) {
  std::set<std::string> types;
  // All executables make the same host calls.
  for (const Function& function : module.executables.front().functions) {
    for (const HostCall& call : function.host_calls) {
      for (const int32_t origin : call.origins) types.insert(module.origins[origin].op_type);
    }
  }
  return {types.begin(), types.end()};
}

std::span<const Dimension> visible_shape(const Port& port) {
  return std::span(port.shape).first(port.shape.size() - (port.is_text ? 1 : 0));
}

std::string type_text(const Port& port) {
  if (port.has_open_rank) return format("{}[...]", element_name(port.type, port.is_text));
  return format("{}[{}]{}", element_name(port.type, port.is_text),
                join(visible_shape(port), ",",
                     [](const Dimension& dimension) {
                       if (dimension.size >= 0) return std::to_string(dimension.size);
                       return dimension.name.empty() ? "?" : dimension.name;
                     }),
                keys_text(port));
}

std::string ports_text(const std::vector<Port>& ports) {
  // Old models list every weight as an optional input, and those would bury the ones that matter.
  constexpr int kOptionalShown = 4;
  std::vector<std::string> texts;
  int optional = 0;
  for (const Port& port : ports) {
    if (port.default_weight >= 0 && ++optional > kOptionalShown) continue;
    texts.push_back(format("\"{}\" {}{}", port.name, type_text(port), port.default_weight >= 0 ? " (optional)" : ""));
  }
  if (optional > kOptionalShown) texts.push_back(format("and {} more that are optional", optional - kOptionalShown));
  return texts.empty() ? "none" : join(texts, ", ");
}

int find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto port = std::ranges::find(ports, name, &Port::name);
  return port == ports.end() ? -1 : static_cast<int>(port - ports.begin());
}

}  // namespace isorun::module
