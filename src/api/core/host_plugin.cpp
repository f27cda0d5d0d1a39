#include "api/core/host_plugin.h"

#include "runtime/device/shared_library.h"

namespace isorun::api {

runtime::HostFunction prepare_host_function(std::string_view name, std::span<const std::string> attributes) {
  const runtime::SharedLibrary library(
      {"libisorun-host-" ISORUN_VERSION ".so"},
      "operators on strings and encoded images need isorun's host library, with the system's RE2, utf8proc, libjpeg, "
      "libpng, libtiff, libwebp and OpenJPEG; install what is missing");
  runtime::HostFunctionTable (*table)() = nullptr;
  library.bind(table, "isorun_host_function_table");
  return table()(name, attributes);
}

}  // namespace isorun::api
