#include "runtime/device/shared_library.h"

#include "base/error.h"
#include "base/os/program.h"

namespace isorun::runtime {

SharedLibrary::SharedLibrary(std::initializer_list<const char*> names, std::string_view advice) {
  std::string cause;
  for (const char* name : names) {
    std::string failure;
    handle_ = os::open_library(name, failure);
    name_ = name;
    if (handle_ != nullptr) return;
    if (cause.empty()) cause = failure;
  }
  device_error("{}; {}", cause, advice);
}

void* SharedLibrary::find(const char* symbol) const { return os::find_symbol(handle_, symbol); }

void* SharedLibrary::require(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) device_error("{} has no function {}; install a newer driver", name_, symbol);
  return address;
}

}  // namespace isorun::runtime
