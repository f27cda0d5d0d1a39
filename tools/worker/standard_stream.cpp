#include "base/os/standard_streams.h"
#include "tools/worker/worker.h"

namespace isorun::tools::worker {
namespace {

/// What a driver prints goes to standard error, so that it cannot pass for a reply.
class StandardStream final : public protocol::Stream {
 public:
  /// The harness cannot kill a worker on another machine, so this ends it when no one is listening any more.
  StandardStream() { channel_.exit_on_hangup(); }

  void write(std::span<const std::byte> bytes) override {
    while (!bytes.empty()) bytes = bytes.subspan(unless_closed(channel_.write_some(bytes)));
  }

 private:
  size_t read_some(std::span<std::byte> bytes) override { return unless_closed(channel_.read_some(bytes)); }

  static size_t unless_closed(size_t count) {
    if (count == 0) throw protocol::Closed();
    return count;
  }

  os::ParentChannel channel_;
};

}  // namespace

void serve(Compiler compiler, runtime::HostFunctionTable host_functions) {
  StandardStream stream;
  serve(stream, compiler, host_functions);
}

}  // namespace isorun::tools::worker
