#pragma once

#include <isorun/isorun.h>

#include <span>

#include "api/core/float_mode.h"
#include "base/error.h"

/// The edge of the C API, where pointers are checked and exceptions become statuses.
namespace isorun::api {

/// Thrown when the caller asks to stop. It is no std::exception, so that nothing on the way rewords it.
struct Interrupted {};

/// Records the exception being handled as this thread's last error.
isorun_status status_of_exception() noexcept;

template <typename Action>
isorun_status attempt(const Action& action) noexcept {
  const StandardFloatMode mode;
  try {
    action();
    return ISORUN_OK;
  } catch (...) {
    return status_of_exception();
  }
}

template <typename Pointee>
Pointee* required(Pointee* pointer, const char* name) {
  if (pointer == nullptr) user_error("the argument \"{}\" is NULL", name);
  return pointer;
}

/// An empty array may be NULL.
template <typename Element>
std::span<Element> required(Element* elements, size_t count, const char* name) {
  return {count == 0 ? elements : required(elements, name), count};
}

/// Stores in `*result` a new handle to what `make` gives.
template <typename Object, typename Make>
isorun_status create(Object** result, const Make& make) noexcept {
  return attempt([&] {
    required(result, "result");
    *result = new Object(make());
  });
}

}  // namespace isorun::api
