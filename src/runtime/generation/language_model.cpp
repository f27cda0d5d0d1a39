#include "runtime/generation/language_model.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "format/module/generation.h"
#include "format/module/signature.h"

namespace isorun::runtime {
namespace {

namespace generation = module::generation;

/// Models are trained for contexts whose caches would fill a GPU, so a longer one must be asked for.
constexpr int32_t kLongestUsualContext = 4096;

const module::Function& generate_entry(const module::Executable& executable) {
  if (std::ranges::count(executable.functions, generation::kEntry, &module::Function::name) == 0)
    user_error("the module cannot generate tokens; compile a language model with `--entry {}`", generation::kEntry);
  const module::Function& entry = module::general_specialization(executable, generation::kEntry);
  const auto is_cache = [](const module::Port& port) {
    return port.shape.size() == 4 && port.shape[1].size > 0 && port.shape[3].size > 0;
  };
  const bool fits =
      entry.inputs.size() > generation::kFirstCacheInput &&
      entry.outputs.size() + generation::kFirstCacheInput == entry.inputs.size() + generation::kFirstCacheOutput &&
      std::ranges::all_of(std::span(entry.inputs).subspan(generation::kFirstCacheInput), is_cache) &&
      entry.outputs[generation::kLogits].shape.size() == 2 && entry.outputs[generation::kLogits].shape[1].size > 0;
  if (!fits) user_error("the module's entry point \"{}\" is not that of a language model", generation::kEntry);
  return entry;
}

std::string_view setting(const module::Module& module, std::string_view key) {
  const auto found =
      std::ranges::find(module.metadata, key, [](const auto& entry) { return std::string_view(entry.first); });
  return found == module.metadata.end() ? std::string_view() : found->second;
}

template <typename Number>
Number number_in(std::string_view text, Number otherwise) {
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

}  // namespace

LanguageModel::LanguageModel(const module::Module& module, const module::Executable& executable)
    : entry(generate_entry(executable)),
      vocabulary(entry.outputs[generation::kLogits].shape[1].size),
      has_fixed_cache(setting(module, generation::kCacheKey) == generation::kFixedCache),
      can_pad(setting(module, generation::kCacheKey) != generation::kUnpaddedCache),
      usual_context(number_in(setting(module, generation::kUsualContextKey), kLongestUsualContext)),
      longest_context(number_in(setting(module, generation::kLongestContextKey), INT32_MAX)),
      weight_bytes(number_in(setting(module, generation::kWeightBytesKey), int64_t{0})) {
  for (const std::string_view text : split_at(setting(module, generation::kStopTokensKey), ",")) {
    if (const int32_t token = number_in(text, -1); token >= 0) stop_tokens.push_back(token);
  }
}

std::span<const module::Port> LanguageModel::cache_ports() const {
  return std::span(entry.inputs).subspan(generation::kFirstCacheInput);
}

double LanguageModel::cache_bytes() const {
  double bytes = 0;
  for (const module::Port& port : cache_ports())
    bytes += static_cast<double>(port.shape[1].size) * static_cast<double>(port.shape[3].size) * byte_size(port.type);
  return bytes;
}

int64_t LanguageModel::choose_context(int64_t wanted) const {
  const int64_t compiled = cache_ports()[0].shape[generation::kContextAxis].size;
  if (compiled >= 0 && wanted != 0 && wanted != compiled)
    user_error("the module was compiled for a context of {}, and cannot have one of {}", compiled, wanted);
  if (compiled >= 0) return compiled;
  if (wanted == 0) return std::min<int64_t>({usual_context, longest_context, kLongestUsualContext});
  if (wanted < 2 || wanted > longest_context)
    user_error("the context is {}, and for this model must be from 2 to {}", wanted, longest_context);
  return wanted;
}

}  // namespace isorun::runtime
