#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>

namespace isorun::tools::protocol {

/// The other side has gone.
class Closed : public std::runtime_error {
 public:
  Closed() : std::runtime_error("the connection is closed") {}
};

/// A two-way connection. Reading past its end, or writing after it, throws Closed.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void write(std::span<const std::byte> bytes) = 0;
  void read(std::span<std::byte> bytes);
  /// The next line, without its end.
  std::string read_line();

 private:
  /// Waits for at least one byte, and says how many came.
  virtual size_t read_some(std::span<std::byte> bytes) = 0;

  /// Read, but not yet asked for.
  std::string ahead_;
};

}  // namespace isorun::tools::protocol
