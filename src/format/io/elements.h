#pragma once

#include "base/host_tensor.h"

/// Between the ways that files store elements and the way memory does.
namespace isorun::io {

/// Whether a TensorProto holds several elements of this type in a byte.
inline bool is_packed(DType type) { return type != DType::Bool && bit_width(type) < 8; }

/// Gives each of `count` elements of under 8 bits a byte. The first one lies in the lowest bits.
Bytes unpack(const Bytes& packed, DType type, size_t count);
Bytes pack(const Bytes& elements, DType type);

/// Makes Bools 0 or 1, and extends narrower elements from the low bits of their bytes.
Bytes canonical_elements(const Bytes& elements, DType type);

Bytes swap_byte_order(const Bytes& elements, DType type);
Bytes from_column_major(const HostTensor& tensor);

}  // namespace isorun::io
