#include <algorithm>
#include <ctime>
#include <utility>

#include "base/error.h"
#include "base/output_file.h"
#include "tools/cli/common/console.h"
#include "tools/cli/harness/bench_arguments.h"
#include "tools/cli/harness/commands.h"
#include "tools/cli/harness/document_text.h"
#include "tools/cli/harness/report_files.h"
#include "tools/harness/bench/documents.h"
#include "tools/harness/bench/environment.h"
#include "tools/harness/bench/runner.h"
#include "tools/harness/bench/sources.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/cases/selection.h"

namespace isorun::tools::cli {
namespace {

namespace bench = harness::bench;
using bench::Build;
using bench::Workload;

[[noreturn]] void throw_failure_of(const bench::Measurement& measurement) {
  if (measurement.cause == harness::Cause::Device) throw DeviceError(measurement.message);
  if (measurement.cause == harness::Cause::Internal) throw InternalError(measurement.message);
  throw UserError(measurement.message);
}

std::map<std::string, int> parse_shard_counts(const std::string& text) {
  std::map<std::string, int> counts;
  for (const std::string& item : items_of({text})) {
    const size_t equals = item.rfind('=');
    const auto count =
        equals == std::string::npos ? std::nullopt : number_in(item.substr(equals + 1), 1, harness::kMaxShards);
    if (!count) user_error("--matrix {}: write counts of shards, as in gpu=1,cpu=2,default=1", text);
    counts[item.substr(0, equals)] = *count;
  }
  return counts;
}

/// Takes over the results in `path`, if it is there.
void resume_from(const std::string& path, bench::Results& results) {
  if (!harness::is_file(path)) return;
  bench::Results earlier = bench::read_results(path);
  if (earlier.machine != results.machine || earlier.commit.hash != results.commit.hash)
    user_error("{}: these results are of another machine or commit, so they cannot be resumed", path);
  if (earlier.pair.empty() != results.pair.empty())
    user_error("{}: this run was {}, so resume it so", path, earlier.pair.empty() ? "without --base" : "with --base");
  results = std::move(earlier);
}

bool lacks_runtime(const harness::EngineRegistry& registry) {
  return registry.find_runtime("cpu").worker.words == registry.find("cpu").worker.words;
}

bool has(const bench::Results& results, bench::Outcome outcome) {
  return std::ranges::count(results.measurements, outcome, &bench::Measurement::outcome) > 0;
}

class BenchCommand final : public Command {
 public:
  BenchCommand() : Command("bench", "Time a model or a suite on devices, beside other engines") {}

  std::vector<Argument> arguments() override {
    std::vector<Argument> all = arguments_.declare();
    all.insert(all.end(),
               {{"--list", "", &list_, "Show the plan, with its time and size, and run nothing"},
                {"--matrix", "DEVICE=N,...", &shard_counts_, "Print the shards as a GitHub Actions matrix instead"},
                report_option("--json", &files_.json, "Write the results as JSON; - is standard output"),
                report_option("--markdown", &files_.markdown, "Write the tables as Markdown"),
                {"--resume", "", &resume_, "Keep the good results that the JSON files have, and measure the rest"},
                {"--commit", "REVISION", &commit_, "What the results are of (default: the work tree here)"},
                {"--base", "PROGRAM", &base_, "Another isorun, to be timed in alternation with this one"},
                report_option("--base-json", &base_json_, "Write that one's results there"),
                {"--base-commit", "REVISION", &base_commit_, "What that one is of (default: the work tree it is in)"}});
    return all;
  }

  int run() override {
    const bench::Results earlier =
        arguments_.durations.empty() ? bench::Results() : bench::read_results(arguments_.durations);
    const bench::Plan plan = arguments_.plan(earlier);
    if (!shard_counts_.empty()) {
      print(bench::job_matrix(plan.workloads, parse_shard_counts(shard_counts_)));
      return 0;
    }
    if (list_) {
      print(document_text(bench::plan_document(plan.workloads, earlier, !base_.empty())));
      return 0;
    }
    check_files(plan);
    const harness::Interruption interruption;
    std::vector<Build> builds = make_builds(interruption);
    measure(plan.workloads, builds, interruption);
    return finish(plan, builds);
  }

