#include "runtime/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace isorun::runtime {

SharedLibrary::SharedLibrary(std::initializer_list<const char*> names, std::string_view advice) {
  std::string cause;
  for (const char* name : names) {
    handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    name_ = name;
    if (handle_ != nullptr) return;
    if (cause.empty()) cause = dlerror();
  }
  device_error("{}; {}", cause, advice);
}

void* SharedLibrary::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* SharedLibrary::require(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) device_error("{} has no function {}; install a newer driver", name_, symbol);
  return address;
}

}  // namespace isorun::runtime
