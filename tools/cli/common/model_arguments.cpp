#include "tools/cli/common/model_arguments.h"

#include <charconv>
#include <map>
#include <optional>

#include "base/error.h"
#include "format/module/file.h"
#include "format/module/reproducibility.h"
#include "runtime/device/host_limits.h"
#include "runtime/drivers/registry.h"
#include "tools/cli/common/console.h"

namespace isorun::tools::cli {
namespace {

using runtime::kMaxThreads;

/// Parses NAME=1x2x3. Nothing after the "=" is the shape of a scalar.
std::optional<std::pair<std::string, std::vector<int64_t>>> parse_sizes(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) return std::nullopt;
  std::vector<int64_t> sizes;
  const char* end = text.data() + text.size();
  for (const char* next = text.data() + equals + 1; next != end;) {
    if (!sizes.empty() && *next++ != 'x') return std::nullopt;
    const auto [rest, error] = std::from_chars(next, end, sizes.emplace_back());
    if (error != std::errc() || sizes.back() < 0) return std::nullopt;
    next = rest;
  }
  return std::pair(text.substr(0, equals), sizes);
}

}  // namespace

std::vector<Argument> ModelArguments::declare(const std::vector<Argument>& others) {
  std::vector<Argument> all = {
      {"MODEL", "", &path, "The model file", true},
      {"--dim", "NAME=SIZE", &dimension_texts, "Fix every input dimension of that name"},
      {"--shape", "INPUT=1x3x224x224", &shape_texts, "Fix the shape of an input"},
      {"--precision", "model|tf32|f16|bf16", &precision, "What f32 products are computed in (default: model)"},
      {"--reproducible", "", &is_reproducible, "Give the same bits on every device"},
      {"--tune", "", &tunes, "Time candidate schedules on this machine's device, and remember the winners"},
      {"--threads", "N", &threads, "How many threads to use (default: one for each available CPU)"},
      {"--no-cache", "", &no_cache, "Neither read nor write the cache of compiled models"}};
  all.insert(all.begin() + 1, others.begin(), others.end());
  return all;
}

std::vector<std::pair<std::string, int64_t>> ModelArguments::dimensions() const {
  std::map<std::string, int64_t> result;
  for (const std::string& text : dimension_texts) {
    const auto parsed = parse_sizes(text);
    if (!parsed || parsed->second.size() != 1) user_error("--dim {}: write NAME=SIZE, as in batch=8", text);
    result[parsed->first] = parsed->second[0];
  }
  return {result.begin(), result.end()};
}

std::vector<std::pair<std::string, std::vector<int64_t>>> ModelArguments::shapes() const {
  std::map<std::string, std::vector<int64_t>> result;
  for (const std::string& text : shape_texts) {
    const auto parsed = parse_sizes(text);
    if (!parsed) user_error("--shape {}: write INPUT=SIZES, as in image=1x3x224x224", text);
    result[parsed->first] = parsed->second;
  }
  return {result.begin(), result.end()};
}

int ModelArguments::thread_count() const {
  if (threads > kMaxThreads) user_error("--threads {}: at most {} are allowed", threads, kMaxThreads);
  return threads > 0 ? threads : runtime::available_cpus();
}

void note_passed_over(std::string_view device) {
  if (device != "auto") return;
  for (const std::string& line : runtime::passed_over_devices()) note(line);
}

module::Module read_compiled(const ModelArguments& model, const Bytes& file) {
  module::Module module = module::read_module_file(file, model.path, model.thread_count());
  if (model.precision != "model" || model.tunes) {
    user_error("{}: the module is already compiled; give {} to `isorun compile` instead", model.path,
               model.tunes ? "--tune" : "--precision");
  }
  if (model.is_reproducible) module::require_reproducible(module, model.path);
  return module;
}

}  // namespace isorun::tools::cli
