#include <algorithm>

#include "tools/harness/cases/toml_reader.h"
#include "tools/harness/expectations/expectations.h"

namespace isorun::tools::harness {
namespace {

constexpr int64_t kExpectationsVersion = 1;
constexpr std::string_view kKeys =
    "cases, engine, device, mode, vendor, driver, capability, stage, policy, reason, owner, status and fix";

TextRange range_of(const toml::node& node) {
  const toml::source_region& region = node.source();
  return {{region.begin.line, region.begin.column}, {region.end.line, region.end.column}};
}

class Reader : public TomlReader {
 public:
  using TomlReader::TomlReader;

  std::vector<Expectation> read_file(const toml::table& file) const {
    require_version(file, kExpectationsVersion);
    std::vector<Expectation> entries;
    for (const auto& [key, value] : file) {
      if (key == "version") continue;
      if (key != "expect" || !value.is_array_of_tables())
        fail(value,
             format("found \"{}\"; the file holds only a version and tables that start with [[expect]]", key.str()));
      for (const toml::node& table : *value.as_array()) entries.push_back(read_entry(*table.as_table()));
    }
    return entries;
  }

 private:
  template <typename Enum, size_t Count>
  Enum name(std::string_view key, const toml::node& node, const std::array<std::string_view, Count>& names) const {
    const std::string given = text(key, node);
    const std::optional<Enum> value = parse_name<Enum>(names, given);
    if (value && !given.empty()) return *value;
    std::vector<std::string_view> choices(names.begin(), names.end());
    std::erase(choices, "");
    fail(node, format("unknown {} \"{}\"; choose from {}", key, given, join(choices, ", ")));
  }

  void read_key(std::string_view key, const toml::node& value, Expectation& entry) const {
    Conditions& conditions = entry.conditions;
    Tracking& tracking = entry.tracking;
    const std::map<std::string_view, std::vector<std::string>*> lists = {{"engine", &conditions.engines},
                                                                         {"device", &conditions.devices},
                                                                         {"vendor", &conditions.vendors},
                                                                         {"driver", &conditions.drivers},
                                                                         {"capability", &conditions.capabilities}};
    const std::map<std::string_view, std::string*> notes = {
        {"reason", &tracking.reason}, {"owner", &tracking.owner}, {"status", &tracking.status}, {"fix", &tracking.fix}};
    if (lists.contains(key)) {
      *lists.at(key) = texts(key, value);
    } else if (notes.contains(key)) {
      *notes.at(key) = text(key, value);
    } else if (key == "cases") {
      entry.cases_range = range_of(value);
      for (const toml::node* item : items(key, value)) entry.cases.push_back({text(key, *item), range_of(*item)});
    } else if (key == "mode") {
      for (const toml::node* item : items(key, value))
        conditions.modes.emplace_back(to_string(name<Mode>(key, *item, kModeNames)));
    } else if (key == "stage") {
      for (const toml::node* item : items(key, value)) entry.stages.push_back(name<Stage>(key, *item, kStageNames));
    } else if (key == "policy") {
      entry.policy = name<Policy>(key, value, kPolicyNames);
    } else {
      fail(value, format("unknown key \"{}\"; the keys are {}", key, kKeys));
    }
  }

  Expectation read_entry(const toml::table& table) const {
    if (table.is_inline()) fail(table, "write each entry as a table that starts with [[expect]]");
    Expectation entry = {.first_line = table.source().begin.line};
    for (const auto& [key, value] : table) {
      read_key(key.str(), value, entry);
      entry.last_line = std::max<size_t>(entry.last_line, value.source().end.line);
    }
    if (entry.cases.empty()) fail(table, "this entry names no \"cases\"");
    if (entry.tracking.reason.empty()) fail(table, "this entry gives no \"reason\"");
    if (entry.stages.empty() && entry.policy == Policy::Strict)
      fail(table, "this entry needs the \"stage\" that fails, or a \"policy\" of flaky or skip");
    return entry;
  }
};

}  // namespace

Expectations parse_expectations(std::string text, const std::string& path) {
  const Reader reader(path);
  std::vector<Expectation> entries = reader.read_file(reader.parse(text));
  return {path, std::move(text), std::move(entries)};
}

}  // namespace isorun::tools::harness
