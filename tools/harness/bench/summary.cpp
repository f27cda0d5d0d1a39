#include "tools/harness/bench/summary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace isorun::tools::harness::bench {
namespace {

std::pair<double, double> mean_and_deviation(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, values.size() > 1 ? std::sqrt(squares / (count - 1)) : 0};
}

/// The 97.5% point of Student's t.
double student_t(size_t freedom) {
  constexpr std::array kFirst = {12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31};
  // The first terms of its expansion are within 1% from there on.
  return freedom <= kFirst.size() ? kFirst.at(freedom - 1) : 1.96 + 2.6 / static_cast<double>(freedom);
}

std::vector<double> each(const std::vector<ProcessRun>& runs, double ProcessRun::* figure) {
  std::vector<double> values;
  values.reserve(runs.size());
  for (const ProcessRun& run : runs) values.push_back(run.*figure);
  return values;
}

}  // namespace

double quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - static_cast<double>(below));
}

void summarize(const std::vector<double>& times, ProcessRun& run) {
  run.calls = std::ssize(times);
  std::tie(run.mean, run.deviation) = mean_and_deviation(times);
  run.min = std::ranges::min(times);
  run.median = quantile(times, 0.5);
  run.p99 = quantile(times, 0.99);
}

ProcessRun pooled(const std::vector<ProcessRun>& runs) {
  ProcessRun all;
  for (const auto figure : {&ProcessRun::median, &ProcessRun::min, &ProcessRun::p99, &ProcessRun::load_seconds,
                            &ProcessRun::first_run_seconds})
    all.*figure = quantile(each(runs, figure), 0.5);
  for (const ProcessRun& run : runs) {
    all.calls += run.calls;
    all.mean += (run.mean - all.mean) * static_cast<double>(run.calls) / static_cast<double>(all.calls);
    all.peak_host_bytes = std::max(all.peak_host_bytes, run.peak_host_bytes);
    all.peak_device_bytes = std::max(all.peak_device_bytes, run.peak_device_bytes);
  }
  double squares = 0;
  for (const ProcessRun& run : runs) {
    const auto calls = static_cast<double>(run.calls);
    squares += (calls - 1) * run.deviation * run.deviation + calls * (run.mean - all.mean) * (run.mean - all.mean);
  }
  if (all.calls > 1) all.deviation = std::sqrt(squares / static_cast<double>(all.calls - 1));
  return all;
}

std::optional<double> relative_interval(const std::vector<ProcessRun>& runs) {
  std::vector<double> times = runs.size() == 1 ? runs[0].turns : each(runs, &ProcessRun::median);
  if (times.size() < 2) return std::nullopt;
  for (double& time : times) time = std::log(time);
  const double error = mean_and_deviation(times).second / std::sqrt(static_cast<double>(times.size()));
  return std::expm1(student_t(times.size() - 1) * error);
}

}  // namespace isorun::tools::harness::bench
