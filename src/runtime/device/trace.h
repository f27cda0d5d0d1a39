#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/stopwatch.h"

namespace isorun::runtime {

struct TraceEvent {
  std::string name;
  /// "run", "kernel", "host call" or "copy".
  const char* category = "";
  /// The model's nodes that it computes.
  std::vector<std::string> nodes;
  /// Those that it moves.
  uint64_t bytes = 0;
  uint64_t flops = 0;
};

/// A timeline of runs, with a track for each thread and each queue. Any thread may use it.
class Trace {
 public:
  /// Later events are only counted.
  static constexpr size_t kMostEvents = 1'000'000;

  /// Seconds since the trace was made.
  double now() const { return clock_.seconds(); }
  bool has_ended() const { return has_ended_; }

  /// These add an event on this thread, and on a queue of `device`.
  void add(TraceEvent event, double start, double seconds);
  void add(TraceEvent event, double start, double seconds, const void* queue, const std::string& device);

  /// Stops recording, and gives up the events as JSON in Chrome's trace format.
  std::string end();

 private:
  struct Track {
    std::thread::id thread;
    const void* queue = nullptr;
    std::string device;

    bool operator==(const Track&) const = default;
  };
  struct Placed {
    TraceEvent event;
    double start;
    double seconds;
    size_t track;
  };

  void add_to(const Track& track, Placed placed);

  const Stopwatch clock_;
  std::atomic<bool> has_ended_ = false;
  std::mutex mutex_;
  std::vector<Track> tracks_;
  std::vector<Placed> events_;
  uint64_t dropped_ = 0;
};

/// Its lifetime is an event on this thread's track. While one lives, the runtime adds what this thread does.
class TraceSpan {
 public:
  TraceSpan(Trace& trace, TraceEvent event);
  TraceSpan(const TraceSpan&) = delete;
  ~TraceSpan();

  /// Null unless this thread is being traced.
  static const TraceSpan* innermost();

  Trace& trace() const { return trace_; }
  const TraceEvent& event() const { return event_; }
  double start() const { return start_; }

 private:
  Trace& trace_;
  TraceEvent event_;
  const TraceSpan* outer_;
  double start_;
};

}  // namespace isorun::runtime
