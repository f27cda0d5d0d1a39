#include "tools/harness/engines/interruption.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/os/children.h"

namespace isorun::tools::harness {
namespace {

constexpr int kStopSignals[] = {SIGINT, SIGTERM, SIGHUP};

}  // namespace

Interruption::Interruption() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : kStopSignals) {
    // As under nohup.
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  descriptor_ = os::watch_signals(signals);
  if (descriptor_ < 0) device_error("cannot watch for signals: {}", std::strerror(errno));
  pthread_sigmask(SIG_BLOCK, &signals, &previous_);
}

Interruption::~Interruption() {
  // The request has been served, and must not end the program once it is unblocked. Ignoring it discards it.
  for (const int number : kStopSignals) std::signal(number, std::signal(number, SIG_IGN));
  close(descriptor_);
  pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

bool Interruption::requested() const {
  pollfd watched = {descriptor_, POLLIN};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace isorun::tools::harness
