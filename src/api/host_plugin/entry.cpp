#include "runtime/host_functions/table.h"

/// The only symbol of this library. It is no part of the public API: api/core/host_plugin.cpp of the same build asks.
extern "C" [[gnu::visibility("default")]] isorun::runtime::HostFunctionTable isorun_host_function_table() {
  return isorun::runtime::host_functions::prepare;
}
