#pragma once

#include <optional>
#include "runtime/session/buffer.h"

namespace isorun::runtime {

/// `message` with each "{}" replaced by the next of `values`.
std::string fill_in(std::string message, std::span<const std::string> values);

/// A run's fault flags (base/fault_flag.h). Where the device has memory that the host can read in place, a run that
/// raises none pays nothing but a glance at each. Only there may a `queue` be null.
class FaultFlags {
 public:
  FaultFlags(const module::Executable& executable, Device& device, Queue& queue);

  /// Flag number `number`, which is watched until it is found lowered. `message` must last as long.
  Buffer watch(int32_t number, const std::string& message, std::span<const int64_t> shown);
  bool is_watching() const { return !watched_.empty(); }

  /// The message of the first watched flag that has been raised. The run's work must be done, as for `lower_all`.
  std::optional<std::string> find_fault(Queue* queue);
  void lower_all(Queue* queue);

 private:
  struct Flag {
    /// Null while it is not watched.
    const std::string* message = nullptr;
    std::vector<int64_t> shown;
  };

  void stop_watching();

  std::vector<Flag> flags_;
  std::vector<int32_t> watched_;
  std::shared_ptr<Memory> memory_;
};

}  // namespace isorun::runtime
