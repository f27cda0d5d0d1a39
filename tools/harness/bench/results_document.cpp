#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "base/units.h"
#include "tools/harness/bench/documents.h"
#include "tools/harness/bench/summary.h"
#include "tools/harness/results/results.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr std::array<const char*, 6> kCounters = {"module_bytes", "code_bytes", "weight_bytes",
                                                  "arena_bytes",  "kernels",    "dispatches"};

/// The first `text_columns` are aligned left, and the others right.
Section make_section(std::string title, size_t text_columns, Row headings, std::vector<Row> rows) {
  std::string alignment(headings.size(), 'r');
  alignment.replace(0, text_columns, text_columns, 'l');
  const size_t count = rows.size();
  return {std::move(title), std::move(alignment), std::move(headings), std::move(rows), count};
}

std::string memory_text(uint64_t bytes) { return bytes == 0 ? "" : bytes_text(bytes); }

Row times_row(const Measurement& measurement) {
  const ProcessRun all = pooled(measurement.runs);
  const std::optional<double> interval = relative_interval(measurement.runs);
  const double rate = measurement.flops / all.median;
  return {measurement.id,
          measurement.engine,
          seconds_text(all.median),
          interval ? format("±{:.1f}%", 100 * *interval) : "",
          seconds_text(all.mean),
          seconds_text(all.deviation),
          seconds_text(all.p99),
          seconds_text(all.first_run_seconds),
          memory_text(all.peak_host_bytes),
          memory_text(all.peak_device_bytes),
          measurement.peak_flops > 0 ? format("{:.0f}%", 100 * rate / measurement.peak_flops) : ""};
}

Row generation_row(const Measurement& measurement) {
  const GenerationFigures& figures = measurement.generation;
  const double seconds = measurement.median();
  const double rate = figures.bytes / seconds;
  return {measurement.id, measurement.engine, format("{:.1f}", static_cast<double>(figures.tokens) / seconds),
          rate > 0 ? format("{:.1f}", rate / 1e9) : "",
          rate > 0 && figures.peak_bandwidth > 0 ? format("{:.0f}%", 100 * rate / figures.peak_bandwidth) : ""};
}

Row compile_row(const Measurement& measurement) {
  Row row = {measurement.id, measurement.engine, seconds_text(quantile(measurement.compile_seconds, 0.5))};
  for (const char* name : kCounters)
    row.push_back(measurement.counters.contains(name) ? counter_text(name, measurement.counters.at(name)) : "");
  return row;
}

/// One of a plan's tables. Each of isorun's entries is set against the fastest other engine or, if there is none,
/// against the first entry.
class SideBySide {
 public:
  SideBySide(const Table& table, const Results& results) : table_(table), results_(results) {
    const std::vector<Entry>& entries = table.rows.front().entries;
    for (size_t i = 0; i < entries.size(); ++i) (entries[i].is_own() ? judged_ : baselines_).push_back(i);
    if (!baselines_.empty()) return;
    baselines_ = {0};
    judged_.erase(judged_.begin());
  }

  Section section() const {
    const std::vector<Entry>& entries = table_.rows.front().entries;
    Row headings = {"model"};
    for (const Entry& entry : entries) headings.push_back(entry.label());
    const std::string baseline = baselines_.size() > 1 ? "best peer" : entries[baselines_[0]].label();
    for (const size_t place : judged_) headings.push_back(format("{} vs {}", entries[place].label(), baseline));
    const std::string title = table_.compile_only ? "Speed of compiling" : "Speed";
    return make_section(table_.title.empty() ? title : format("{}: {}", title, table_.title), 1, headings, rows());
  }

 private:
  const Measurement* find(const Entry& entry) const { return results_.find(entry.id, entry.engine); }

  /// NaN if there is none.
  double seconds_of(const Entry& entry) const {
    const Measurement* found = find(entry);
    if (found == nullptr || found->outcome != Outcome::Ok) return NAN;
    return table_.compile_only ? quantile(found->compile_seconds, 0.5) : found->median();
  }

  std::string time_text(const Entry& entry) const {
    const Measurement* found = find(entry);
    if (found == nullptr) return "";
    return found->outcome == Outcome::Ok ? seconds_text(seconds_of(entry)) : std::string(to_string(found->outcome));
  }

