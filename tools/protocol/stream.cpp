#include "tools/protocol/stream.h"

#include <array>

namespace isorun::tools::protocol {

void Stream::read(std::span<std::byte> bytes) {
  size_t done = ahead_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
  ahead_.erase(0, done);
  while (done < bytes.size()) done += read_some(bytes.subspan(done));
}

std::string Stream::read_line() {
  size_t end = ahead_.find('\n');
  while (end == std::string::npos) {
    std::array<char, 1 << 14> piece;
    const size_t searched = ahead_.size();
    ahead_.append(piece.data(), read_some(std::as_writable_bytes(std::span(piece))));
    end = ahead_.find('\n', searched);
  }
  std::string line = ahead_.substr(0, end);
  ahead_.erase(0, end + 1);
  return line;
}

}  // namespace isorun::tools::protocol
