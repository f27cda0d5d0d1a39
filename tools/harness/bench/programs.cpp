#include "tools/harness/bench/programs.h"

#include "base/error.h"

namespace isorun::tools::harness::bench {

std::vector<std::string> lines_from(const std::vector<std::string>& command, const Interruption& interruption) {
  constexpr double kLongestSeconds = 6 * 3600;
  Process process({command}, interruption);
  process.set_deadline(deadline_in(kLongestSeconds));
  std::vector<std::string> lines;
  try {
    while (true) lines.push_back(process.read_line());
  } catch (const protocol::Closed&) {
    const std::string fate = process.fate();
    if (!process.has_succeeded()) user_error("{} {}\n{}", command.front(), fate, process.take_errors());
  } catch (const TimedOut&) {
    user_error("{} did not finish", command.front());
  }
  return lines;
}

}  // namespace isorun::tools::harness::bench
