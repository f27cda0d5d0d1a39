#include "api/core/options.h"

#include "api/core/status.h"
#include "api/core/weight_files.h"
#include "runtime/device/host_limits.h"
#include "runtime/drivers/device_name.h"

using namespace isorun;
using api::attempt;
using api::required;
using runtime::kMaxThreads;

namespace {

/// Asking may be slow: Python must take its interpreter's lock to answer.
constexpr std::chrono::milliseconds kPollPeriod{50};

template <typename Value>
void set_entry(std::vector<std::pair<std::string, Value>>& entries, const std::string& name, Value value) {
  std::erase_if(entries, [&](const auto& entry) { return entry.first == name; });
  entries.emplace_back(name, std::move(value));
}

}  // namespace

void api::InterruptPoll::operator()() {
  if (options_.should_stop == nullptr || std::this_thread::get_id() != thread_) return;
  const auto now = std::chrono::steady_clock::now();
  if (next_ && now < *next_) return;
  if (next_ && options_.should_stop(options_.stop_context) != 0) throw Interrupted();
  next_ = now + kPollPeriod;
}

int isorun_options::thread_count() const { return threads > 0 ? threads : runtime::available_cpus(); }

isorun_status isorun_options_create(isorun_options** options) {
  return api::create(options, [] { return isorun_options(); });
}

void isorun_options_free(isorun_options* options) { delete options; }

isorun_status isorun_options_set_device(isorun_options* options, const char* device) {
  return attempt([&] {
    const std::string name = required(device, "device");
    if (name != "auto") runtime::parse_device_name(name);
    required(options, "options")->device = name;
  });
}

isorun_status isorun_options_set_threads(isorun_options* options, int32_t threads) {
  return attempt([&] {
    if (threads < 0 || threads > kMaxThreads) user_error("threads is {}, and must be 0 to {}", threads, kMaxThreads);
    required(options, "options")->threads = threads;
  });
}

isorun_status isorun_options_set_precision(isorun_options* options, const char* precision) {
  return attempt([&] { required(options, "options")->precision = required(precision, "precision"); });
}

isorun_status isorun_options_set_tune(isorun_options* options, int is_on) {
  return attempt([&] { required(options, "options")->tunes = is_on != 0; });
}

isorun_status isorun_options_set_reproducible(isorun_options* options, int is_on) {
  return attempt([&] { required(options, "options")->is_reproducible = is_on != 0; });
}

isorun_status isorun_options_set_dimension(isorun_options* options, const char* name, int64_t size) {
  return attempt([&] {
    required(name, "name");
    if (size < 0) user_error("dimension \"{}\" cannot have the size {}", name, size);
    set_entry(required(options, "options")->dimensions, name, size);
  });
}

isorun_status isorun_options_set_shape(isorun_options* options, const char* input, const int64_t* shape, size_t rank) {
  return attempt([&] {
    required(input, "input");
    const std::span<const int64_t> sizes = required(shape, rank, "shape");
    for (const int64_t size : sizes) {
      if (size < 0) user_error("input \"{}\" cannot have the shape [{}]", input, join(sizes, ","));
    }
    set_entry(required(options, "options")->shapes, input, std::vector(sizes.begin(), sizes.end()));
  });
}

isorun_status isorun_options_set_cache(isorun_options* options, const char* folder) {
  return attempt([&] { required(options, "options")->cache_folder = required(folder, "folder"); });
}

isorun_status isorun_options_set_seed(isorun_options* options, uint64_t seed) {
  return attempt([&] { required(options, "options")->seed = seed; });
}

isorun_status isorun_options_set_trace(isorun_options* options, int is_on) {
  return attempt([&] { required(options, "options")->is_traced = is_on != 0; });
}

isorun_status isorun_options_set_weights(isorun_options* options, const char* path, const char* const* names,
                                         const isorun_tensor* const* tensors, size_t count) {
  return attempt([&] {
    required(options, "options");
    required(names, count, "names");
    required(tensors, count, "tensors");
    std::map<std::string, api::Placed> weights;
    api::SourceFiles files;
    if (path != nullptr) {
      files.add(path);
      for (auto& [name, tensor] : api::read_weight_file(path)) weights[name] = {std::move(tensor)};
    }
    for (size_t i = 0; i < count; ++i)
      weights[required(names[i], "names")] = required(tensors[i], "tensors")->contents();
    options->weights = std::move(weights);
    options->weight_files = std::move(files);
  });
}

isorun_status isorun_options_set_interrupt(isorun_options* options, int (*should_stop)(void*), void* context) {
  return attempt([&] {
    required(options, "options")->should_stop = should_stop;
    options->stop_context = context;
  });
}

isorun_status isorun_options_set_progress(isorun_options* options, void (*report)(void*, const char*, size_t, size_t),
                                          void* context) {
  return attempt([&] {
    required(options, "options")->progress = nullptr;
    if (report == nullptr) return;
    options->progress = [=](std::string_view stage, size_t done, size_t total) {
      report(context, std::string(stage).c_str(), done, total);
    };
  });
}
