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
constexpr double kShortestTask = 3000;

/// The sizes of the parts when `total` is cut ever finer, from parts of at most `most`.
std::vector<int64_t> part_sizes(int64_t total, int64_t most) {
  constexpr size_t kMostSizes = 24;
  std::vector<int64_t> sizes{even_part(total, most)};
  while (sizes.back() > 1 && sizes.size() < kMostSizes) sizes.push_back(even_part(total, sizes.back() - 1));
  return sizes;
}

/// Until the last of `threads` is done.
double team_cycles(double cycles, int64_t tasks, double longest, int threads) {
  const double total = cycles + kTaskCycles * static_cast<double>(tasks);
  const double task = total * longest;
  const double in_rounds = static_cast<double>(divide_up(tasks, threads)) * task;
  const double by_stealing = (total + (threads - 1) * task) / threads;
  return std::max(std::min(in_rounds, by_stealing), kShortestTask);
}

/// Among a server's threads some are always slower than the others, who can only help with tasks that are not begun.
double straggling(double task, int threads) {
  constexpr double kShare = 0.15;
  return threads > 1 ? kShare * task : 0;
}

/// `cost` is given a block, the tasks that it makes, and the share of the work that the longest does.
Cut find_cut(int64_t batch, const Area& whole, const Area& most, FunctionRef<double(const Area&)> unit_cycles,
             FunctionRef<double(double cycles, const Area& block, const Area& tasks, double longest)> cost) {
  const double units =
      static_cast<double>(batch) * static_cast<double>(whole.rows) * static_cast<double>(whole.columns);
  const std::vector<int64_t> widths = part_sizes(whole.columns, most.columns);
  Cut best{.cycles = std::numeric_limits<double>::infinity()};
  for (const int64_t rows : part_sizes(whole.rows, most.rows)) {
    for (const int64_t columns : widths) {
      const Area tasks{batch * divide_up(whole.rows, rows), divide_up(whole.columns, columns)};
      const double cycles = cost(units * unit_cycles({rows, columns}), {rows, columns}, tasks,
                                 static_cast<double>(rows * columns) / units);
      if (cycles < best.cycles) best = {{rows, columns}, cycles};
    }
  }
  return best;
}

}  // namespace

double shared_cycles(double cycles, const Area& tasks, double longest, const Target& target, const Fetches& fetches) {
  const int64_t count = tasks.rows * tasks.columns;
  double expected = 0;
  for (const auto& [threads, likelihood] : is_server(target) ? kServerTeams : kTeams) {
    const int64_t share = divide_up(count, threads);
    const double fetching = fetches.row * static_cast<double>(divide_up(share, tasks.columns)) +
                            fetches.column * static_cast<double>(std::min(share, tasks.columns));
    const double waiting = is_server(target) && threads > 1 ? fetching + straggling(cycles * longest, threads) : 0;
    expected += likelihood * threads * (team_cycles(cycles, count, longest, threads) + waiting);
  }
  return expected;
}

int64_t units_per_task(int64_t units, int64_t work, const Target& target) {
  // Enough to hide a task's start, and few enough to share small tensors between threads.
  constexpr int64_t kTaskWork = 1 << 17;
  constexpr int64_t kLeastWork = 1 << 13;
  const int64_t most = divide_up(kTaskWork, work);
  if (!is_server(target)) return most;
  // On a server the data lies in many caches, and one thread would be slow to fetch it. So each gets an equal share.
  const int64_t tasks = divide_up(divide_up(units, most), target.compute_units) * target.compute_units;
  return std::max(divide_up(units, tasks), divide_up(kLeastWork, work));
}

Cut choose_cut(int64_t batch, const Area& whole, const Area& most, const Target& target,
               FunctionRef<double(const Area&)> unit_cycles, const Fetches& fetches) {
  return find_cut(
      batch, whole, most, unit_cycles, [&](double cycles, const Area& block, const Area& tasks, double longest) {
        return shared_cycles(
            cycles, tasks, longest, target,
            {fetches.row * static_cast<double>(block.rows), fetches.column * static_cast<double>(block.columns)});
      });
}

SharedBlock cut_for_threads(int64_t batch, const Area& whole, const Area& most,
                            FunctionRef<double(const Area&)> unit_cycles) {
  SharedBlock shared;
  Area fewer;
  for (const int threads : {1, 2, 4, 8, 16, 32, 64}) {
    const auto cost = [&](double cycles, const Area&, const Area& tasks, double longest) {
      return team_cycles(cycles, tasks.rows * tasks.columns, longest, threads) + straggling(cycles * longest, threads);
    };
    const Area block = find_cut(batch, whole, most, unit_cycles, cost).block;
    const Expr applies = gt(thread_count(), threads / 2);
    if (block.rows != fewer.rows) shared.rows = select(applies, block.rows, shared.rows);
    if (block.columns != fewer.columns) shared.columns = select(applies, block.columns, shared.columns);
    fewer = block;
  }
  return shared;
}

}  // namespace isorun::compiler::schedule
