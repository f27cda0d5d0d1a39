#include "harness/engines/interruption.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace isorun::harness {

Interruption::Interruption() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // As under nohup.
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  descriptor_ = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
  if (descriptor_ < 0) device_error("cannot watch for signals: {}", std::strerror(errno));
  pthread_sigmask(SIG_BLOCK, &signals, &previous_);
}

Interruption::~Interruption() {
  // The request has been served, and must not end the program once it is unblocked.
  signalfd_siginfo served = {};
  while (read(descriptor_, &served, sizeof served) > 0) {
  }
  close(descriptor_);
  pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

bool Interruption::requested() const {
  pollfd watched = {descriptor_, POLLIN};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace isorun::harness
