#pragma once

#include <csignal>

namespace isorun::tools::harness {

/// Thrown in place of waiting, once the user has asked to stop.
struct Interrupted {};

/// While it lives, SIGINT, SIGTERM and SIGHUP do not end the program but make `descriptor` readable, for good and for
/// every thread. Make it before starting any thread.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  int descriptor() const { return descriptor_; }
  bool requested() const;

 private:
  sigset_t previous_ = {};
  int descriptor_ = -1;
};

}  // namespace isorun::tools::harness
