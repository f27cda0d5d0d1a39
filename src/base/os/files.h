#pragma once

#include <cstdint>
#include <string>

struct stat;

/// The few things about files that POSIX systems do differently.
namespace isorun::os {

/// Opens a file with no name for writing, which a killed process cannot leave behind. -1 where there is no such thing.
int open_unnamed(const std::string& folder, int mode);

/// Gives a file from `open_unnamed` a name that is not in use. On failure errno has the cause.
bool name_unnamed(int file, const std::string& path);

int64_t modified_nanoseconds(const struct stat& status);
int64_t changed_nanoseconds(const struct stat& status);

}  // namespace isorun::os
