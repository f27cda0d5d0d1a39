#include <algorithm>

#include "base/error.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/cases/selection.h"
#include "tools/harness/results/json_members.h"
#include "tools/harness/results/results.h"
#include "tools/protocol/message.h"

namespace isorun::tools::harness {

ISORUN_JSON_MEMBERS(Part, plan, devices, shard, shards, host, seconds, finished, planned, problems)
ISORUN_JSON_MEMBERS(CaseInfo, name, operators, tags)
ISORUN_JSON_MEMBERS(WorstElement, output, index, got, want, differing, elements)

namespace {

constexpr const char* kFormat = "isorun-check";
constexpr int kCheckResultsVersion = 1;

/// Calls `visit` with the key and member of each text that is left out when empty.
template <typename AnyResult, typename Visit>
void for_each_text(AnyResult& result, const Visit& visit) {
  visit("message", result.message);
  visit("surprise", result.surprise);
  visit("data_set", result.data_set);
  visit("reference", result.reference);
  visit("repeat", result.repeat);
  visit("localization", result.localization);
  visit("reason", result.tracking.reason);
  visit("owner", result.tracking.owner);
  visit("tracking_status", result.tracking.status);
  visit("fix", result.tracking.fix);
}

Json result_json(const Result& result, const Results& all) {
  Json json = {{"case", all.cases[result.test].name},
               {"column", result.column},
               {"status", to_string(result.status)},
               {"seconds", result.seconds},
               {"attempts", result.attempts}};
  if (result.stage != Stage::None) json["stage"] = to_string(result.stage);
  for_each_text(result, [&](const char* key, const std::string& text) {
    if (!text.empty()) json[key] = text;
  });
  if (result.consistency_only) json["consistency_only"] = true;
  if (!result.host_operators.empty()) json["host_operators"] = result.host_operators;
  if (!result.digests.empty()) json["digests"] = result.digests;
  if (result.worst) json["worst"] = *result.worst;
  return json;
}

template <typename Enum, size_t Count>
Enum read_name(const std::array<std::string_view, Count>& names, const Json& json, const char* key) {
  const std::string name = json.value(key, "");
  const std::optional<Enum> value = parse_name<Enum>(names, name);
  if (!value) user_error("unknown {} \"{}\"", key, name);
  return *value;
}

Result read_result(const Json& json, const std::map<std::string, size_t>& cases, size_t columns) {
  const std::string name = json.at("case");
  if (!cases.contains(name) || json.at("column").get<size_t>() >= columns)
    user_error("a result of \"{}\" is for a case or column that is not listed", name);
  Result result = {.test = cases.at(name),
                   .column = json.at("column"),
                   .status = read_name<Status>(kStatusNames, json, "status"),
                   .stage = read_name<Stage>(kStageNames, json, "stage"),
                   .seconds = json.at("seconds"),
                   .attempts = json.at("attempts"),
                   .consistency_only = json.value("consistency_only", false)};
  for_each_text(result, [&](const char* key, std::string& text) { text = json.value(key, ""); });
  result.host_operators = json.value("host_operators", std::vector<std::string>());
  result.digests = json.value("digests", std::vector<std::string>());
  if (json.contains("worst")) result.worst = json["worst"].get<WorstElement>();
  return result;
}

Results results_from(const Json& json) {
  if (!json.is_object() || json.value("format", "") != kFormat) user_error("these are not results of `isorun check`");
  if (json.at("version") != kCheckResultsVersion)
    user_error("its format has version {}, and this isorun reads {}", json["version"].dump(), kCheckResultsVersion);
  Results all = {.parts = json.at("parts"), .cases = json.at("cases")};
  for (const Part& part : all.parts) require_shard(part.shard, part.shards);
  for (const Json& column : json.at("columns")) {
    all.columns.push_back({column.at("device"), read_name<Mode>(kModeNames, column, "mode"), column.at("machine"),
                           column.at("identity")});
  }
  std::map<std::string, size_t> cases;
  for (size_t i = 0; i < all.cases.size(); ++i) cases[all.cases[i].name] = i;
  for (const Json& result : json.at("results")) all.results.push_back(read_result(result, cases, all.columns.size()));
  return all;
}

}  // namespace

std::string to_json(const Results& results) {
  Json columns = Json::array();
  for (size_t i = 0; i < results.columns.size(); ++i) {
    const Column& column = results.columns[i];
    Json counts;
    for (size_t status = 0; const int count : results.counts(i)) counts[std::string(kStatusNames[status++])] = count;
    columns.push_back({{"label", results.label(i)},
                       {"device", column.device},
                       {"mode", to_string(column.mode)},
                       {"machine", column.machine},
                       {"description", device_text(column.identity)},
                       {"identity", column.identity},
                       {"counts", counts}});
  }
  std::vector<CaseInfo> cases = results.cases;
  std::ranges::sort(cases, {}, &CaseInfo::name);
  Json list = Json::array();
  for (const Result* result : results.sorted()) list.push_back(result_json(*result, results));
  return json_text({{"format", kFormat},
                    {"version", kCheckResultsVersion},
                    {"passed", results.passed()},
                    {"problems", results.problems()},
                    {"remarks", results.remarks()},
                    {"parts", results.parts},
                    {"columns", columns},
                    {"cases", cases},
                    {"results", list}});
}

Results parse_results(std::string_view text, const std::string& path) {
  try {
    return results_from(parse_json(text));
  } catch (const std::exception& error) {
    user_error("{}: {}", path, json_problem(error));
  }
}

Results read_results(const std::string& path) { return parse_results(read_text(path), path); }

}  // namespace isorun::tools::harness