 private:
  /// What would fail at the end is better learnt before a long run.
  void check_files(const bench::Plan& plan) const {
    files_.check_writable();
    if (resume_ && (files_.json.empty() || files_.json == "-")) user_error("--resume needs --json FILE");
    if (base_.empty() != base_json_.empty()) user_error("--base and --base-json need each other");
    if (!base_.empty()) {
      if (!harness::is_file(base_)) user_error("--base {}: there is no such file", base_);
      if (base_json_ == "-" || base_json_ == files_.json) user_error("--base-json needs a file of its own");
      const OutputFile never_committed(base_json_);
    }
    for (const Workload& workload : plan.workloads) {
      if (!bench::is_remote(workload.model.source)) bench::model_file(workload.model.source);
    }
  }

  std::vector<Build> make_builds(const harness::Interruption& interruption) const {
    const bench::Shard shard = arguments_.chosen_shard();
    Build own = {arguments_.reach.registry(),
                 {.run = bench::new_run_id(),
                  .pair = base_.empty() ? "" : bench::new_run_id(),
                  .started = std::time(nullptr),
                  .machine = bench::this_machine(arguments_.run_options().cpus),
                  .commit = bench::find_commit(".", commit_, interruption),
                  .shard = shard.index,
                  .shards = shard.count}};
    Build base = own;
    if (resume_) resume_from(files_.json, own.results);
    if (base_.empty()) return {own};

    base.registry.program = base_;
    if (lacks_runtime(own.registry) != lacks_runtime(base.registry))
      user_error("only one of the two builds has an isorun-rt beside it, so they would not run alike; build the other");
    base.results.run = bench::new_run_id();
    base.results.pair = own.results.pair;
    const std::string folder = base_commit_.empty() ? base_.substr(0, base_.rfind('/') + 1) : "";
    base.results.commit = bench::find_commit(folder.empty() ? "." : folder, base_commit_, interruption);
    if (resume_) resume_from(base_json_, base.results);
    if (base.results.pair != own.results.pair) user_error("{} and {} are not of one run", files_.json, base_json_);
    return {own, base};
  }

  void save(const std::vector<Build>& builds) const {
    if (builds.size() > 1) write_file(base_json_, to_json(builds[1].results));
    if (!files_.json.empty() && files_.json != "-" && !harness::is_stream(files_.json))
      write_file(files_.json, to_json(builds[0].results));
  }

  void measure(std::vector<Workload> workloads, std::vector<Build>& builds,
               const harness::Interruption& interruption) const {
    const size_t kept =
        std::erase_if(workloads, [&](const Workload& workload) { return is_measured(workload, builds); });
    if (kept > 0) note(format("resuming after {}", bench::counted(kept, "benchmark")));
    for (Build& build : builds) build.results.is_complete = false;
    Progress progress;
    bench::RunOptions options = arguments_.run_options();
    options.on_seeded = [&](const bench::Model& model) {
      progress.clear();
      note(format("no inputs given for {}, so using seeded random ones", model.name));
    };
    size_t saved = 0;
    try {
      run_workloads(workloads, builds, options, interruption, [&](std::string_view activity, size_t done) {
        if (std::exchange(saved, done) != done) save(builds);
        progress.update(activity, done, workloads.size());
      });
      for (Build& build : builds) build.results.is_complete = true;
    } catch (const harness::Interrupted&) {
      progress.clear();
      note("interrupted; with --json, --resume goes on from here");
    }
  }

  int finish(const bench::Plan& plan, const std::vector<Build>& builds) const {
    const bench::Results& results = builds[0].results;
    if (builds.size() > 1) write_file(base_json_, to_json(builds[1].results));
    const harness::Document document = bench::results_document(plan, results);
    files_.write(document_text(document),
                 {.json = [&] { return to_json(results); }, .markdown = [&] { return to_markdown(document); }});
    const bool has_failed = has(results, bench::Outcome::Failed);
    const bool is_wrong = has(results, bench::Outcome::Wrong);
    if (!arguments_.is_suite() && has_failed && !is_wrong && !has(results, bench::Outcome::Ok))
      throw_failure_of(results.measurements.front());
    return results.is_complete && !has_failed && !is_wrong ? 0 : 1;
  }

  BenchArguments arguments_;
  ReportFiles files_;
  bool list_ = false;
  std::string shard_counts_;
  bool resume_ = false;
  std::string commit_;
  std::string base_;
  std::string base_json_;
  std::string base_commit_;
};

}  // namespace

std::shared_ptr<Command> bench_command() { return std::make_shared<BenchCommand>(); }

}  // namespace isorun::tools::cli
