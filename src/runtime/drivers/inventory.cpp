#include "runtime/drivers/inventory.h"

#include <algorithm>

#include "base/error.h"
#include "base/file_ending.h"
#include "base/json.h"
#include "format/target/limits.h"

namespace isorun::runtime {
namespace {

constexpr int kFormatVersion = 1;

Json target_to_json(const Target& target) {
  Json json;
  json["kind"] = to_string(target.kind);
  json["name"] = target.name;
  json["architecture"] = target.architecture;
  json["features"] = target.features;
  json["index_type"] = to_string(target.index_type);
  for_each_limit(target, [&](const char* name, int64_t value) { json[name] = value; });
  return json;
}

Target target_from_json(const Json& json) {
  const std::optional<DType> index_type = parse_dtype(json.at("index_type").get<std::string>());
  if (index_type != DType::I32 && index_type != DType::I64) user_error("index_type must be i32 or i64");
  Target target = {parse_device_name(json.at("kind").get<std::string>()).kind, json.at("name"), json.at("architecture"),
                   json.at("features"), *index_type};
  std::ranges::sort(target.features);
  for_each_limit(target, [&]<typename Number>(const char* name, Number& value) {
    value = json.value(name, value);
    if (value < 0) user_error("{} is negative", name);
  });
  if (std::min({target.compute_units, target.vector_bytes, target.max_threads, target.subgroup_size}) < 1) {
    user_error("compute_units, vector_bytes, max_threads and subgroup_size must be at least 1");
  }
  return target;
}

Json device_to_json(const DeviceInfo& device) {
  Json json;
  json["id"] = device.id;
  json["name"] = device.name;
  json["vendor"] = device.vendor;
  json["driver"] = device.driver;
  json["software"] = device.software;
  json["memory_bytes"] = device.memory_bytes;
  json["target"] = target_to_json(device.target);
  return json;
}

}  // namespace

std::string inventory_to_json(std::span<const Backend> backends) {
  Json json;
  json["version"] = kFormatVersion;
  json["devices"] = Json::array();
  json["absent"] = Json::object();
  json["profiles"] = Json::object();
  for (const Backend& backend : backends) {
    const std::string kind(to_string(backend.kind));
    for (const DeviceInfo& device : backend.devices) json["devices"].push_back(device_to_json(device));
    if (backend.devices.empty()) json["absent"][kind] = backend.problem;
    json["profiles"][kind] = backend.profiles;
  }
  return json_text(json);
}

std::vector<Target> targets_from_json(std::string_view json, std::string_view id) {
  if (json.find('\0') != std::string_view::npos) user_error("this is not UTF-8 text; save it as UTF-8");
  std::vector<Target> targets;
  std::vector<std::string> ids;
  try {
    const Json inventory = parse_json(json);
    if (const int version = inventory.value("version", 1); version > kFormatVersion) {
      user_error("its format has version {}, and this isorun reads {}; use a newer isorun", version, kFormatVersion);
    }
    for (const Json& device : inventory.at("devices")) {
      const Target target = target_from_json(device.at("target"));
      const DeviceName name = parse_device_name(ids.emplace_back(device.at("id")));
      const bool is_hardware = target.kind != DeviceKind::Vm && target.kind != DeviceKind::Sim;
      if (id.empty() ? is_hardware : name == parse_device_name(id)) targets.push_back(target);
    }
  } catch (const Json::exception& error) {
    user_error("not a file from `isorun devices --json`: {}", json_problem(error));
  }
  if (targets.empty())
    user_error("there is no device {}; it has: {}", id.empty() ? "with a CPU or GPU" : id, join(ids, ", "));
  return targets;
}

std::vector<Target> resolve_targets(const std::string& text) {
  // A path may hold a "#" of its own.
  const size_t mark = has_ending(text, ".json") ? std::string::npos : text.rfind('#');
  const std::string path = text.substr(0, mark);
  if (!has_ending(path, ".json") && path.find('/') == std::string::npos) return {find_target(choose_device(text))};
  const Bytes file = map_file(path);
  try {
    return targets_from_json({reinterpret_cast<const char*>(file.data()), file.size()},
                             mark == std::string::npos ? "" : text.substr(mark + 1));
  } catch (const UserError& error) {
    user_error("{}: {}", path, error.what());
  }
}

std::vector<Target> distinct_targets(std::span<const std::string> texts) {
  std::vector<Target> targets;
  for (const std::string& text : texts) {
    for (const Target& target : resolve_targets(text)) {
      if (std::ranges::find(targets, target) == targets.end()) targets.push_back(target);
    }
  }
  return targets;
}

}  // namespace isorun::runtime
