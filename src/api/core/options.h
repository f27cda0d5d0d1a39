#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>
#include "api/core/source_files.h"
#include "api/core/tensor.h"
#include "runtime/device/trace.h"

struct isorun_options {
  std::string device = "cpu";
  int threads = 0;
  std::string precision = "model";
  bool is_reproducible = false;
  bool tunes = false;
  std::vector<std::pair<std::string, int64_t>> dimensions;
  std::vector<std::pair<std::string, std::vector<int64_t>>> shapes;
  /// The shapes of a run that the session compiles again for.
  std::vector<std::pair<std::string, std::vector<int64_t>>> examples;
  /// Nothing for the default folder.
  std::optional<std::string> cache_folder;
  std::optional<uint64_t> seed;
  /// Set if weights are to be bound at load. Each name occurs once.
  std::optional<std::map<std::string, isorun::api::Placed>> weights;
  /// The file that some of them lie in.
  isorun::api::SourceFiles weight_files;
  bool is_traced = false;
  /// Set only in the options that a session keeps.
  std::shared_ptr<isorun::runtime::Trace> trace;
  int (*should_stop)(void*) = nullptr;
  void* stop_context = nullptr;
  /// Empty unless the caller wants to hear of it.
  std::function<void(std::string_view stage, size_t done, size_t total)> progress;

  int thread_count() const;
};

namespace isorun::api {

inline isorun_options or_defaults(const isorun_options* options) { return options ? *options : isorun_options(); }

/// Asks, for the length of one call, whether the caller wants to stop.
class InterruptPoll {
 public:
  explicit InterruptPoll(const isorun_options& options) : options_(options) {}

  /// Throws Interrupted if so. It is cheap, and does nothing on other threads than the call's own.
  void operator()();

 private:
  const isorun_options& options_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::optional<std::chrono::steady_clock::time_point> next_;
};

}  // namespace isorun::api
