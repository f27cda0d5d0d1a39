#include "tools/harness/engines/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <optional>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/os/children.h"

namespace isorun::tools::harness {
namespace {

using namespace std::chrono_literals;

constexpr size_t kKeptErrorBytes = 2000;
constexpr int kCannotStart = 127;
/// How often a wait looks whether the child has died while a descendant keeps its output open.
constexpr auto kLongestPoll = 500ms;
constexpr double kSecondsToExit = 2;

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  return pointers;
}

/// Runs between fork and exec, so it may not allocate.
[[noreturn]] void become(char* const* words, char* const* environment, pid_t parent, int channel, int errors) {
  // In a session of its own, the child hears nothing of Ctrl-C, and can be killed with all that it starts.
  setsid();
  os::die_with_parent();
  if (getppid() != parent) _exit(kCannotStart);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(channel, STDIN_FILENO);
  dup2(channel, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
  os::replace_program(words, environment);
  for (const char* text : {"cannot start ", static_cast<const char*>(words[0])}) {
    if (::write(STDERR_FILENO, text, std::strlen(text)) < 0) break;
  }
  _exit(kCannotStart);
}

/// How the child ended, if it has. It is left unreaped, so that its id stays its own.
std::optional<siginfo_t> ending_of(pid_t id) {
  siginfo_t info = {};
  waitid(P_PID, id, &info, WEXITED | WNOHANG | WNOWAIT);
  // macOS also reports a child that is only paused.
  return info.si_pid == 0 || info.si_code == CLD_STOPPED ? std::nullopt : std::optional(info);
}

}  // namespace

Deadline deadline_in(double seconds) {
  return std::chrono::steady_clock::now() +
         std::chrono::duration_cast<Deadline::duration>(std::chrono::duration<double>(seconds));
}

Process::Process(const CommandLine& command, const Interruption& interruption) : interruption_(interruption) {
  std::vector<char*> words = pointers_to(command.words);
  words.push_back(nullptr);
  std::vector<char*> environment = pointers_to(command.environment);
  for (char** variable = os::environment(); *variable != nullptr; ++variable) environment.push_back(*variable);
  environment.push_back(nullptr);

  // A socket rather than pipes, since writing to one that is closed need not raise SIGPIPE.
  std::array<int, 2> channel = {-1, -1};
  std::array<int, 2> errors = {-1, -1};
  const pid_t parent = getpid();
  if (os::open_socket_pair(channel) && os::open_pipe(errors)) id_ = fork();
  if (id_ == 0) become(words.data(), environment.data(), parent, channel[1], errors[1]);
  if (id_ < 0) {
    const int cause = errno;
    for (const int descriptor : {channel[0], channel[1], errors[0], errors[1]}) close(descriptor);
    device_error("cannot start a worker: {}", std::strerror(cause));
  }
  close(channel[1]);
  close(errors[1]);
  channel_ = channel[0];
  error_pipe_ = errors[0];
  fcntl(error_pipe_, F_SETFL, O_NONBLOCK);
}

Process::~Process() {
  close(channel_);
  // The child may not have made its group yet.
  kill(id_, SIGKILL);
  kill(-id_, SIGKILL);
  waitpid(id_, nullptr, 0);
  if (error_pipe_ >= 0) close(error_pipe_);
}

void Process::set_paused(bool is_paused) const { kill(id_, is_paused ? SIGSTOP : SIGCONT); }

void Process::collect_errors() {
  if (error_pipe_ < 0) return;
  std::array<char, 1 << 16> piece;
  const ssize_t count = ::read(error_pipe_, piece.data(), piece.size());
  if (count == 0) close(std::exchange(error_pipe_, -1));
  if (count > 0) errors_.append(piece.data(), count);
  if (errors_.size() > kKeptErrorBytes) errors_.erase(0, errors_.size() - kKeptErrorBytes);
}

void Process::wait_for(short event) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - std::chrono::steady_clock::now());
    if (left <= 0ms) throw TimedOut();
    std::array<pollfd, 3> watched = {{{interruption_.descriptor(), POLLIN}, {error_pipe_, POLLIN}, {channel_, event}}};
    const bool has_ended = ending_of(id_).has_value();
    poll(watched.data(), watched.size(), has_ended ? 0 : static_cast<int>(std::min(left, kLongestPoll).count()));
    if (watched[0].revents != 0) throw Interrupted();
    if (watched[1].revents != 0) collect_errors();
    if (watched[2].revents != 0) return;
    if (has_ended) throw protocol::Closed();
  }
}

void Process::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    wait_for(POLLOUT);
    const ssize_t count = send(channel_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN && errno != EINTR) throw protocol::Closed();
    if (count > 0) bytes = bytes.subspan(count);
  }
}

size_t Process::read_some(std::span<std::byte> bytes) {
  while (true) {
    wait_for(POLLIN);
    const ssize_t count = recv(channel_, bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count > 0) return count;
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) throw protocol::Closed();
  }
}

std::string Process::fate() {
  for (const Deadline end = deadline_in(kSecondsToExit); std::chrono::steady_clock::now() < end;) {
    if (const std::optional<siginfo_t> ending = ending_of(id_)) {
      if (ending->si_code == CLD_EXITED) return format("exited with status {}", ending->si_status);
      return format("was killed by signal {} ({})", ending->si_status, strsignal(ending->si_status));
    }
    collect_errors();
    std::this_thread::sleep_for(5ms);
  }
  return "closed its output";
}

bool Process::has_succeeded() const {
  const std::optional<siginfo_t> ending = ending_of(id_);
  return ending && ending->si_code == CLD_EXITED && ending->si_status == 0;
}

std::string Process::take_errors() {
  collect_errors();
  errors_.erase(errors_.find_last_not_of(" \n\r") + 1);
  return std::exchange(errors_, "");
}

}  // namespace isorun::tools::harness
