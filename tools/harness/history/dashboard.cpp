#include <algorithm>
#include <cmath>
#include <span>

#include "base/json.h"
#include "tools/harness/history/history.h"
#include "tools/harness/report/markup.h"
#include "tools/harness/statistics/change_points.h"
#include "tools/harness/statistics/rank_test.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr std::string_view kPage =
#include "dashboard.html.inc"
    ;
constexpr std::string_view kScripts =
#include "dashboard_data.js.inc"
#include "dashboard_drawing.js.inc"
#include "dashboard_views.js.inc"
    ;

using Points = std::span<const Point>;

struct Metric {
  const char* name;
  double Point::* amount;
  bool has_change_points = false;
};

constexpr std::array kMetrics = {Metric{"time", &Point::seconds, true},
                                 Metric{"lower_quartile", &Point::lower_quartile},
                                 Metric{"upper_quartile", &Point::upper_quartile},
                                 Metric{"compile_time", &Point::compile_seconds, true},
                                 Metric{"first_run_time", &Point::first_run_seconds},
                                 Metric{"peak_host_bytes", &Point::peak_host_bytes},
                                 Metric{"peak_device_bytes", &Point::peak_device_bytes}};

std::vector<Points> by_commit(Points points) {
  std::vector<Points> groups;
  while (!points.empty()) {
    const auto end = std::ranges::upper_bound(points, points[0].commit, {}, &Point::commit);
    points = points.subspan(groups.emplace_back(points.begin(), end).size());
  }
  return groups;
}

/// 0 if none of them has it.
double amount_of(Points points, const Metric& metric) {
  std::vector<double> amounts;
  for (const Point& point : points) {
    if (point.*metric.amount > 0) amounts.push_back(point.*metric.amount);
  }
  return median_of(std::move(amounts));
}

/// A long history is mostly these lists, so each number is given as its difference from the one before.
Json differences(const std::vector<int64_t>& numbers) {
  Json list = Json::array();
  for (size_t i = 0; i < numbers.size(); ++i) list.push_back(numbers[i] - (i == 0 ? 0 : numbers[i - 1]));
  return list;
}

/// Null if there is no such amount. Places in plateaus count this metric's values.
Json metric_json(const std::vector<Points>& commits, const Metric& metric, double min_effect) {
  constexpr double kStepsPerLogarithm = 1e4;
  std::vector<int64_t> places;
  std::vector<int64_t> logarithms;
  std::vector<double> amounts;
  for (const Points points : commits) {
    const double amount = amount_of(points, metric);
    if (amount == 0) continue;
    places.push_back(static_cast<int64_t>(points[0].commit));
    logarithms.push_back(std::llround(std::log(amount) * kStepsPerLogarithm));
    amounts.push_back(amount);
  }
  if (amounts.empty()) return {};
  Json plateaus = Json::array();
  for (const Plateau& one : metric.has_change_points ? find_plateaus(amounts, min_effect) : std::vector<Plateau>()) {
    plateaus.push_back({{"start", one.start},
                        {"earliest", one.earliest},
                        {"latest", one.latest},
                        {"level", one.level},
                        {"noise", one.noise}});
  }
  return {{"commits", differences(places)}, {"logarithms", differences(logarithms)}, {"plateaus", plateaus}};
}

/// A list of [commit, text] for where the text differs from the one before.
Json steps_json(const std::vector<Points>& commits, std::string Point::* member) {
  Json steps = Json::array();
  const std::string* last = nullptr;
  for (const Points points : commits) {
    const std::string& text = points.back().*member;
    if (last == nullptr || text != *last) steps.push_back(Json::array({points[0].commit, text}));
    last = &text;
  }
  return steps;
}

Json series_json(const Series& series, double min_effect) {
  const std::vector<Points> commits = by_commit(series.points);
  Json metrics = Json::object();
  for (const Metric& metric : kMetrics) {
    Json json = metric_json(commits, metric, min_effect);
    if (!json.is_null()) metrics[metric.name] = std::move(json);
  }
  std::vector<int64_t> places;
  for (const Points points : commits) places.push_back(static_cast<int64_t>(points[0].commit));
  return {{"benchmark", series.benchmark},
          {"hardware", series.hardware},
          {"engine", series.engine},
          {"commits", differences(places)},
          {"metrics", std::move(metrics)},
          {"counters", steps_json(commits, &Point::counters)},
          {"failures", steps_json(commits, &Point::failure)},
          {"versions", steps_json(commits, &Point::version)}};
}

}  // namespace

std::string to_html(const Timeline& timeline, double min_effect) {
  Json data = {{"min_effect", min_effect}, {"commits", Json::array()}, {"series", Json::array()}};
  for (const Commit& commit : timeline.commits) {
    data["commits"].push_back(
        {{"hash", commit.hash}, {"subject", commit.subject}, {"time", commit.time}, {"is_dirty", commit.is_dirty}});
  }
  for (const Series& series : timeline.series) data["series"].push_back(series_json(series, min_effect));
  constexpr std::string_view kPlaceholder = "SCRIPTS_GO_HERE";
  std::string page(kPage);
  page.replace(page.find(kPlaceholder), kPlaceholder.size(), kScripts);
  return page_with_json(std::move(page), data.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace isorun::tools::harness::bench
