#pragma once

#include <optional>

#include "base/os/numbers.h"
#include "tools/cli/common/command.h"
#include "tools/harness/engines/registry.h"

/// What `check` and `bench` are both told.
namespace isorun::tools::cli {

/// Splits at commas, and drops repeats.
std::vector<std::string> items_of(const std::vector<std::string>& lists);

template <typename Number>
std::optional<Number> number_in(std::string_view text, Number least, Number most) {
  Number number = 0;
  const auto [rest, error] = os::read_number(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && rest == text.data() + text.size() && number >= least && number <= most) return number;
  return std::nullopt;
}

/// Throws a UserError unless it is a value of --precision.
void require_precision(std::string_view name);

/// Parses I/N; "" is 1/1.
std::pair<int, int> parse_shard(std::string_view text);

/// Parses the value of `option`; nothing for "".
std::optional<double> parse_positive(std::string_view option, std::string_view text, double most);
std::optional<double> parse_timeout(std::string_view text);

/// How other machines and other engines are reached.
struct EngineArguments {
  std::string launcher;
  std::string runtime;
  std::vector<std::string> engines;

  /// `others`, followed by the declarations of these.
  std::vector<Argument> declare(std::vector<Argument> others);
  harness::EngineRegistry registry() const;
};

}  // namespace isorun::tools::cli
