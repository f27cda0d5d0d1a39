#include "tools/cli/common/module_report.h"

#include <map>

#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "format/module/footprint.h"
#include "format/module/reproducibility.h"
#include "format/module/signature.h"
#include "tools/cli/common/console.h"

namespace isorun::tools::cli {
namespace {

using module::Executable;
using module::Module;
using module::Port;

constexpr size_t kMetadataShown = 100;

std::map<std::string, int> operator_counts(const Module& module) {
  std::map<std::string, int> counts;
  for (const module::Origin& origin : module.origins) ++counts[origin.op_type];
  return counts;
}

std::string entry_text(const module::Function& entry) {
  std::vector<std::vector<std::string>> rows;
  for (const Port& port : entry.inputs) {
    rows.push_back({"  input", port.name, module::type_text(port), port.default_weight >= 0 ? "optional" : ""});
  }
  for (const Port& port : entry.outputs) rows.push_back({"  output", port.name, module::type_text(port)});
  return format("entry point {}\n{}", entry.name, table_text(rows, "llll"));
}

std::string executables_text(const Module& module) {
  std::vector<std::vector<std::string>> rows = {{"target", "kernels", "launches", "code", "arena"}};
  for (const Executable& executable : module.executables) {
    const module::Function& usual = executable.functions.front();
    rows.push_back({to_string(executable.target), std::to_string(executable.code.kernels.size()),
                    std::to_string(usual.launches.size()), bytes_text(code_bytes(executable)),
                    bytes_text(usual.arena_bytes)});
  }
  return table_text(rows, "lrrrr");
}

Json ports_json(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json& json = list.emplace_back();
    json["name"] = port.name;
    json["type"] = element_name(port.type, port.is_text);
    json["shape"] = Json::array();
    for (const module::Dimension& dimension : visible_shape(port)) {
      const Json open = dimension.name.empty() ? Json() : Json(dimension.name);
      json["shape"].push_back(dimension.size >= 0 ? Json(dimension.size) : open);
    }
    if (port.default_weight >= 0) json["optional"] = true;
  }
  return list;
}

Json executable_json(const Executable& executable) {
  Json json;
  json["target"] = to_string(executable.target);
  json["features"] = executable.target.features;
  json["kernels"] = executable.code.kernels.size();
  json["launches"] = executable.functions.front().launches.size();
  json["code_bytes"] = code_bytes(executable);
  json["arena_bytes"] = executable.functions.front().arena_bytes;
  return json;
}

}  // namespace

std::string to_text(const Module& module) {
  const Executable& first = module.executables.front();
  std::string text;
  for (const std::string& name : module::entry_names(first))
    text += entry_text(module::general_specialization(first, name)) + "\n";

  std::vector<std::vector<std::string>> facts;
  for (const module::Variable& variable : module.variables) {
    facts.push_back({"variable", format("{} {}", variable.name, type_text(variable.type, variable.shape))});
  }
  for (const auto& [key, value] : module.metadata) {
    const size_t shown = std::min(value.find('\n'), kMetadataShown);
    facts.push_back({key, value.substr(0, shown) + (shown < value.size() ? "..." : "")});
  }
  facts.push_back({"operators", join(operator_counts(module), ", ",
                                     [](const auto& count) { return format("{} {}", count.second, count.first); })});
  if (const auto types = module::host_operators(module); !types.empty())
    facts.push_back({"on the host", join(types, ", ")});
  if (module::is_reproducible(module)) facts.push_back({"reproducible", "yes"});
  facts.push_back({"weights", bytes_text(weight_bytes(module))});
  return text + table_text(facts, "ll") + "\n" + executables_text(module);
}

std::string to_json(const Module& module, std::optional<uint64_t> compile_steps) {
  const Executable& first = module.executables.front();
  Json json;
  for (const std::string& name : module::entry_names(first)) {
    const module::Function& entry = module::general_specialization(first, name);
    json["entries"].push_back(
        {{"name", name}, {"inputs", ports_json(entry.inputs)}, {"outputs", ports_json(entry.outputs)}});
  }
  json["variables"] = Json::array();
  for (const module::Variable& variable : module.variables) {
    json["variables"].push_back(
        {{"name", variable.name}, {"type", to_string(variable.type)}, {"shape", variable.shape}});
  }
  json["metadata"] = std::map(module.metadata.begin(), module.metadata.end());
  json["operators"] = operator_counts(module);
  json["host_operators"] = module::host_operators(module);
  json["reproducible"] = module::is_reproducible(module);
  json["weight_bytes"] = weight_bytes(module);
  for (const Executable& executable : module.executables) json["executables"].push_back(executable_json(executable));
  if (compile_steps) json["compile_steps"] = *compile_steps;
  return json_text(json);
}

}  // namespace isorun::tools::cli
