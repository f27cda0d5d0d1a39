// Fits the cost formulas of GPU products to the times in files that `isorun compile --tune --dump-ir` wrote.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <utility>

#include "base/format.h"
#include "compiler/schedule/gpu/cost_formulas.h"

namespace isorun::tools {
namespace {

using compiler::schedule::CostFormula;
using Formulas = std::vector<CostFormula>;

/// Only the proportions of costs decide, so one clock serves for every GPU.
constexpr double kCyclesInMicrosecond = 1755;

struct Timing {
  size_t formula = 0;
  std::vector<double> work;
  double cycles = 0;
};

/// The timed candidates of one group.
using Contest = std::vector<Timing>;
using Contests = std::vector<Contest>;

/// Lines of other generators than those of the formulas are passed over.
void read_timings(std::istream& file, const Formulas& formulas, std::map<std::string, Contest>& by_group) {
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string group;
    std::string candidate;
    std::string name;
    double microseconds = 0;
    words >> group >> microseconds >> candidate >> name;
    const auto formula = std::ranges::find(formulas, name, &CostFormula::name);
    const std::vector<double> work(std::istream_iterator<double>{words}, {});
    if (formula == formulas.end() || work.size() != formula->work_size || microseconds <= 0) continue;
    by_group[group].push_back(
        {static_cast<size_t>(formula - formulas.begin()), work, microseconds * kCyclesInMicrosecond});
  }
}

double estimate(const Timing& timing, const Formulas& formulas) {
  return formulas[timing.formula].cycles(timing.work, formulas[timing.formula].costs);
}

/// The geometric mean of the time of the formulas' choice over the best time.
double regret(const Contests& contests, const Formulas& formulas) {
  double total = 0;
  for (const Contest& contest : contests) {
    const Timing& chosen =
        *std::ranges::min_element(contest, {}, [&](const Timing& t) { return estimate(t, formulas); });
    total += std::log(chosen.cycles / std::ranges::min_element(contest, {}, &Timing::cycles)->cycles);
  }
  return std::exp(total / static_cast<double>(std::max<size_t>(contests.size(), 1)));
}

/// Errors are in logarithms. What all of a group's candidates share counts for little, since it changes no choice, and
/// a cost that the data say little about stays near its old value.
double loss(const Contests& contests, const Formulas& formulas, const Formulas& old) {
  constexpr double kSharedError = 0.05;
  constexpr double kInertia = 0.01;
  double total = 0;
  std::vector<double> errors;
  for (const Contest& contest : contests) {
    const auto count = static_cast<double>(contest.size());
    double mean = 0;
    errors.clear();
    for (const Timing& timing : contest)
      mean += errors.emplace_back(std::log(estimate(timing, formulas) / timing.cycles)) / count;
    for (const double error : errors) total += (error - mean) * (error - mean) / count;
    total += kSharedError * mean * mean;
  }
  for (size_t f = 0; f < formulas.size(); ++f) {
    for (size_t c = 0; c < old[f].costs.size(); ++c)
      total += old[f].costs[c] > 0 ? kInertia * std::pow(std::log(formulas[f].costs[c] / old[f].costs[c]), 2) : 0;
  }
  return total;
}

/// Coordinate descent, by ever smaller factors.
Formulas fit(const Contests& contests, const Formulas& old) {
  constexpr int kSweeps = 6;
  Formulas formulas = old;
  double least = loss(contests, formulas, old);
  const auto improves = [&](double& cost, double factor) {
    const double before = std::exchange(cost, cost * factor);
    const double now = loss(contests, formulas, old);
    if (now >= least) cost = before;
    return now < std::exchange(least, std::min(now, least));
  };
  for (const double factor : {1.5, 1.2, 1.07, 1.02}) {
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      for (CostFormula& formula : formulas) {
        for (double& cost : formula.costs) {
          if (!improves(cost, factor)) improves(cost, 1 / factor);
        }
      }
    }
  }
  return formulas;
}

int run(std::span<char*> paths) {
  const Formulas old = compiler::schedule::cost_formulas();
  std::map<std::string, Contest> by_group;
  for (const char* path : paths) {
    std::ifstream file(path);
    if (!file) {
      std::cerr << format("fit_costs: cannot read {}\n", path);
      return 2;
    }
    read_timings(file, old, by_group);
  }
  if (by_group.empty()) {
    std::cerr << "usage: fit_costs TUNING.txt...\nThe files must hold timed tilings of products on one GPU.\n";
    return 2;
  }
  // Groups are named by their hashes, so every third is a fair sample.
  Contests fitted;
  Contests held_out;
  for (auto& [group, contest] : by_group)
    ((fitted.size() + held_out.size()) % 3 == 2 ? held_out : fitted).push_back(std::move(contest));

  const Formulas formulas = fit(fitted, old);
  for (const auto& [name, contests] : {std::pair{"fitted", &fitted}, {"held out", &held_out}}) {
    std::cout << format("{} groups {}: the choice took {:.3f} times the best, and now takes {:.3f}\n", contests->size(),
                        name, regret(*contests, old), regret(*contests, formulas));
  }
  for (size_t f = 0; f < formulas.size(); ++f) {
    if (formulas[f].costs == old[f].costs) continue;
    std::vector<std::string> members;
    for (size_t c = 0; c < old[f].costs.size(); ++c)
      members.push_back(format(".{} = {:.4g}", old[f].cost_names[c], formulas[f].costs[c]));
    std::cout << format("{} = {{{}}};\n", old[f].name, join(members, ", "));
  }
  return 0;
}

}  // namespace
}  // namespace isorun::tools

int main(int count, char** arguments) { return isorun::tools::run(std::span(arguments, count).subspan(1)); }
