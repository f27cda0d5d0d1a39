#include "tools/cli/harness/bench_arguments.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/cache/module_cache.h"
#include "runtime/device/host_limits.h"
#include "tools/harness/bench/sources.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/cases/selection.h"

namespace isorun::tools::cli {
namespace {

namespace bench = harness::bench;

bool passes(const bench::Workload& workload, const std::vector<std::string>& filters) {
  return filters.empty() || std::ranges::any_of(filters, [&](const std::string& filter) {
           const std::string pattern = filter.find_first_of("*?") == std::string::npos ? "*" + filter + "*" : filter;
           return std::ranges::any_of(workload.entries,
                                      [&](const bench::Entry& entry) { return harness::matches(pattern, entry.id); });
         });
}

}  // namespace

std::vector<Argument> BenchArguments::declare() {
  return reach.declare({
      {"MODEL", "", &model.path, "A model, a case's folder, a URL, hf:OWNER/REPOSITORY/FILE, or a SUITE.toml", true},
      {"-d,--device", "DEVICE,...", &devices, "Devices of isorun (default: cpu)"},
      {"--vs", "ENGINE,...", &peers, "Other engines, as ENGINE[/DEVICE]; or none"},
      {"--precision", "model|tf32|f16|bf16,...", &precisions, "What f32 products are computed in (default: model)"},
      {"--tune", "", &model.tunes, "Time the schedules that are fastest on each of isorun's devices"},
      {"--threads", "N", &model.threads, "How many threads each engine uses (default: one for each available CPU)"},
      {"--dim", "NAME=SIZE", &model.dimension_texts, "Fix every input dimension of that name"},
      {"--shape", "INPUT=1x3x224x224", &model.shape_texts, "Fix the shape of an input"},
      {"--context", "N,...", &contexts, "Time a language model's token after so many (default: 128,2048)"},
      {"--prompt", "N,...", &prompts, "Time a language model's prompts of so many tokens (default: 512)"},
      {"--input-dir", "DIR", &input_folder, "A folder of input_N.pb files to run"},
      {"--symbolic", "", &symbolic, "Run those sizes, but compile for any"},
      {"--compile-only", "", &compile_only, "Only time compiling, for which a DEVICE with a profile need not be there"},
      {"--torch", "FILE.py[:FUNCTION]", &definition, "Gives the model as a PyTorch module, for the torch engines"},
      {"--sha256", "HASH", &sha256, "Of a model that is downloaded"},
      {"--tolerance", "ERROR", &tolerance, "The relative L2 error that is allowed"},
      {"--reference", "ENGINE", &reference,
       "Gives the outputs that are not stored (default: onnxruntime or litert, else vm)"},
      {"--rounds", "N", &rounds, "How many processes isorun is timed in (default: 5, or 16 with --base)"},
      {"--seconds", "SECONDS", &seconds, "Of calls, for each engine in each round (default: 0.2)"},
      {"--preset", "NAME,...", &presets, "Only the suite's benchmarks with one of these (default: all but large)"},
      {"--presets-from", "FILE", &presets_file, "Add the presets on its lines that start with Benchmarks:"},
      {"--filter", "PATTERN,...", &filters, "Only benchmarks whose id holds this text, or fits this pattern"},
      {"--models", "DIR", &models_folder, "Take a suite's model from the case DIR/NAME, where there is one"},
      {"--shard", "[DEVICE=]I/N", &shard, "Run only share I of N, counted from 1; of that device's benchmarks"},
      {"--durations", "RESULTS.json", &durations, "Balance the shards by the times of an earlier run"},
      {"-j,--jobs", "N", &jobs, "How many engines are prepared at once, before any is timed (default: 1)"},
      {"--timeout", "SECONDS", &timeout, "The time allowed for one step, such as compiling (default: 1200)"},
  });
}

void BenchArguments::apply_to(bench::Model& described) const {
  if (const std::string folder = format("{}/{}", models_folder, described.name);
      !models_folder.empty() && harness::model_in(folder))
    described.source = folder;
  described.input_folder = input_folder;
  if (!definition.empty()) described.definition = bench::parse_definition(definition, described.name);
  if (const std::optional<double> error = parse_positive("--tolerance", tolerance, 1)) described.tolerance = error;
}

/// A GGUF file or a checkpoint generates tokens unasked, unless it is given the inputs or sizes of its entry "main".
void BenchArguments::apply_generation_to(bench::Matrix& matrix) const {
  std::map<std::string, std::vector<std::string>> lengths = {{"context", items_of(contexts)},
                                                             {"prompt", items_of(prompts)}};
  if (contexts.empty() && prompts.empty()) {
    const std::string file = harness::is_folder(model.path) ? harness::model_in(model.path).value_or("") : model.path;
    const bool is_checkpoint = has_ending(file, ".gguf") || has_ending(file, "config.json");
    const bool sizes_main =
        std::ranges::any_of(model.dimensions(), [](const auto& size) { return size.first != "batch"; });
    if (!is_checkpoint || sizes_main || !model.shape_texts.empty() || !input_folder.empty() || compile_only) return;
    lengths = {{"context", {"128", "2048"}}, {"prompt", {"512"}}};
  }
  matrix.generates = true;
  matrix.sizes.clear();
  for (const auto& [name, texts] : lengths) {
    for (const std::string& text : texts) {
      constexpr int kLongest = 1 << 24;
      const auto length = number_in(text, 1, kLongest);
      if (!length) user_error("--{} {}: give a number of tokens from 1 to {}", name, text, kLongest);
      matrix.sizes.push_back({.dimensions = {{name, *length}}});
    }
  }
  if (matrix.sizes.empty()) user_error("--context and --prompt take numbers of tokens, and are given none");
}

void BenchArguments::apply_to(bench::Matrix& matrix) const {
  apply_generation_to(matrix);
  if (!devices.empty()) matrix.devices = items_of(devices);
  if (matrix.devices.empty()) user_error("-d: no device is named");
  if (!peers.empty()) matrix.peers = items_of(peers);
  std::erase(matrix.peers, "none");
  matrix.tunes = model.tunes;
  if (!precisions.empty()) matrix.precisions = items_of(precisions);
  for (const std::string& precision : matrix.precisions) require_precision(precision);
  if (model.threads > 0) matrix.threads = {model.thread_count()};
  for (harness::Sizes& sizes : matrix.sizes) {
    for (const auto& [name, size] : model.dimensions()) sizes.dimensions[name] = size;
    for (const auto& [name, shape] : model.shapes()) sizes.shapes[name] = shape;
  }
  if (symbolic) matrix.symbolic = {true};
  matrix.compile_only |= compile_only;
  if (rounds > bench::kMaxRounds) user_error("--rounds {}: at most {} are allowed", rounds, bench::kMaxRounds);
  if (rounds > 0) matrix.effort.rounds = rounds;
  if (!seconds.empty()) matrix.effort.seconds = parse_positive("--seconds", seconds, bench::kMaxSeconds);

  const harness::EngineRegistry registry = reach.registry();
  for (const std::string& device : matrix.devices) {
    if (registry.is_peer(device))
      user_error("{} is another engine, not a device of isorun; name it after --vs", device);
  }
  for (const std::string& peer : matrix.peers) registry.find(peer.substr(0, peer.find('/')) + "/");
}

bench::Suite BenchArguments::suite() const {
  if (!sha256.empty() && (!bench::is_sha256(sha256) || !bench::is_remote(model.path)))
    user_error("--sha256 takes the 64 hexadecimal digits, in lower case, of a MODEL that is downloaded");
  if (!models_folder.empty() && !harness::is_folder(models_folder))
    user_error("--models {}: there is no such folder", models_folder);
  if (is_suite()) return bench::read_suite(model.path);
  const std::string name = bench::name_of_source(model.path);
  return {.models = {{name, {name, model.path, sha256}}}, .matrices = {{.models = {name}}}};
}

bench::Shard BenchArguments::chosen_shard() const {
  const size_t equals = shard.rfind('=');
  const auto [index, count] = parse_shard(shard.substr(equals + 1));
  return {equals == std::string::npos ? "" : shard.substr(0, equals), index, count};
}

bench::Plan BenchArguments::plan(const bench::Results& earlier) const {
  bench::Suite chosen = suite();
  std::vector<std::string> wanted = items_of(presets);
  if (!presets_file.empty()) {
    for (std::string& preset : bench::presets_in(harness::read_text(presets_file))) wanted.push_back(std::move(preset));
  }
  chosen.matrices = bench::select_matrices(chosen.matrices, wanted);
  for (auto& entry : chosen.models) apply_to(entry.second);
  for (bench::Matrix& matrix : chosen.matrices) apply_to(matrix);

  bench::Plan result = bench::make_plan(chosen);
  const size_t count = result.workloads.size();
  std::erase_if(result.workloads,
                [&](const bench::Workload& workload) { return !passes(workload, items_of(filters)); });
  if (result.workloads.empty()) user_error("none of the {} benchmarks is selected", count);
  result.workloads = bench::workloads_of(chosen_shard(), std::move(result.workloads), earlier);
  return result;
}

bench::RunOptions BenchArguments::run_options() const {
  bench::RunOptions options = {.jobs = jobs,
                               .cpus = runtime::available_cpus(),
                               .reference = reference,
                               .cache_folder = compiler::cache::default_folder()};
  options.timeout = parse_timeout(timeout).value_or(options.timeout);
  return options;
}

}  // namespace isorun::tools::cli
