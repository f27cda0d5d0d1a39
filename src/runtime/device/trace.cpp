#include "runtime/device/trace.h"

#include <algorithm>
#include <utility>

#include "base/json.h"

namespace isorun::runtime {
namespace {

thread_local const TraceSpan* innermost_span = nullptr;

/// Rounded to the nanosecond, which is what viewers keep.
double microseconds(double seconds) { return std::round(seconds * 1e9) / 1e3; }

}  // namespace

void Trace::add(TraceEvent event, double start, double seconds) {
  add_to({.thread = std::this_thread::get_id()}, {std::move(event), start, seconds});
}

void Trace::add(TraceEvent event, double start, double seconds, const void* queue, const std::string& device) {
  add_to({.queue = queue, .device = device}, {std::move(event), start, seconds});
}

void Trace::add_to(const Track& track, Placed placed) {
  const std::lock_guard lock(mutex_);
  if (has_ended_) return;
  if (events_.size() == kMostEvents) {
    ++dropped_;
    return;
  }
  placed.track = std::ranges::find(tracks_, track) - tracks_.begin();
  if (placed.track == tracks_.size()) tracks_.push_back(track);
  events_.push_back(std::move(placed));
}

std::string Trace::end() {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  // One event at a time, since a tree of them all would take many times the memory.
  std::string text = "[\n";
  const auto append = [&](const char* phase, const std::string& name, size_t track, Json event) {
    event.update({{"ph", phase}, {"name", name}, {"pid", 1}, {"tid", track + 1}});
    text += (text.size() > 2 ? ",\n" : "") + event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  const auto label = [&](const char* kind, size_t track, const std::string& name) {
    append("M", kind, track, {{"args", {{"name", name}}}});
  };
  label("process_name", 0, dropped_ == 0 ? "isorun" : format("isorun, without the last {} events", dropped_));
  int threads = 0;
  int queues = 0;
  for (size_t i = 0; i < tracks_.size(); ++i) {
    const Track& track = tracks_[i];
    label("thread_name", i,
          track.queue == nullptr ? format("thread {}", threads++) : format("{} queue {}", track.device, queues++));
  }
  std::ranges::stable_sort(events_, {}, &Placed::start);
  for (const auto& [event, start, seconds, track] : std::exchange(events_, {})) {
    Json arguments = Json::object();
    if (!event.nodes.empty()) arguments["nodes"] = event.nodes;
    if (event.bytes != 0) arguments["bytes"] = event.bytes;
    if (event.flops != 0) arguments["flops"] = event.flops;
    append("X", event.name, track,
           {{"cat", event.category}, {"ts", microseconds(start)}, {"dur", microseconds(seconds)}, {"args", arguments}});
  }
  return text + "\n]\n";
}

TraceSpan::TraceSpan(Trace& trace, TraceEvent event)
    : trace_(trace), event_(std::move(event)), outer_(std::exchange(innermost_span, this)), start_(trace.now()) {}

TraceSpan::~TraceSpan() {
  innermost_span = outer_;
  try {
    trace_.add(std::move(event_), start_, trace_.now() - start_);
  } catch (const std::bad_alloc&) {
    // The run itself may still succeed.
  }
}

const TraceSpan* TraceSpan::innermost() { return innermost_span; }

}  // namespace isorun::runtime
