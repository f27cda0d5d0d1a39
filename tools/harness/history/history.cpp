#include "tools/harness/history/history.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"
#include "tools/harness/bench/summary.h"
#include "tools/harness/comparison/wording.h"
#include "tools/harness/history/merge.h"

namespace isorun::tools::harness::bench {
namespace {

/// "isor", in the file's header.
constexpr int64_t kApplicationId = 0x69736f72;

/// Step N takes the schema from version N to N + 1. Add steps; never change one that was released.
constexpr std::array kMigrations = {R"(
CREATE TABLE runs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT NOT NULL UNIQUE,  -- of merged results: the names of their runs, joined by '+'
  started INTEGER NOT NULL,
  host TEXT NOT NULL,
  commit_hash TEXT NOT NULL,
  commit_subject TEXT NOT NULL,
  commit_time INTEGER NOT NULL,
  is_dirty INTEGER NOT NULL
);
CREATE TABLE series (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  benchmark TEXT NOT NULL,
  hardware TEXT NOT NULL,
  engine TEXT NOT NULL,
  UNIQUE (benchmark, hardware, engine)
);
CREATE TABLE points (
  run INTEGER NOT NULL REFERENCES runs,
  series INTEGER NOT NULL REFERENCES series,
  failure TEXT NOT NULL,
  version TEXT NOT NULL,
  processes INTEGER NOT NULL,
  seconds REAL NOT NULL,
  lower_quartile REAL NOT NULL,
  upper_quartile REAL NOT NULL,
  first_run_seconds REAL NOT NULL,
  compile_seconds REAL NOT NULL,
  peak_host_bytes REAL NOT NULL,
  peak_device_bytes REAL NOT NULL,
  counters TEXT NOT NULL,
  PRIMARY KEY (run, series)
) WITHOUT ROWID;
)"};

/// 0 for an empty file. To be called within a transaction.
size_t schema_version(const Database& database) {
  const int64_t application = database.integer("PRAGMA application_id");
  if (application == 0 && database.integer("SELECT count(*) FROM sqlite_master") == 0) return 0;
  if (application != kApplicationId) user_error("{}: this database is not a history of isorun's", database.path());
  const auto version = static_cast<size_t>(database.integer("PRAGMA user_version"));
  if (version > kMigrations.size()) {
    user_error("{}: its schema has version {}, and this isorun knows up to {}; use a newer isorun", database.path(),
               version, kMigrations.size());
  }
  return version;
}

bool is_up_to_date(const Database& database) {
  const Transaction reading(database, false);
  return schema_version(database) == kMigrations.size();
}

template <typename Amount>
double quantile_of(const Measurement& measurement, Amount ProcessRun::* member, double share = 0.5) {
  std::vector<double> values;
  for (const ProcessRun& run : measurement.runs) values.push_back(static_cast<double>(run.*member));
  return quantile(std::move(values), share);
}

/// Other engines take isorun's name for the device, so that they are shown beside it.
std::string hardware_of(const Results& results, const Measurement& measurement) {
  const Measurement* own = results.find(measurement.id, kOwnEngine);
  const protocol::Identity& device = (own == nullptr ? measurement : *own).identity;
  const bool is_processor = device.kind == "cpu" || device.kind == "vm" || device.kind == "sim" || device.name.empty();
  return (is_processor ? "" : device.name + ", ") + hardware_text(results.machine);
}

class Importer {
 public:
  explicit Importer(const Database& database)
      : find_points_(database, R"(
          SELECT benchmark, engine, processes FROM runs CROSS JOIN points ON points.run = runs.id
          JOIN series ON series.id = points.series WHERE instr('+' || name || '+', '+' || ? || '+'))"),
        add_run_(database, "INSERT OR IGNORE INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"),
        add_series_(database, "INSERT OR IGNORE INTO series VALUES (NULL, ?, ?, ?)"),
        add_point_(database, R"(
          INSERT OR REPLACE INTO points VALUES ((SELECT id FROM runs WHERE name = ?),
            (SELECT id FROM series WHERE benchmark = ? AND hardware = ? AND engine = ?),
            ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?))") {}

  size_t add(const Results& results) {
    const std::vector<std::string> names = run_names(results);
    const Held held = held_of(names);
    size_t added = 0;
    for (const Measurement& measurement : results.measurements) {
      const auto known = held.find({measurement.id, measurement.engine});
      // A run that was resumed may have gone on with a benchmark.
      const bool has_grown = known != held.end() && names.size() == 1 && measurement.runs.size() > known->second;
      if (known != held.end() && !has_grown) continue;
      if (added++ == 0) add_run(results);
      add_point(results, measurement);
    }
    return added;
  }

 private:
  /// For each benchmark and engine, from how many processes it is known.
  using Held = std::map<std::pair<std::string, std::string>, size_t>;

