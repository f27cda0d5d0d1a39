#include <cstdlib>
#include <cstring>

#include "api/core/session.h"
#include "api/core/status.h"
#include "runtime/drivers/inventory.h"

using namespace isorun;

namespace {

/// For isorun_text_free.
char* copy_for_caller(const std::string& text) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

}  // namespace

const char* isorun_version() { return ISORUN_VERSION; }

isorun_status isorun_devices_json(char** json) {
  return api::attempt([&] {
    api::required(json, "json");
    std::vector<runtime::Backend> backends;
    for (const DeviceKind kind : runtime::built_kinds()) backends.push_back(runtime::survey(kind));
    *json = copy_for_caller(runtime::inventory_to_json(backends));
  });
}

isorun_status isorun_passed_over_devices(char** text) {
  return api::attempt([&] {
    api::required(text, "text");
    *text = copy_for_caller(join(runtime::passed_over_devices(), "\n"));
  });
}

isorun_status isorun_session_end_trace(isorun_session* session, char** json) {
  return api::attempt([&] {
    api::required(json, "json");
    runtime::Trace* trace = api::required(session, "session")->options.trace.get();
    if (trace == nullptr) user_error("the session has no trace; call isorun_options_set_trace before making it");
    *json = copy_for_caller(trace->end());
  });
}

void isorun_text_free(char* text) { std::free(text); }
