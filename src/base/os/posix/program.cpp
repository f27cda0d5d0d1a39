#include "base/os/program.h"

#include <dlfcn.h>
#include <unistd.h>

#include <pthread.h>
#include <atomic>
#include <random>

namespace isorun::os {

int process_id() {
  // Each run asks several times, and a system call is slow in a sandbox.
  static std::atomic<int> id = getpid();
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { id = getpid(); });
  return id.load(std::memory_order_relaxed);
}

uint64_t random_seed() {
  std::random_device source;
  const uint64_t high = source();
  return high << 32 | source();
}

void* find_symbol(void* library, const char* symbol) { return dlsym(library, symbol); }

}  // namespace isorun::os
