#include "base/os/program.h"

#include <dlfcn.h>
#include <unistd.h>

#include <random>

namespace isorun::os {

int process_id() { return getpid(); }

uint64_t random_seed() {
  std::random_device source;
  const uint64_t high = source();
  return high << 32 | source();
}

void* find_symbol(void* library, const char* symbol) { return dlsym(library, symbol); }

}  // namespace isorun::os
