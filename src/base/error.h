#pragma once

#include <stdexcept>

#include "base/format.h"

namespace isorun {

/// Bad usage, or an invalid or unsupported model or input. Exit code 2.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A device is missing, has failed or is out of memory. Exit code 3.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bug in isorun. Exit code 4.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

template <typename... Args>
[[noreturn]] void user_error(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw UserError(format_arguments(pattern, fmt::make_format_args(arguments...)));
}

template <typename... Args>
[[noreturn]] void device_error(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw DeviceError(format_arguments(pattern, fmt::make_format_args(arguments...)));
}

template <typename... Args>
[[noreturn]] void internal_error(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw InternalError(format_arguments(pattern, fmt::make_format_args(arguments...)));
}

}  // namespace isorun

/// States an invariant. It is checked in every build.
#define ISORUN_ASSERT(condition)      \
  ((condition) ? static_cast<void>(0) \
               : ::isorun::internal_error("{}:{}: {} is false", __FILE_NAME__, __LINE__, #condition))
