#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <thread>

#include "tools/worker/worker.h"

namespace isorun::tools::worker {
namespace {

/// Standard input and output. What a driver prints goes to standard error instead, so that it cannot pass for a reply.
class StandardStream final : public protocol::Stream {
 public:
  StandardStream() : output_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) { dup2(STDERR_FILENO, STDOUT_FILENO); }

  /// Ends the program, even in the middle of a case, when no one is listening any more. The harness cannot kill a
  /// worker on another machine.
  void exit_on_hangup() const {
    std::thread([output = output_] {
      pollfd watched = {output, 0};
      while (poll(&watched, 1, -1) < 0 && errno == EINTR) {
      }
      _exit(EXIT_SUCCESS);
    }).detach();
  }

  void write(std::span<const std::byte> bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = ::write(output_, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) throw protocol::Closed();
      if (count > 0) bytes = bytes.subspan(count);
    }
  }

 private:
  size_t read_some(std::span<std::byte> bytes) override {
    while (true) {
      const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
      if (count > 0) return count;
      if (count == 0 || errno != EINTR) throw protocol::Closed();
    }
  }

  int output_;
};

}  // namespace

void serve(Compiler compiler, runtime::HostFunctionTable host_functions) {
  StandardStream stream;
  stream.exit_on_hangup();
  serve(stream, compiler, host_functions);
}

}  // namespace isorun::tools::worker
