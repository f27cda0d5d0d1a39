#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/units.h"
#include "tools/harness/comparison/comparison.h"
#include "tools/harness/comparison/wording.h"
#include "tools/harness/statistics/rank_test.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr size_t kTopTimes = 3;
constexpr size_t kTopOthers = 5;

std::string percent(double ratio) { return format("{:+.1f}%", (ratio - 1) * 100); }

std::string name_of(const std::string& id, const std::string& engine) {
  return engine == kOwnEngine ? id : format("{} on {}", id, engine);
}

Row time_row(const TimeChange& change) {
  const Judgement& judgement = change.judgement;
  return {name_of(change.id, change.engine) + (change.is_compile_time ? " (compile time)" : ""),
          seconds_text(change.before),
          seconds_text(change.after),
          percent(judgement.ratio),
          std::isinf(judgement.high) ? "unknown" : format("{} to {}", percent(judgement.low), percent(judgement.high)),
          std::to_string(change.runs)};
}

Section time_section(std::string title, size_t top) {
  return {std::move(title), "lrrrrr", {"benchmark", "base", "new", "change", "95% interval", "runs"}, {}, top};
}

void add_column(Section& section, std::string heading, char alignment) {
  section.headings.push_back(std::move(heading));
  section.alignment += alignment;
}

Section verdict_section(const Comparison& comparison, Verdict verdict, std::string title) {
  Section section = time_section(std::move(title), verdict <= Verdict::Improvement ? kTopTimes : 0);
  if (verdict == Verdict::Inconclusive) add_column(section, "runs needed", 'r');
  for (const TimeChange& change : comparison.times) {
    if (change.judgement.verdict != verdict) continue;
    Row& row = section.rows.emplace_back(time_row(change));
    if (verdict == Verdict::Inconclusive) row.push_back(std::to_string(change.judgement.runs_needed));
  }
  return section;
}

Section control_section(const Comparison& comparison) {
  Section section = time_section("Other engines", 0);
  add_column(section, "verdict", 'l');
  for (const TimeChange& change : comparison.controls)
    section.rows.emplace_back(time_row(change)).emplace_back(to_string(change.judgement.verdict));
  return section;
}

Section compile_time_section(const Comparison& comparison) {
  Section section = {"Compile times, too few to test", "lrrr", {"benchmark", "base", "new", "change"}};
  for (const TimeChange& change : comparison.untested_compile_times) {
    section.rows.push_back(
        {change.id, seconds_text(change.before), seconds_text(change.after), percent(change.judgement.ratio)});
  }
  return section;
}

Section counter_section(const Comparison& comparison) {
  Section section = {"Compile metrics", "llrrr", {"benchmark", "metric", "base", "new", "change"}, {}, kTopOthers};
  for (const auto& [id, counter, before, after] : comparison.counters) {
    const auto base = static_cast<double>(before);
    const auto changed = static_cast<double>(after);
    section.rows.push_back(
        {id, counter, counter_text(counter, before), counter_text(counter, after),
         format("{:+.0f}{}", changed - base, before > 0 ? " (" + percent(changed / base) + ")" : "")});
  }
  return section;
}

/// Those that fail now, or else the others that could not be compared.
Section uncompared_section(const Comparison& comparison, bool failing) {
  Section section = failing ? Section{"Failed", "lll", {"benchmark", "state", "reason"}, {}, kTopOthers}
                            : Section{"Added, missing and fixed", "ll", {"benchmark", "state"}, {}, kTopOthers};
  for (const Uncompared& one : comparison.uncompared) {
    if (failing != (one.absence <= Absence::StillFailing)) continue;
    section.rows.push_back({name_of(one.id, one.engine), std::string(to_string(one.absence))});
    if (failing) section.rows.back().push_back(one.message);
  }
  return section;
}

std::string headline(const Comparison& comparison) {
  const auto count = [&](Verdict verdict) { return comparison.count(verdict); };
  std::vector<std::string> parts;
  if (!comparison.is_complete) parts.emplace_back("incomplete");
  if (comparison.broken() > 0) parts.push_back(format("{} broken", comparison.broken()));
  if (count(Verdict::Regression) > 0) parts.push_back(counted(count(Verdict::Regression), "regression"));
  if (count(Verdict::Improvement) > 0) parts.push_back(counted(count(Verdict::Improvement), "improvement"));
  for (const Verdict verdict : {Verdict::Inconclusive, Verdict::Unchanged}) {
    if (count(verdict) > 0) parts.push_back(format("{} {}", count(verdict), to_string(verdict)));
  }
  if (comparison.times.empty()) parts.emplace_back("no times to compare");
  return "isorun compare: " + join(parts, ", ");
}

std::vector<std::string> paragraphs(const Comparison& comparison) {
  std::vector<std::string> all = {
      format("Compares {} with the base, {}.", commit_text(comparison.commit), commit_text(comparison.base)),
      format("{} runs on {}.", comparison.is_paired ? "Paired" : "Separate", machine_text(comparison.machine))};
  std::vector<double> needed;
  for (const TimeChange& change : comparison.times) {
    if (change.judgement.runs_needed > 0) needed.push_back(static_cast<double>(change.judgement.runs_needed));
  }
  if (!needed.empty()) {
    all.back() +=
        format(" These runs cannot tell whether {} changed; that would typically take {:.0f} runs of each side.",
               counted(needed.size(), "time"), std::ceil(median_of(needed)));
  }
  if (comparison.counters.empty() && comparison.equal_counters > 0)
    all.back() += format(" No compile metric changed ({} compared).", comparison.equal_counters);
  return all;
}

}  // namespace

Document to_document(const Comparison& comparison) {
  return {
      headline(comparison),
      paragraphs(comparison),
      comparison.warnings,
      {uncompared_section(comparison, true), verdict_section(comparison, Verdict::Regression, "Regressions"),
       verdict_section(comparison, Verdict::Improvement, "Improvements"), counter_section(comparison),
       uncompared_section(comparison, false), verdict_section(comparison, Verdict::Inconclusive, "Inconclusive"),
       verdict_section(comparison, Verdict::Unchanged, "Unchanged"), compile_time_section(comparison),
       control_section(comparison)},
      format("A change is at least {:g}%, and passes a rank test that allows a false alarm in {:g}% of whole reports.",
             comparison.criteria.min_effect * 100, comparison.criteria.false_alarm_rate * 100)};
}

}  // namespace isorun::tools::harness::bench
