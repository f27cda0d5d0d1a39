#pragma once

#include <sys/types.h>

#include <chrono>
#include <vector>

#include "tools/harness/engines/interruption.h"
#include "tools/protocol/stream.h"

namespace isorun::tools::harness {

using Deadline = std::chrono::steady_clock::time_point;

Deadline deadline_in(double seconds);

struct TimedOut {};

struct CommandLine {
  std::vector<std::string> words;
  /// NAME=VALUE, besides this program's own environment.
  std::vector<std::string> environment;
};

/// A child process, as a stream to its standard input and from its standard output. Waiting may throw TimedOut or
/// Interrupted. The child and its descendants are killed when this is destroyed, and the child also when the thread
/// that made this ends in any way.
class Process final : public protocol::Stream {
 public:
  Process(const CommandLine& command, const Interruption& interruption);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() override;

  void set_deadline(Deadline deadline) { deadline_ = deadline; }
  void write(std::span<const std::byte> bytes) override;

  /// A paused child takes no processor time, even if it has threads that spin while they wait.
  void set_paused(bool is_paused) const;

  /// After Closed: "was killed by signal 11 (Segmentation fault)" or "exited with status 1".
  std::string fate();
  /// After `fate`: whether it exited with status 0.
  bool has_succeeded() const;

  /// The last lines of its standard error since the previous call.
  std::string take_errors();

 private:
  size_t read_some(std::span<std::byte> bytes) override;
  void wait_for(short event);
  void collect_errors();

  const Interruption& interruption_;
  pid_t id_ = -1;
  int channel_ = -1;
  int error_pipe_ = -1;
  std::string errors_;
  Deadline deadline_;
};

}  // namespace isorun::tools::harness
