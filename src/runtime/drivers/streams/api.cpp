#include "runtime/drivers/streams/api.h"

#include "base/error.h"

namespace isorun::runtime::streams {

void Api::check(Result result, std::string_view action) const {
  if (result == kSuccess) return;
  const char* why = nullptr;
  error_string(result, &why);
  device_error("cannot {}: {} ({} error {})", action, why != nullptr ? why : "unknown error", name, result);
}

}  // namespace isorun::runtime::streams
