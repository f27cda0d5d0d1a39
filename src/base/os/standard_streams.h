#pragma once

#include <cstddef>
#include <span>

namespace isorun::os {

bool standard_error_is_terminal();

/// Makes a write past the limit on file sizes fail, where it would end the process.
void survive_file_size_limit();

/// Standard input and output as a channel to the process that started this one. Whatever else prints to standard
/// output goes to standard error instead.
class ParentChannel {
 public:
  ParentChannel();

  /// These give how many bytes they moved, which is 0 once the other end has closed.
  size_t read_some(std::span<std::byte> bytes) const;
  size_t write_some(std::span<const std::byte> bytes) const;

  /// Ends the process, whatever it is doing, once nothing is listening.
  void exit_on_hangup() const;

 private:
  int output_;
};

}  // namespace isorun::os
