#pragma once

#include <optional>
#include <string>

#include "base/host_tensor.h"

/// Between tensors of UTF-8 strings and NumPy's arrays of `str`. Those are held here as U32 tensors with one more,
/// last, dimension: each string's code points, then zeros.
namespace isorun::io {

HostTensor text_from_code_points(const HostTensor& points);
/// Nothing if a string is not UTF-8.
std::optional<HostTensor> to_code_points(const HostTensor& text);

}  // namespace isorun::io
