#include "tools/harness/cases/tolerance.h"

#include <charconv>

#include "base/error.h"
#include "base/json.h"
#include "base/output_file.h"
#include "tools/harness/cases/files.h"

namespace isorun::tools::harness {
namespace {

double bound(const std::string& key, const Json& json) {
  if (!json.is_number() || json.get<double>() < 0) user_error("\"{}\" is {}, not a number from 0 up", key, json.dump());
  return json;
}

std::vector<double> bounds(const std::string& key, const Json& json) {
  if (!json.is_array() || json.empty()) return {bound(key, json)};
  std::vector<double> result;
  for (const Json& item : json) result.push_back(bound(key, item));
  return result;
}

Tolerance overridden(Tolerance tolerance, const Json& json) {
  if (!json.is_object()) user_error("found {} where an object such as {{\"atol\": 1e-5}} belongs", json.dump());
  if (json.contains("rtol")) tolerance.rtol = bounds("rtol", json["rtol"]);
  if (json.contains("atol")) tolerance.atol = bounds("atol", json["atol"]);
  if (json.contains("mean_atol")) tolerance.mean_atol = bound("mean_atol", json["mean_atol"]);
  return tolerance;
}

Settings settings_from(const Json& json, const Tolerance& defaults) {
  Settings settings = {overridden(defaults, json), {}, json.value("tags", std::vector<std::string>())};
  const Json outputs = json.value("outputs", Json::object());
  for (const auto& item : outputs.items()) {
    const std::string& key = item.key();
    size_t place = 0;
    if (key.empty() || std::from_chars(key.data(), key.data() + key.size(), place).ptr != key.data() + key.size())
      user_error("\"outputs\" has the key \"{}\"; its keys are the outputs' numbers, from \"0\"", key);
    settings.by_output[place] = overridden(settings.common, item.value());
  }
  return settings;
}

}  // namespace

Settings read_settings(const std::string& path, const Tolerance& defaults) {
  const std::string text = read_text(path);
  try {
    return settings_from(parse_json(text), defaults);
  } catch (const std::exception& error) {
    user_error("{}: {}", path, json_problem(error));
  }
}

void write_tolerances(const std::string& path, const std::vector<Tolerance>& tolerances) {
  const auto one_or_list = [](const std::vector<double>& list) {
    return list.size() == 1 ? Json(list[0]) : Json(list);
  };
  Json outputs = Json::object();
  for (const Tolerance& tolerance : tolerances) {
    Json& json = outputs[std::to_string(outputs.size())];
    json = {{"rtol", one_or_list(tolerance.rtol)}, {"atol", one_or_list(tolerance.atol)}};
    if (tolerance.mean_atol) json["mean_atol"] = *tolerance.mean_atol;
  }
  write_file(path, json_text({{"outputs", outputs}}));
}

}  // namespace isorun::tools::harness
