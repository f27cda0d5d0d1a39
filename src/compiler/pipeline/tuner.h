#pragma once

#include "compiler/cache/tuning_table.h"
#include "compiler/emit/common/emitter.h"
#include "compiler/fusion/steps.h"
#include "compiler/interface/options.h"
#include "compiler/schedule/plan.h"

namespace isorun::compiler {

/// Chooses among the candidates of groups by timing them on a device, and remembers the winners.
class Tuner {
 public:
  /// `target` and `options` must outlive this. With no timer in them, it keeps the choices of the cost models.
  Tuner(const Target& target, emit::Emitter emitter, const Options& options);

  /// Finds the winner for each group of `steps` that has none yet.
  void tune(const std::vector<fusion::Step>& steps);
  schedule::Plan schedule(const group::Group& group) const;

  /// A line for each candidate that was timed: its group, its microseconds, its name and what its cost model saw.
  const std::string& log() const { return log_; }

 private:
  void find_untimed(const std::vector<fusion::Step>& steps, std::map<std::string, const group::Group*>& found) const;
  void time(std::span<const group::Group* const> groups);

  const Target& target_;
  emit::Emitter emitter_;
  const Options& options_;
  std::optional<cache::TuningTable> table_;
  cache::Winners winners_;
  std::string log_;
};

/// Covers all that the compiler knows of a target.
Hash hash_of(const Target& target);

}  // namespace isorun::compiler
