#include "tools/cli/harness/check_arguments.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/file_ending.h"
#include "base/hash.h"
#include "runtime/device/host_limits.h"
#include "tools/cli/common/console.h"
#include "tools/harness/cases/files.h"

namespace isorun::tools::cli {
namespace {

using harness::Case;
using harness::Plan;

constexpr int kMaxReruns = 100;

std::vector<harness::Mode> parse_modes(const std::vector<std::string>& names) {
  std::vector<harness::Mode> modes;
  for (const std::string& name : names) {
    const auto mode = harness::parse_name<harness::Mode>(harness::kModeNames, name);
    if (!mode) user_error("--mode {}: choose from {}", name, join(harness::kModeNames, ", "));
    modes.push_back(*mode);
  }
  return modes.empty() ? std::vector{harness::Mode::Plain} : modes;
}

std::map<std::string, double> read_durations(const std::string& path) {
  std::map<std::string, double> seconds;
  if (path.empty()) return seconds;
  const harness::Results earlier = harness::read_results(path);
  for (const harness::Result& result : earlier.results) seconds[earlier.cases[result.test].name] += result.seconds;
  return seconds;
}

std::string host_name() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string shell_word(const std::string& word) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,=";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

harness::EngineSpec default_reference(const std::vector<Case>& cases, const harness::EngineRegistry& registry,
                                      const harness::Interruption& interruption) {
  const auto needs = [&](std::string_view suffix) {
    return std::ranges::any_of(
        cases, [&](const Case& test) { return test.needs_reference() && has_ending(test.model, suffix); });
  };
  const bool has_no_peer = needs(".mlir") || needs(".pt2") || needs(".gguf") || needs("config.json");
  if (has_no_peer && !needs(".onnx") && !needs(".tflite")) return registry.find("vm");
  const bool takes_litert = needs(".tflite") && !needs(".onnx");
  const harness::EngineSpec independent = registry.find(takes_litert ? "litert/reference" : "onnxruntime");
  try {
    harness::Engine(independent, {}, interruption).open();
    return independent;
  } catch (const std::runtime_error&) {
    note(format("{} is not installed, so the reference is vm", takes_litert ? "LiteRT" : "ONNX Runtime"));
    return registry.find("vm");
  } catch (const harness::Interrupted&) {
    // The run itself notices, and reports it.
    return independent;
  }
}

}  // namespace

std::vector<Argument> CheckArguments::declare() {
  return reach.declare({
      {"PATH", "", &paths, "Cases, models, or folders to search for them", true},
      {"-d,--device", "DEVICE,...", &devices, "Devices of isorun, and other engines as ENGINE[/DEVICE] (default: cpu)"},
      {"--skip-device", "PATTERN,...", &skipped_devices, "Leave these devices out, as ISORUN_SKIP_DEVICES does"},
      {"--mode", "MODE,...", &modes, "plain (the default), constants or symbolic"},
      {"--filter", "PATTERN,...", &filter.names, "Only cases whose name holds this text, or fits this pattern"},
      {"--exclude", "PATTERN,...", &filter.excluded, "Not such cases"},
      {"--op", "OPERATOR,...", &filter.operators, "Only cases that use one of these operators"},
      {"--tag", "TAG,...", &filter.tags, "Only cases with one of these tags: a suite, an element type, or their own"},
      {"--expect", "FILE.toml", &expectations, "The failures that are known"},
      {"--update", "", &update, "Rewrite that file to agree with this run"},
      {"--shard", "I/N", &shard, "Run only share I of N, counted from 1"},
      {"--durations", "RESULTS.json", &durations, "Balance the shards by the times of an earlier run"},
      {"--machine", "NAME", &machine, "What reports call this machine"},
      {"-j,--jobs", "N", &jobs, "How many workers run at once (default: one for each available CPU)"},
      {"--threads", "N", &threads, "How many threads each worker uses (default: its share of the CPUs)"},
      {"--timeout", "SECONDS", &timeout, "The time allowed for a case (default: 120)"},
      {"--reruns", "N", &reruns, "How often to try an unexpected failure again (default: 1)"},
      {"--precision", "model|tf32|f16|bf16", &precision, "What f32 products are computed in (default: model)"},
      {"--reproducible", "", &is_reproducible, "Also require the same bits from every device, and print their digest"},
      {"--tune", "", &tunes, "Check the schedules that are fastest on each device"},
      {"--reference", "ENGINE", &reference,
       "Gives the outputs that are not stored (default: onnxruntime or litert, else vm)"},
      {"--localize", "", &localize, "Trace each numeric failure to a node, and write that as a small case"},
      {"--localize-dir", "DIR", &localize_folder, "Where those cases go (default: localized)"},
  });
}

std::vector<std::string> CheckArguments::chosen_devices() const {
  std::vector<std::string> lists = skipped_devices;
  if (const char* list = std::getenv("ISORUN_SKIP_DEVICES")) lists.emplace_back(list);
  const std::vector<std::string> patterns = items_of(lists);
  std::vector<std::string> chosen;
  for (const std::string& name : items_of(devices.empty() ? std::vector<std::string>{"cpu"} : devices)) {
    const auto is_meant = [&](const std::string& pattern) {
      return harness::matches(pattern, name) || name.starts_with(pattern + ":") || name.starts_with(pattern + "/");
    };
    if (std::ranges::any_of(patterns, is_meant)) {
      note(format("{} is left out, as asked", name));
    } else {
      chosen.push_back(name);
    }
  }
  if (chosen.empty()) user_error("no device is left to check");
  return chosen;
}

void CheckArguments::choose_cases(const harness::Catalog& catalog, Plan& plan) const {
  const harness::Filter split = {items_of(filter.names), items_of(filter.excluded), items_of(filter.operators),
                                 items_of(filter.tags)};
  std::vector<const Case*> selected;
  std::vector<std::string> names;
  for (const Case& test : catalog.cases) {
    if (!split.selects(test)) continue;
    selected.push_back(&test);
    names.push_back(test.name);
  }
  if (catalog.cases.empty()) user_error("there is no case or model in {}", join(paths, ", "));
  if (selected.empty()) user_error("the filters select none of the {} cases", catalog.cases.size());

  harness::Part& part = plan.part;
  std::tie(part.shard, part.shards) = parse_shard(shard);
  const std::vector<int> shards = harness::assign_shards(names, read_durations(durations), part.shards);
  for (size_t i = 0; i < selected.size(); ++i) {
    if (shards[i] + 1 == part.shard) plan.cases.push_back(*selected[i]);
  }
  part.host = host_name();
  plan.machine = machine.empty() && part.shards == 1 ? part.host : machine;
  part.plan = to_string(hash_text(format("{} {} {} {} {} {}", part.shards, part.devices, join(items_of(modes), ","),
                                         plan.machine, join(names, ","), join(shards, ","))));
}

std::string CheckArguments::repeat_command(const Case& test, const harness::Column& column) const {
  std::vector<std::string> words = {"isorun", "check", test.path, "-d", column.device};
  const auto add = [&](const char* option, std::string_view value, std::string_view usual = "") {
    if (value != usual) words.insert(words.end(), {option, std::string(value)});
  };
  add("--mode", to_string(column.mode), to_string(harness::Mode::Plain));
  add("--precision", precision, "model");
  if (is_reproducible) words.emplace_back("--reproducible");
  if (tunes) words.emplace_back("--tune");
  add("--threads", std::to_string(threads), "0");
  add("--timeout", timeout);
  add("--expect", expectations);
  add("--reference", reference);
  add("--launcher", reach.launcher);
  add("--runtime", reach.runtime);
  for (const std::string& engine : reach.engines) add("--engine", engine);
  return join(words, " ", shell_word);
}

Plan CheckArguments::plan(const harness::Catalog& catalog, const harness::Interruption& interruption) const {
  Plan plan = {.modes = parse_modes(items_of(modes)), .localize_folder = localize ? localize_folder : ""};
  plan.repeat_command = [this](const Case& test, const harness::Column& column) {
    return repeat_command(test, column);
  };
  require_precision(precision);
  if (update && expectations.empty()) user_error("--update needs --expect FILE.toml");
  if (!expectations.empty()) {
    const bool is_new = update && !harness::is_file(expectations);
    plan.expectations = harness::parse_expectations(is_new ? "" : harness::read_text(expectations), expectations);
  }

  const harness::EngineRegistry known = reach.registry();
  const std::vector<std::string> names = chosen_devices();
  for (const std::string& name : names) plan.engines.push_back(known.find(name));
  plan.part.devices = join(names, ",");
  choose_cases(catalog, plan);
  if (localize || std::ranges::any_of(plan.cases, &Case::needs_reference)) {
    const harness::EngineRegistry local = {.commands = known.commands};
    plan.reference = reference.empty() ? default_reference(plan.cases, local, interruption) : local.find(reference);
  }

  const std::optional<int> rerun_count = number_in(reruns, 0, kMaxReruns);
  if (!rerun_count) user_error("--reruns {}: give a count, from 0 to {}", reruns, kMaxReruns);
  plan.reruns = *rerun_count;
  const int cpus = runtime::available_cpus();
  const size_t results = plan.cases.size() * plan.engines.size() * plan.modes.size();
  plan.jobs = static_cast<int>(std::clamp<size_t>(results, 1, jobs > 0 ? jobs : cpus));
  plan.options = {threads > 0 ? threads : std::max(1, cpus / plan.jobs), precision,
                  parse_timeout(timeout).value_or(plan.options.seconds)};
  plan.options.is_reproducible = is_reproducible;
  plan.options.tunes = tunes;
  return plan;
}

}  // namespace isorun::tools::cli