  /// Finds runs whether they were added by themselves or merged.
  Held held_of(const std::vector<std::string>& names) {
    Held held;
    for (const std::string& name : names) {
      for (bool has_row = find_points_.run({name}); has_row; has_row = find_points_.next()) {
        size_t& processes = held[{find_points_.text(0), find_points_.text(1)}];
        processes = std::max<size_t>(processes, find_points_.integer(2));
      }
    }
    return held;
  }

  void add_run(const Results& results) {
    const Commit& commit = results.commit;
    add_run_.run({results.run, results.started, results.machine.host, commit.hash, commit.subject, commit.time,
                  int64_t{commit.is_dirty}});
  }

  void add_point(const Results& results, const Measurement& one) {
    const std::string hardware = hardware_of(results, one);
    add_series_.run({one.id, hardware, one.engine});
    add_point_.run({results.run, one.id, hardware, one.engine, failure_text(one), one.identity.version,
                    static_cast<int64_t>(one.runs.size()), one.median(), quantile_of(one, &ProcessRun::median, 0.25),
                    quantile_of(one, &ProcessRun::median, 0.75), quantile_of(one, &ProcessRun::first_run_seconds),
                    quantile(one.compile_seconds, 0.5), quantile_of(one, &ProcessRun::peak_host_bytes),
                    quantile_of(one, &ProcessRun::peak_device_bytes), Json(one.counters).dump()});
  }

  Statement find_points_;
  Statement add_run_;
  Statement add_series_;
  Statement add_point_;
};

/// Gives for each run a point with only its commit and start.
std::map<int64_t, Point> read_commits(const Database& database, std::vector<Commit>& commits) {
  Statement runs(database, R"(
      SELECT id, commit_hash, commit_subject, is_dirty,
        CASE WHEN is_dirty OR commit_time = 0 THEN started ELSE commit_time END AS time, started
      FROM runs ORDER BY time, started, name)");
  std::map<int64_t, Point> places;
  std::map<std::string, size_t> by_hash;
  for (bool has_row = runs.run(); has_row; has_row = runs.next()) {
    Commit commit = {runs.text(1), runs.text(2), runs.integer(4), runs.integer(3) != 0};
    const bool stands_alone = commit.is_dirty || commit.hash.empty();
    const size_t place = stands_alone ? commits.size() : by_hash.try_emplace(commit.hash, commits.size()).first->second;
    if (place == commits.size()) commits.push_back(std::move(commit));
    places[runs.integer(0)] = {place, runs.integer(5)};
  }
  return places;
}

}  // namespace

History::History(std::string path) : database_(std::move(path)) {
  // A history that is only read needs no lock for writing, nor the right to write.
  if (is_up_to_date(database_)) return;
  Transaction writing(database_, true);
  for (size_t version = schema_version(database_); version < kMigrations.size(); ++version) {
    database_.execute(kMigrations[version]);
    database_.execute(format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, version + 1));
  }
  writing.commit();
}

size_t History::add(const std::vector<Results>& all) {
  Transaction writing(database_, true);
  // A newer isorun may have changed the file since it was opened.
  schema_version(database_);
  size_t added = 0;
  Importer importer(database_);
  for (const Results& results : all) added += importer.add(results);
  writing.commit();
  return added;
}

Timeline History::timeline() const {
  const Transaction reading(database_, false);
  Timeline timeline;
  const std::map<int64_t, Point> commit_of_run = read_commits(database_, timeline.commits);

  std::map<int64_t, size_t> series_places;
  Statement series(database_, "SELECT id, benchmark, hardware, engine FROM series ORDER BY 2, 3, 4");
  for (bool has_row = series.run(); has_row; has_row = series.next()) {
    series_places[series.integer(0)] = timeline.series.size();
    timeline.series.push_back({series.text(1), series.text(2), series.text(3)});
  }

  Statement points(database_, R"(
      SELECT run, series, failure, version, seconds, lower_quartile, upper_quartile, first_run_seconds, compile_seconds,
        peak_host_bytes, peak_device_bytes, counters FROM points)");
  for (bool has_row = points.run(); has_row; has_row = points.next()) {
    const auto commit = commit_of_run.find(points.integer(0));
    const auto place = series_places.find(points.integer(1));
    // Deleting a row of runs or series is how bad data is taken out.
    if (commit == commit_of_run.end() || place == series_places.end()) continue;
    timeline.series[place->second].points.push_back(
        {commit->second.commit, commit->second.started, points.text(2), points.text(3), points.real(4), points.real(5),
         points.real(6), points.real(7), points.real(8), points.real(9), points.real(10), points.text(11)});
  }
  std::erase_if(timeline.series, [](const Series& one) { return one.points.empty(); });
  for (Series& one : timeline.series)
    std::ranges::sort(one.points, {}, [](const Point& point) { return std::pair(point.commit, point.started); });
  return timeline;
}

}  // namespace isorun::tools::harness::bench
