#include "api/core/float_mode.h"

#include <limits>

namespace isorun::api {
namespace {

/// Trying it out is much quicker than reading the whole environment.
bool is_standard() {
  const volatile float least = std::numeric_limits<float>::denorm_min();
  const volatile float one = 1;
  constexpr float kTiny = 0x1p-30F;
  return least + least > 0 && one + kTiny == one - kTiny;
}

}  // namespace

StandardFloatMode::StandardFloatMode() {
  if (is_standard()) return;
  std::fegetenv(&callers_.emplace());
  std::fesetenv(FE_DFL_ENV);
}

StandardFloatMode::~StandardFloatMode() {
  if (callers_) std::fesetenv(&*callers_);
}

}  // namespace isorun::api
