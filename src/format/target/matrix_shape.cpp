#include "format/target/matrix_shape.h"

#include <charconv>

#include "base/format.h"

namespace isorun {
namespace {

std::string prefix_of(DType factors) { return format("cooperative-{}-", to_string(factors)); }

/// Takes a number, and the letter after it, from the front of `text`. 0 if there is none.
int take_size(std::string_view& text) {
  int size = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), size).ptr;
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return size;
}

}  // namespace

std::string cooperative_feature(DType factors, const MatrixShape& shape) {
  return format("{}{}x{}x{}", prefix_of(factors), shape.rows, shape.columns, shape.depth);
}

std::optional<MatrixShape> cooperative_shape(const Target& target, DType factors) {
  const std::string prefix = prefix_of(factors);
  for (std::string_view name : target.features) {
    if (!name.starts_with(prefix)) continue;
    name.remove_prefix(prefix.size());
    const MatrixShape shape{take_size(name), take_size(name), take_size(name)};
    if (shape.rows > 0 && shape.columns > 0 && shape.depth > 0) return shape;
  }
  return std::nullopt;
}

}  // namespace isorun
