#include "compiler/import/common/parameters.h"

#include <algorithm>

namespace isorun::compiler::import {

bool is_weight(const tensor::Constant& data, const std::vector<int64_t>& shape, const Options& options) {
  // Smaller tensors of bytes are zero points and tables, which passes look into.
  constexpr int64_t kLeastQuantizedElements = int64_t{1} << 16;
  const DType type = data.type();
  if (bit_width(type) < 8 || (options.keeps_filters && shape.size() >= 4)) return false;
  return is_float(type) ? data.elements() > 1 : bit_width(type) == 8 && data.elements() >= kLeastQuantizedElements;
}

bool will_be_replaced(std::string_view name, const tensor::Constant& data, const std::vector<int64_t>& shape,
                      const Options& options) {
  const auto found = options.given_weights.find(name);
  if (found == options.given_weights.end() || data.elements() == 0) return false;
  const std::optional<HostTensor>& given = found->second;
  return !given || (given->type == data.type() && given->shape == shape &&
                    !std::ranges::equal(given->bytes.span(), data.stored_bytes().span()));
}

bool binds_at_load(uint64_t bytes, const Options& options) {
  return options.binding == Binding::All || (options.binding == Binding::IfLarge && bytes >= kLargeModelBytes);
}

}  // namespace isorun::compiler::import
