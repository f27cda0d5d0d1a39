// isorun-rt with no operating system: a worker for `isorun check` and `bench`, reached through a debugger's or an
// emulator's semihosting.
extern "C" {
#include <semihost.h>
}

#include "tools/worker/worker.h"

namespace {

using isorun::tools::protocol::Closed;

/// Semihosting's calls give the number of bytes that they did not move.
class Console final : public isorun::tools::protocol::Stream {
 public:
  void write(std::span<const std::byte> bytes) override {
    while (!bytes.empty()) {
      const size_t left = sys_semihost_write(output_, bytes.data(), bytes.size());
      if (left >= bytes.size()) throw Closed();
      bytes = bytes.last(left);
    }
  }

 private:
  size_t read_some(std::span<std::byte> bytes) override {
    const size_t left = sys_semihost_read(input_, bytes.data(), bytes.size());
    if (left >= bytes.size()) throw Closed();
    return bytes.size() - left;
  }

  int input_ = sys_semihost_open(":tt", SH_OPEN_R_B);
  int output_ = sys_semihost_open(":tt", SH_OPEN_W_B);
};

}  // namespace

int main() {
  Console console;
  isorun::tools::worker::serve(console, nullptr, nullptr);
  return 0;
}
