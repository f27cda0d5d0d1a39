#include "api/core/status.h"

namespace isorun::api {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = "";

isorun_status fail(isorun_status status, const char* message) noexcept {
  try {
    last_error = last_message.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

}  // namespace

isorun_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const Interrupted&) {
    return fail(ISORUN_INTERRUPTED, "interrupted");
  } catch (const UserError& error) {
    return fail(ISORUN_INVALID, error.what());
  } catch (const DeviceError& error) {
    return fail(ISORUN_DEVICE_FAILED, error.what());
  } catch (const std::bad_alloc&) {
    return fail(ISORUN_DEVICE_FAILED, "out of memory");
  } catch (const std::exception& error) {
    return fail(ISORUN_INTERNAL, error.what());
  } catch (...) {
    return fail(ISORUN_INTERNAL, "an exception of unknown type");
  }
}

}  // namespace isorun::api

const char* isorun_last_error() { return isorun::api::last_error; }
