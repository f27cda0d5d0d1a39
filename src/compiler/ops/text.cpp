#include "compiler/ops/text.h"

#include "base/text.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::ops {
namespace {

using tensor::HostResult;

/// Strings of `shape`, whose width the host function decides.
HostResult text_result(const Shape& shape) { return {DType::U8, joined(shape, {Expr()})}; }

/// Byte `place`, which may lie past the width, of the string that broadcasting to `shape` puts at `position`.
Expr byte_at(const Builder& b, const Text& x, const Shape& shape, const Position& position, const Expr& place) {
  return x.bytes.at(joined(broadcast_position(b, x.shape(), shape, position), {place}), lt(place, x.width()));
}

Tensor spread_bytes(Builder& b, const Text& x, const Shape& shape, const Expr& width) {
  if (x.shape() == shape && x.width() == width) return x.bytes;
  return b.map(joined(shape, {width}),
               [&](const Position& p) { return byte_at(b, x, shape, {p.begin(), p.end() - 1}, p.back()); });
}

}  // namespace

Text text_constant(Builder& b, const std::vector<int64_t>& shape, std::span<const std::string_view> strings) {
  const HostTensor text = make_text(shape, strings);
  return {b.constant(DType::U8, {text.shape.begin(), text.shape.end()}, text.bytes)};
}

TextPool::TextPool(Builder& b) : builder_(b), rows_(zeros(b, DType::U8, {1, 0})) {}

Tensor TextPool::add(const Text& text) {
  const Shape shape = text.shape();
  const Expr first = rows_.shape[0];
  const Expr width = max(rows_.shape[1], text.width());
  const Text added{reshape(builder_, text.bytes, {product(shape), text.width()})};
  rows_ =
      concat(builder_,
             {spread_bytes(builder_, {rows_}, {first}, width), spread_bytes(builder_, added, added.shape(), width)}, 0);
  return builder_.map(shape, [&](const Position& p) { return cast(DType::I32, first + linearize(p, shape)); });
}

Text TextPool::strings(const Tensor& numbers) const { return {gather(builder_, rows_, numbers, 0, Bounds::Unchecked)}; }

Tensor text_equal(Builder& b, const Text& x, const Text& y) {
  const Shape shape = broadcast_shapes(b, x.shape(), y.shape());
  return b.reduce(ScalarOp::And, shape, {max(x.width(), y.width())}, [&](const Position& p, const Position& place) {
    return eq(byte_at(b, x, shape, p, place[0]), byte_at(b, y, shape, p, place[0]));
  });
}

Text text_concat(Builder& b, const Text& x, const Text& y) {
  const Shape shape = broadcast_shapes(b, x.shape(), y.shape());
  const Tensors operands{spread_bytes(b, x, shape, x.width()), spread_bytes(b, y, shape, y.width())};
  return {b.host_call("text_concat", {}, operands, {text_result(shape)})[0]};
}

Tensor text_find(Builder& b, const Text& x, std::span<const std::string_view> keys) {
  return b.host_call("text_find", {keys.begin(), keys.end()}, {x.bytes}, {{DType::I32, x.shape()}})[0];
}

Tensor text_match(Builder& b, const Text& x, std::string_view pattern) {
  return b.host_call("text_match", {std::string(pattern)}, {x.bytes}, {{DType::Bool, x.shape()}})[0];
}

Text text_normalize(Builder& b, const Text& x, CaseChange change, std::span<const std::string_view> stop_words,
                    bool is_case_sensitive) {
  constexpr const char* kChanges[] = {"keep", "lower", "upper"};
  std::vector<std::string> attributes{kChanges[static_cast<int>(change)], is_case_sensitive ? "exact" : "caseless"};
  attributes.insert(attributes.end(), stop_words.begin(), stop_words.end());
  const Expr count = stop_words.empty() ? max(product(x.shape()), 1) : Expr();
  return {b.host_call("text_normalize", std::move(attributes), {x.bytes}, {text_result({count})})[0]};
}

std::pair<Text, Tensor> text_split(Builder& b, const Text& x, std::string_view delimiter, int64_t most_splits) {
  const Tensors results =
      b.host_call("text_split", {std::string(delimiter), most_splits < 0 ? "" : std::to_string(most_splits)}, {x.bytes},
                  {text_result(joined(x.shape(), {Expr()})), {DType::I64, x.shape()}});
  return {{results[0]}, results[1]};
}

Text text_tokenize(Builder& b, const Text& x, const Tokens& tokens) {
  std::vector<std::string> attributes{tokens.are_separators ? "separators" : "token",
                                      std::to_string(tokens.fewest_characters), tokens.is_marked ? "marked" : "plain",
                                      std::string(tokens.padding)};
  attributes.insert(attributes.end(), tokens.patterns.begin(), tokens.patterns.end());
  return {
      b.host_call("text_tokenize", std::move(attributes), {x.bytes}, {text_result(joined(x.shape(), {Expr()}))})[0]};
}

Text text_from_numbers(Builder& b, const Tensor& x) {
  return {b.host_call("text_format", {}, {x}, {text_result(x.shape)})[0]};
}

Tensor text_to_numbers(Builder& b, const Text& x, DType wanted) {
  DType type = is_integer(wanted) ? DType::I64 : DType::F64;
  if (wanted == DType::F32 || wanted == DType::U64) type = wanted;
  return b.host_call("text_parse", {std::string(to_string(type))}, {x.bytes}, {{type, x.shape()}})[0];
}

}  // namespace isorun::compiler::ops
