#include "tools/harness/expectations/update.h"

#include <algorithm>

#include "base/output_file.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/expectations/text_edits.h"

namespace isorun::tools::harness {
namespace {

/// The status of an entry whose reason is still the engine's own message.
constexpr const char* kUntriaged = "new";
constexpr size_t kLongestReason = 200;

/// For each entry, the cases with a result that goes against it.
std::map<const Expectation*, std::set<std::string>> contradictions(const Expectations& file, const Results& all) {
  std::map<const Expectation*, std::set<std::string>> found;
  for (Result result : all.results) {
    const std::string& name = all.cases[result.test].name;
    const Expectation* entry = file.find(name, all.columns[result.column]);
    if (entry == nullptr || entry->policy == Policy::Skip) continue;
    const bool is_unsteady = result.status == Status::Flaky && entry->policy == Policy::Strict;
    apply(entry, result);
    if (is_bad(result.status) || is_unsteady) found[entry].insert(name);
  }
  return found;
}

std::vector<std::string> replacement(const std::string& pattern, const std::set<std::string>& contrary,
                                     const Universe& universe) {
  std::vector<std::string> names = universe.matching(pattern);
  if (names.empty() && universe.covers(pattern)) return {};
  const bool is_affected = std::erase_if(names, [&](const std::string& name) { return contrary.contains(name); }) > 0;
  return is_affected ? names : std::vector{pattern};
}

std::string without_contradictions(const Expectations& file, const Results& all, const Universe& universe) {
  auto contrary = contradictions(file, all);
  std::string text = file.text;
  for (auto entry = file.entries.rbegin(); entry != file.entries.rend(); ++entry) {
    Replacements replacements;
    for (const CasePattern& pattern : entry->cases)
      replacements.push_back(replacement(pattern.text, contrary[&*entry], universe));
    replace_cases(text, *entry, replacements);
  }
  return text;
}

/// The message on one line, without the path of the model, which differs between machines.
std::string reason_from(std::string message, const Case& test) {
  for (const std::string& path : {test.model + ": ", test.path + "/"}) {
    for (size_t place = message.find(path); place != std::string::npos; place = message.find(path, place))
      message.erase(place, path.size());
  }
  std::string reason;
  for (const char letter : message) {
    const bool is_blank = letter == ' ' || letter == '\n';
    if (is_blank && reason.size() >= kLongestReason) return reason + " ...";
    if (!is_blank || !reason.ends_with(' ')) reason += is_blank ? ' ' : letter;
  }
  return reason.empty() ? "no message was given" : reason;
}

/// One case's failures of one sort, on one engine.
struct Fault {
  size_t test = 0;
  std::string engine;
  Policy policy = Policy::Strict;
  Stage stage = Stage::None;

  auto operator<=>(const Fault&) const = default;
};

/// A name such as "vulkan" is also a kind, so the other devices of that kind have to be ruled out.
std::vector<std::string> patterns_for(const std::vector<std::string>& devices, const std::string& engine,
                                      const std::vector<Column>& columns) {
  Conditions conditions = {.engines = {engine}, .devices = devices};
  for (const Column& column : columns) {
    if (std::ranges::count(devices, column.device) == 0 && conditions.hold_for(column))
      conditions.devices.push_back("!" + column.device);
  }
  return conditions.devices;
}

/// Conditions that hold for the columns of `failures` and for no other of this run. Devices go unnamed where the
/// failure seems not to depend on them.
std::vector<Conditions> conditions_for(const Fault& fault, const std::vector<const Result*>& failures,
                                       const Results& all) {
  std::map<std::string, std::set<Mode>> modes_by_device;
  for (const Result* result : failures)
    modes_by_device[all.columns[result->column].device].insert(all.columns[result->column].mode);
  std::map<std::set<Mode>, std::vector<std::string>> devices_by_modes;
  for (const auto& [device, modes] : modes_by_device) devices_by_modes[modes].push_back(device);
  std::set<std::string> every_device;
  for (const Column& column : all.columns) {
    if (column.identity.engine == fault.engine) every_device.insert(column.device);
  }

  std::vector<Conditions> result;
  for (const auto& [modes, devices] : devices_by_modes) {
    Conditions& conditions = result.emplace_back(Conditions{.engines = {fault.engine}});
    const bool is_general =
        devices.size() == every_device.size() && (devices.size() > 1 || fault.stage == Stage::Import);
    if (!is_general) conditions.devices = patterns_for(devices, fault.engine, all.columns);
    if (modes.size() == kModeNames.size()) continue;
    for (const Mode mode : modes) conditions.modes.emplace_back(to_string(mode));
  }
  return result;
}

std::map<Fault, std::vector<const Result*>> faults_without_entry(const Expectations& file, const Results& all) {
  std::map<Fault, std::vector<const Result*>> faults;
  for (const Result* result : all.sorted()) {
    const Column& column = all.columns[result->column];
    if (result->stage == Stage::None || file.find(all.cases[result->test].name, column) != nullptr) continue;
    const Policy policy = result->status == Status::Flaky ? Policy::Flaky : Policy::Strict;
    faults[{result->test, column.identity.engine, policy, result->stage}].push_back(result);
  }
  return faults;
}

std::string with_new_entries(const Expectations& file, const Results& all, const std::vector<Case>& cases) {
  std::map<std::tuple<Conditions, Policy, Stage, Tracking>, std::vector<CasePattern>> entries;
  for (const auto& [fault, failures] : faults_without_entry(file, all)) {
    Tracking tracking = failures[0]->tracking;
    if (tracking.reason.empty()) tracking.status = kUntriaged;
    if (tracking.status == kUntriaged) tracking.reason = reason_from(failures[0]->message, cases[fault.test]);
    for (const Conditions& conditions : conditions_for(fault, failures, all))
      entries[{conditions, fault.policy, fault.stage, tracking}].push_back({cases[fault.test].name});
  }
  std::string text = file.text;
  for (const auto& [key, names] : entries) {
    const auto& [conditions, policy, stage, tracking] = key;
    append_entry(text, {names, conditions, {stage}, policy, tracking});
  }
  while (text.ends_with("\n\n")) text.pop_back();
  return text;
}

}  // namespace

Expectations updated(const Expectations& old, const Results& results, const std::vector<Case>& cases,
                     const Universe& universe) {
  // Taking a case out of one entry may bring it under a later one.
  Expectations file = old;
  for (std::string text; (text = without_contradictions(file, results, universe)) != file.text;)
    file = parse_expectations(text, old.path);
  return parse_expectations(with_new_entries(file, results, cases), old.path);
}

void save(const Expectations& expectations) {
  const Bytes file = is_file(expectations.path) ? map_file(expectations.path) : Bytes();
  const std::string_view old = onnx::as_text(file);
  const bool has_returns = old.find("\r\n") != std::string_view::npos;
  std::string text(old.starts_with(kByteOrderMark) ? kByteOrderMark : "");
  for (const char letter : expectations.text) {
    if (letter == '\n' && has_returns) text += '\r';
    text += letter;
  }
  write_file(expectations.path, text);
}

}  // namespace isorun::tools::harness
