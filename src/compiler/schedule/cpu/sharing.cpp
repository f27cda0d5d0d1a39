#include "compiler/schedule/cpu/sharing.h"

#include <algorithm>
#include <limits>

#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {
namespace {

struct Team {
  int threads;
  double likelihood;
};

constexpr Team kTeams[] = {{1, 0.4}, {2, 0.25}, {4, 0.13}, {6, 0.05}, {8, 0.1}, {12, 0.02}, {16, 0.05}};
constexpr Team kServerTeams[] = {{1, 0.25}, {2, 0.05}, {4, 0.15}, {8, 0.1}, {12, 0.02}, {16, 0.4}, {32, 0.03}};
/// To claim a task, and to start its streams of memory.
constexpr double kTaskCycles = 300;
/// A launch takes about this long to reach all threads, so shorter tasks gain nothing.
#define kShortestTask (std::getenv("X_SHORT") ? std::atof(std::getenv("X_SHORT")) : 10000.0)

/// The sizes of the parts when `total` is cut ever finer, from parts of at most `most`.
std::vector<int64_t> part_sizes(int64_t total, int64_t most) {
  constexpr size_t kMostSizes = 24;
  std::vector<int64_t> sizes{even_part(total, most)};
  while (sizes.back() > 1 && sizes.size() < kMostSizes) sizes.push_back(even_part(total, sizes.back() - 1));
  return sizes;
}

}  // namespace

double shared_cycles(double cycles, int64_t tasks, double longest, const Target& target) {
  const double total = cycles + kTaskCycles * static_cast<double>(tasks);
  const double task = total * longest;
  double expected = 0;
  for (const auto& [threads, likelihood] : target.compute_units > 1 ? kServerTeams : kTeams) {
    const double in_rounds = static_cast<double>(divide_up(tasks, threads)) * task;
    const double by_stealing = (total + (threads - 1) * task) / threads;
    expected += likelihood * threads * std::max(std::min(in_rounds, by_stealing), kShortestTask);
  }
  return expected;
}

int64_t units_per_task(int64_t units, int64_t work, const Target& target) {
  // Enough to hide a task's start, and few enough to share small tensors between threads.
  constexpr int64_t kTaskWork = 1 << 17;
  constexpr int64_t kLeastWork = 1 << 13;
  const int64_t most = divide_up(kTaskWork, work);
  if (target.compute_units == 1 || std::getenv("X_OLD") || std::getenv("X_COARSE")) return most;
  // On a server the data lies in many caches, and one thread would be slow to fetch it. So each gets an equal share.
  const int64_t tasks = divide_up(divide_up(units, most), target.compute_units) * target.compute_units;
  return std::max(divide_up(units, tasks), divide_up(kLeastWork, work));
}

Area choose_block(int64_t batch, const Area& whole, const Area& most, const Target& target,
                  FunctionRef<double(const Area&)> unit_cycles) {
  const double units =
      static_cast<double>(batch) * static_cast<double>(whole.rows) * static_cast<double>(whole.columns);
  const std::vector<int64_t> widths = part_sizes(whole.columns, most.columns);
  Area best;
  double least = std::numeric_limits<double>::infinity();
  for (const int64_t rows : part_sizes(whole.rows, most.rows)) {
    for (const int64_t columns : widths) {
      const int64_t tasks = batch * divide_up(whole.rows, rows) * divide_up(whole.columns, columns);
      const double cycles = shared_cycles(units * unit_cycles({rows, columns}), tasks,
                                          static_cast<double>(rows * columns) / units, target);
      if (cycles >= least) continue;
      least = cycles;
      best = {rows, columns};
    }
  }
  return best;
}

}  // namespace isorun::compiler::schedule
