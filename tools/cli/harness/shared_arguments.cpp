#include "tools/cli/harness/shared_arguments.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "tools/harness/bench/suite.h"
#include "tools/harness/cases/selection.h"

namespace isorun::tools::cli {

std::vector<std::string> items_of(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (const std::string_view item : split_at(list, ",")) {
      if (!item.empty() && std::ranges::count(items, item) == 0) items.emplace_back(item);
    }
  }
  return items;
}

void require_precision(std::string_view name) {
  using harness::bench::kPrecisions;
  if (std::ranges::count(kPrecisions, name) == 0)
    user_error("--precision {}: choose from {}", name, join(kPrecisions, ", "));
}

std::pair<int, int> parse_shard(std::string_view text) {
  if (text.empty()) return {1, 1};
  const size_t slash = text.find('/');
  const auto count =
      slash == std::string_view::npos ? std::nullopt : number_in(text.substr(slash + 1), 1, harness::kMaxShards);
  const auto index = count ? number_in(text.substr(0, slash), 1, *count) : std::nullopt;
  if (!count || !index) user_error("--shard {}: write I/N, with I from 1 to N", text);
  return {*index, *count};
}

std::optional<double> parse_positive(std::string_view option, std::string_view text, double most) {
  if (text.empty()) return std::nullopt;
  const std::optional<double> number = number_in(text, std::numeric_limits<double>::min(), most);
  if (!number) user_error("{} {}: give a number above 0, up to {}", option, text, most);
  return number;
}

std::optional<double> parse_timeout(std::string_view text) {
  constexpr double kLongestTimeout = 1e6;
  return parse_positive("--timeout", text, kLongestTimeout);
}

std::vector<Argument> EngineArguments::declare(std::vector<Argument> others) {
  others.insert(
      others.end(),
      {
          {"--launcher", "COMMAND", &launcher, "Compile here, and run through this command, such as ssh or qemu"},
          {"--runtime", "PATH", &runtime, "The isorun-rt that the launcher starts (default: the one beside isorun)"},
          {"--engine", "NAME=COMMAND", &engines, "Add an engine, by the command that starts its worker"},
      });
  return others;
}

harness::EngineRegistry EngineArguments::registry() const {
  if (launcher.empty() && !runtime.empty()) user_error("--runtime needs --launcher; `env` is one that does nothing");
  harness::EngineRegistry result = {launcher, runtime};
  for (const std::string& text : engines) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos || equals == 0) user_error("--engine {}: write NAME=COMMAND", text);
    result.commands[text.substr(0, equals)] = text.substr(equals + 1);
  }
  return result;
}

}  // namespace isorun::tools::cli
