#pragma once

#include <cfenv>
#include <optional>

namespace isorun::api {

/// While it lasts, this thread rounds to nearest and keeps subnormals, and so do the threads that it starts. A program,
/// or any library that it loads, may have chosen otherwise.
class StandardFloatMode {
 public:
  StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode();

 private:
  std::optional<std::fenv_t> callers_;
};

}  // namespace isorun::api
