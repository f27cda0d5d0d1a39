#pragma once

#include "runtime/session/buffer.h"

namespace isorun::runtime {

/// `message` with each "{}" replaced by the next of `values`.
std::string fill_in(std::string message, std::span<const std::string> values);

/// The fault flags of a session (base/fault_flag.h). Where the device has memory that the host can read in place, a run
/// that raises none pays nothing but a glance at each.
class FaultFlags {
 public:
  /// `queue` must outlive every call.
  FaultFlags(const module::Executable& executable, Device& device, Queue& queue);

  /// Flag number `number`, which is watched until the next `check`. `message` must last as long.
  Buffer watch(int32_t number, const std::string& message, std::span<const int64_t> shown);
  bool is_watching() const { return !watched_.empty(); }

  /// Throws a UserError for the first watched flag that has been raised. The queue must be idle, as for `lower_all`.
  void check();
  void lower_all();

 private:
  struct Flag {
    /// Null while it is not watched.
    const std::string* message = nullptr;
    std::vector<int64_t> shown;
  };

  void stop_watching();

  Queue& queue_;
  std::vector<Flag> flags_;
  std::vector<int32_t> watched_;
  std::shared_ptr<Memory> memory_;
};

}  // namespace isorun::runtime