  static std::string ratio_text(double ratio) {
    if (std::isnan(ratio)) return "-";
    return ratio < 0.1 ? format("{:.2g}x", ratio) : format("{:.2f}x", ratio);
  }

  std::vector<Row> rows() const {
    std::vector<Row> rows;
    std::vector<double> logarithms(judged_.size());
    for (const auto& [label, entries] : table_.rows) {
      if (judged_.empty() || find(entries.front()) == nullptr) continue;
      Row& row = rows.emplace_back(Row{label});
      for (const Entry& entry : entries) row.push_back(time_text(entry));
      double baseline = NAN;
      for (const size_t place : baselines_) baseline = std::fmin(baseline, seconds_of(entries[place]));
      for (size_t i = 0; i < judged_.size(); ++i) {
        const double speed = baseline / seconds_of(entries[judged_[i]]);
        logarithms[i] += std::log(speed);
        row.push_back(ratio_text(speed));
      }
    }
    if (rows.size() < 2) return rows;
    Row mean = {"geometric mean"};
    mean.resize(rows[0].size() - judged_.size());
    for (const double sum : logarithms) mean.push_back(ratio_text(std::exp(sum / static_cast<double>(rows.size()))));
    rows.push_back(std::move(mean));
    return rows;
  }

  const Table& table_;
  const Results& results_;
  /// Places among a row's entries.
  std::vector<size_t> judged_;
  std::vector<size_t> baselines_;
};

/// Adds lines that say what the engine is, and how fast its device can be.
void describe_engine(const Workload& workload, const Entry& entry, const Measurement& measurement,
                     std::set<std::string>& lines) {
  const std::string label = Entry{.engine = entry.engine, .device = entry.device}.label();
  lines.insert(format("{}: {}", label, device_text(measurement.identity)));
  if (entry.is_own() && measurement.generation.peak_bandwidth > 0)
    lines.insert(format("{}: measured bandwidth {:.1f} GB/s", label, measurement.generation.peak_bandwidth / 1e9));
  if (!entry.is_own() || measurement.peak_flops == 0) return;
  lines.insert(format("{}: measured peak {:.0f} GFLOP/s at {} precision{}", label, measurement.peak_flops / 1e9,
                      workload.precision, workload.threads > 0 ? " on " + counted(workload.threads, "thread") : ""));
}

}  // namespace

Document results_document(const Plan& plan, const Results& results) {
  Document document;
  std::vector<Row> times;
  std::vector<Row> compilations;
  std::vector<Row> generations;
  std::set<std::string> engines;
  std::set<std::string> references;
  for (const Workload& workload : plan.workloads) {
    for (const Entry& entry : workload.entries) {
      const Measurement* found = results.find(entry.id, entry.engine);
      if (found == nullptr) continue;
      if (found->outcome != Outcome::Ok) {
        document.warnings.push_back(
            format("{}, {}: {}: {}", entry.id, entry.engine, to_string(found->outcome), found->message));
        continue;
      }
      compilations.push_back(compile_row(*found));
      if (found->runs.empty()) continue;
      times.push_back(times_row(*found));
      if (found->generation.tokens > 0) generations.push_back(generation_row(*found));
      describe_engine(workload, entry, *found, engines);
      references.insert(found->reference);
    }
  }
  document.title =
      format("{}{}, {} failed", results.is_complete ? "" : "Interrupted: ", counted(compilations.size(), "measurement"),
             document.warnings.size());
  document.paragraphs = {machine_text(results.machine)};
  document.paragraphs.insert(document.paragraphs.end(), engines.begin(), engines.end());
  if (!references.empty()) document.paragraphs.push_back("Outputs were checked against: " + join(references, ", "));
  document.sections = {
      make_section("Compiling", 2,
                   {"benchmark", "engine", "time", "module", "code", "weights", "arena", "kernels", "dispatches"},
                   std::move(compilations)),
      make_section("Time of a call", 2,
                   {"benchmark", "engine", "median", "95%", "mean", "deviation", "p99", "first run", "host", "device",
                    "of peak"},
                   std::move(times)),
      make_section("Generating", 2, {"benchmark", "engine", "tokens/s", "GB/s", "of bandwidth"},
                   std::move(generations))};
  for (const Table& table : plan.tables) document.sections.push_back(SideBySide(table, results).section());
  return document;
}

}  // namespace isorun::tools::harness::bench
