#pragma once

#include "runtime/device/host_function.h"

/// Each of these prepares the host function of its name. The table sees to the number of attributes and operands.
namespace isorun::runtime::host_functions {

using Attributes = std::span<const std::string>;
using Operands = std::span<const HostTensor>;
using Results = std::vector<HostTensor>;

HostFunction text_concat(Attributes attributes);
HostFunction text_find(Attributes attributes);
HostFunction text_match(Attributes attributes);
HostFunction text_normalize(Attributes attributes);
HostFunction text_split(Attributes attributes);
HostFunction text_tokenize(Attributes attributes);

HostFunction text_format(Attributes attributes);
HostFunction text_parse(Attributes attributes);

HostFunction image_decode(Attributes attributes);

template <typename Element>
HostTensor make_tensor(DType type, std::vector<int64_t> shape, const std::vector<Element>& elements) {
  return {type, std::move(shape), Bytes::copy_of(std::as_bytes(std::span(elements)))};
}

}  // namespace isorun::runtime::host_functions
