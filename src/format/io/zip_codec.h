#pragma once

#include <cstdint>

#include "base/bytes.h"

/// What ZIP archives need of zlib. A runtime for another machine may be built without it.
namespace isorun::io {

/// The CRC-32 of `bytes`, where those before them had the one given.
uint32_t crc(std::span<const std::byte> bytes, uint32_t before = 0);

/// Throws a UserError if `deflated` does not hold `size` bytes, or if this build has no zlib.
Bytes inflated(const Bytes& deflated, uint64_t size);

}  // namespace isorun::io
