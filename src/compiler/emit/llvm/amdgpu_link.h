#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace isorun::compiler::emit {

/// Makes the back end's relocatable `object` a code object that ROCm loads: a shared library that exports each kernel
/// and its descriptor, and has no relocations left. Its section table ends the file. Throws an InternalError if the
/// object imports a symbol, or has anything but code, descriptors and metadata to load.
std::vector<std::byte> link_code_object(std::span<const std::byte> object);

}  // namespace isorun::compiler::emit
