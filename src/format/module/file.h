#pragma once

#include "base/function_ref.h"
#include "base/output_file.h"
#include "format/module/module.h"

/// The .isorun file. docs/internals/module-format.md describes it.
namespace isorun::module {

/// Whether `file` starts as a module file does.
bool is_module_file(const Bytes& file);

/// Writes `module`, holding only a few weights in memory at a time. Then commits `file`.
/// `progress` is told how many weights are done; its calls do not overlap.
void write_module(const Module& module, OutputFile& file, int threads = 1,
                  FunctionRef<void(size_t done, size_t total)> progress = {});

/// Checks `file` and gives its module, whose weights and code point into it. Weights are not left resident.
/// Throws a UserError, starting with `name`, for a file that is damaged or of another version.
Module read_module(const Bytes& file, const std::string& name, int threads = 1);

/// The same for `file` as mapped from `path`, with Module::require_intact set.
Module read_module_file(const Bytes& file, const std::string& path, int threads = 1);

/// The checksum of a file, or of part of one, that is read piece by piece so as not to become resident.
Hash checksum(const Bytes& bytes);

}  // namespace isorun::module
