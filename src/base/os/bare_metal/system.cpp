// What the runtime asks of an operating system, where there is none: one thread, a heap, and no files.
// clang-format off: picolibc's <malloc.h> agrees with <stdlib.h> only if it comes second.
#include <cstdlib>
#include <cstring>
#include <malloc.h>
// clang-format on

#include <chrono>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file_watch.h"
#include "base/os/file_status.h"
#include "base/os/machine.h"
#include "base/os/memory.h"
#include "base/os/program.h"
#include "base/output_file.h"
#include "base/parallel.h"
#include "base/work.h"

// From picolibc's linker script.
extern "C" char __heap_start[], __heap_end[];

namespace isorun {
namespace {

[[noreturn]] void refuse_file(const std::string& path) { user_error("{}: this runtime has no files", path); }

}  // namespace

Bytes map_file(const std::string& path) { refuse_file(path); }

FileWatch::FileWatch(const std::string& path) { refuse_file(path); }
FileWatch::~FileWatch() = default;
FileWatch::Stamp FileWatch::stamp() const { return {}; }

OutputFile::OutputFile(std::string path, Access /*access*/) { refuse_file(path); }
OutputFile::~OutputFile() = default;
void OutputFile::append(std::span<const std::byte>) { refuse_file(path_); }
void OutputFile::write_at(uint64_t, std::span<const std::byte>) const { refuse_file(path_); }
void OutputFile::commit() { refuse_file(path_); }

void WorkMeter::report() {}
WorkMeter::Scope::Scope(WorkMeter* /*meter*/, bool /*is_owner*/) {}
WorkMeter::Scope::~Scope() = default;

void parallel_for(size_t count, int /*threads*/, FunctionRef<void(size_t)> task) {
  for (size_t i = 0; i < count; ++i) task(i);
}

namespace os {

std::optional<FileStatus> file_status(const std::string& /*path*/) { return std::nullopt; }

int usable_cpus() { return 1; }
uint64_t memory_limit() { return __heap_end - __heap_start; }
uint64_t peak_resident_bytes() { return mallinfo().arena; }
int64_t cache_bytes(int /*level*/) { return 0; }
std::string architecture() { return "riscv32"; }
bool pin_to_cores(std::span<const int> cores) { return cores.size() == 1 && cores[0] == 0; }
int process_id() { return 0; }
/// The clock is the only thing here that varies.
uint64_t random_seed() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

std::shared_ptr<void> map_pages(size_t size) {
  // RISC-V's code does not count in pages, so it needs no more alignment than tensors do.
  constexpr size_t kAlignment = 64;
  return {memalign(kAlignment, size), [](void* start) { free(start); }};
}

std::shared_ptr<std::byte> map_code(std::span<const std::byte> code) {
  const std::shared_ptr<void> copy = map_pages(code.size());
  if (copy == nullptr) device_error("out of memory: cannot allocate {} bytes for native code", code.size());
  std::memcpy(copy.get(), code.data(), code.size());
  asm volatile("fence.i" ::: "memory");
  return std::static_pointer_cast<std::byte>(copy);
}

void evict_pages(std::span<const std::byte>) {}

void* open_library(const char* name, std::string& cause) {
  cause = format("{}: this runtime cannot open libraries", name);
  return nullptr;
}

void* find_symbol(void* /*library*/, const char* /*symbol*/) { return nullptr; }

}  // namespace os
}  // namespace isorun
