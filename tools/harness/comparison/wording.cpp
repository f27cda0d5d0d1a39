#include "tools/harness/comparison/wording.h"

#include "base/format.h"
#include "base/units.h"
#include "tools/harness/report/document.h"

namespace isorun::tools::harness::bench {

std::string counted(size_t count, std::string_view noun) {
  return format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string commit_text(const Commit& commit) {
  constexpr size_t kHashDigits = 10;
  if (commit.hash.empty()) return "an unknown commit";
  return commit.hash.substr(0, kHashDigits) + (commit.is_dirty ? " with changes" : "") +
         (commit.subject.empty() ? "" : format(" ({})", cell_text(commit.subject)));
}

std::string hardware_text(const Machine& machine) {
  return machine.cores > 0 ? format("{}, {}", machine.cpu, counted(machine.cores, "core")) : machine.cpu;
}

std::string machine_text(const Machine& machine) {
  return cell_text(format("{} ({}, {})", machine.host, hardware_text(machine), machine.system));
}

std::string failure_text(const Measurement& measurement) {
  return measurement.outcome == Outcome::Ok ? ""
                                            : format("{}: {}", to_string(measurement.outcome), measurement.message);
}

std::string counter_text(std::string_view counter, int64_t value) {
  return counter.ends_with("_bytes") && value >= 0 ? bytes_text(value) : std::to_string(value);
}

}  // namespace isorun::tools::harness::bench
