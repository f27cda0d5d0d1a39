#pragma once

#include <vector>

#include "format/module/module.h"

namespace isorun::runtime {

/// The totals of one launch or host call over a run. The pointers last as long as the module.
struct LaunchProfile {
  const module::Launch* launch = nullptr;
  const module::KernelInfo* kernel = nullptr;
  int64_t calls = 0;
  /// Workgroups, or tasks on a CPU.
  int64_t groups = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  /// If set, `launch` and `kernel` are null.
  const module::HostCall* host_call = nullptr;

  const std::string& name() const { return host_call != nullptr ? host_call->function : kernel->name; }
  const std::vector<int32_t>& origins() const { return host_call != nullptr ? host_call->origins : launch->origins; }
};

/// The launches that ran, in the program's order, and then the host calls.
using Profile = std::vector<LaunchProfile>;

}  // namespace isorun::runtime
