#include "settings.h"

#include <algorithm>
#include <charconv>

namespace isorun::ort {
namespace {

/// ONNX Runtime puts this before the name of each option of the provider.
constexpr std::string_view kPrefix = "ep.isorunexecutionprovider.";
constexpr std::string_view kNames[] = {"cache", "device", "precision", "seed", "threads"};

template <typename Number>
Number parse_number(const char* name, const std::string& text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse(std::string("isorun's option \"") + name + "\" is \"" + text + "\", and must be a whole number");
  }
  return number;
}

}  // namespace

Settings::Settings(const OrtSessionOptions* options, const std::string& device) {
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(options, &pairs));
  for (const auto& [key, value] : Ort::KeyValuePairs(pairs).GetKeyValuePairs()) {
    entries_[key] = value;
    if (key.starts_with(kPrefix) && std::ranges::count(kNames, key.substr(kPrefix.size())) == 0) {
      refuse("isorun has no option \"" + key.substr(kPrefix.size()) +
             "\"; it has cache, device, precision, seed and threads");
    }
  }
  const std::string* chosen = option("device");
  if (chosen != nullptr && !device.empty() && *chosen != device) {
    refuse("isorun's option \"device\" is \"" + *chosen + "\", but the provider was added for " + device);
  }
  device_ = chosen != nullptr ? *chosen : device.empty() ? "cpu" : device;
  // A bad value is refused now, and not after the graph has been divided.
  for_source();
}

const std::string* Settings::option(const char* name) const {
  const auto found = entries_.find(std::string(kPrefix) + name);
  return found != entries_.end() ? &found->second : nullptr;
}

std::string Settings::entry(const std::string& key) const {
  const auto found = entries_.find(key);
  return found != entries_.end() ? found->second : "";
}

Options Settings::for_module() const {
  Options options;
  options.set_device(device_);
  if (const std::string* text = option("threads")) options.set_threads(parse_number<int32_t>("threads", *text));
  if (const std::string* text = option("seed")) options.set_seed(parse_number<uint64_t>("seed", *text));
  return options;
}

Options Settings::for_source() const {
  Options options = for_module();
  if (const std::string* text = option("precision")) options.set_precision(*text);
  if (const std::string* text = option("cache")) options.set_cache(*text);
  return options;
}

}  // namespace isorun::ort
