#pragma once

#include <vector>

#include "module/module.h"

namespace isorun::runtime {

/// The totals of one launch instruction over a run. The pointers last as long as the module.
struct LaunchProfile {
  const module::Launch* launch = nullptr;
  const module::KernelInfo* kernel = nullptr;
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
};

/// The launches that ran, in the program's order.
using Profile = std::vector<LaunchProfile>;

}  // namespace isorun::runtime
