#pragma once

#include <atomic>
#include <string>

namespace isorun::tools::harness::bench {

/// A temporary folder, which goes with all that it holds when this does. Any thread may use it.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  /// A path in it that has not been given before.
  std::string new_path(std::string_view name);

 private:
  std::string folder_;
  std::atomic<int> count_ = 0;
};

}  // namespace isorun::tools::harness::bench
