#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

/// The running program, and the libraries that it opens.
namespace isorun::os {

/// Changes in the child of a fork.
int process_id();

/// Differs from call to call, and from process to process.
uint64_t random_seed();

/// The absolute path of the running executable.
std::string program_path();

/// The linker's digest of the program or library that holds this code; empty if it has none.
std::span<const std::byte> build_id();

/// Opens a shared library for good. `name` is spelled as on Linux, "libvulkan.so.1", and each system looks for its own
/// form of that. On failure it gives null and sets `cause`.
void* open_library(const char* name, std::string& cause);

/// Null if the library has no such symbol.
void* find_symbol(void* library, const char* symbol);

}  // namespace isorun::os
