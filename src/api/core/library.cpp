#include <cstdlib>
#include <cstring>

#include "api/core/status.h"
#include "runtime/drivers/inventory.h"

using namespace isorun;

const char* isorun_version() { return ISORUN_VERSION; }

isorun_status isorun_devices_json(char** json) {
  return api::attempt([&] {
    api::required(json, "json");
    std::vector<runtime::Backend> backends;
    for (const DeviceKind kind : runtime::built_kinds()) backends.push_back(runtime::survey(kind));
    char* text = strdup(runtime::inventory_to_json(backends).c_str());
    if (text == nullptr) throw std::bad_alloc();
    *json = text;
  });
}

void isorun_text_free(char* text) { std::free(text); }
