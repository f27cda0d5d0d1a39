#include "base/os/standard_streams.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <thread>

namespace isorun::os {
namespace {

size_t retry_if_interrupted(const auto& transfer) {
  while (true) {
    const ssize_t count = transfer();
    if (count >= 0) return count;
    if (errno != EINTR) return 0;
  }
}

}  // namespace

bool standard_error_is_terminal() { return isatty(STDERR_FILENO) != 0; }

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

ParentChannel::ParentChannel() : output_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

size_t ParentChannel::read_some(std::span<std::byte> bytes) const {
  return retry_if_interrupted([&] { return read(STDIN_FILENO, bytes.data(), bytes.size()); });
}

size_t ParentChannel::write_some(std::span<const std::byte> bytes) const {
  return retry_if_interrupted([&] { return write(output_, bytes.data(), bytes.size()); });
}

void ParentChannel::exit_on_hangup() const {
  std::thread([output = output_] {
    pollfd watched = {output, 0};
    retry_if_interrupted([&] { return poll(&watched, 1, -1); });
    _exit(EXIT_SUCCESS);
  }).detach();
}

}  // namespace isorun::os
