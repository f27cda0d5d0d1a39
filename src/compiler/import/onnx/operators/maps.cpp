// The operators of ai.onnx.ml that take or give maps.
#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/lookup.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/selection.h"

namespace isorun::compiler::import::onnx {
namespace {

const Map& map_input(const NodeContext& node) {
  const auto* map = std::get_if<Map>(&node.value(0));
  if (map == nullptr) user_error("the input must be a map, but is {}", describe(node.value(0)));
  return *map;
}

Tensor integer_keys(const Map& map) {
  const auto* keys = std::get_if<Tensor>(&map.keys);
  if (keys == nullptr) user_error("the keys of the map must be integers, but are strings");
  ops::require_type(*keys, DType::I64, "the keys");
  return *keys;
}

/// One row of what `move` makes of the values, which may be strings.
Value move_values(Builder& b, const Map& map, FunctionRef<Tensor(const Tensor&)> move) {
  const auto row = [&](const Tensor& values) { return ops::unsqueeze(b, move(values), {0}); };
  if (const auto* numbers = std::get_if<Tensor>(&map.values)) return row(*numbers);
  ops::TextPool pool(b);
  const Tensor numbers = pool.add(std::get<Text>(map.values));
  return pool.strings(row(numbers));
}

/// `width` zeros, with each of `values` at its place. Those whose place is -1 are left out.
Tensor place_values(Builder& b, const Tensor& values, const Tensor& places, const Expr& width) {
  const Tensor all = ops::scatter_elements(b, ops::zeros(b, values.type, {width + 1}), places, values, 0,
                                           ops::Update::Replace, ops::Bounds::Unchecked);
  return ops::slice_axis(b, all, 0, {0, width});
}

Outputs dict_vectorizer(NodeContext& node) {
  Builder& b = node.builder;
  const Map& map = map_input(node);
  const std::vector<std::string_view> words = node.texts("string_vocabulary");
  const Ints numbers = node.integers("int64_vocabulary", {});
  if (words.empty() == numbers.empty()) user_error("it needs one of string_vocabulary and int64_vocabulary");
  const auto* text = std::get_if<Text>(&map.keys);
  if (text == nullptr && !words.empty()) user_error("the keys of the map must be strings, but are integers");
  const Tensor places = words.empty()
                            ? ops::find_keys(b, integer_keys(map), std::vector<Bits>(numbers.begin(), numbers.end()))
                            : ops::text_find(b, *text, words);
  // A key that the vocabulary has twice fills both columns.
  const Tensor columns =
      ops::table_of(b, DType::I32, words.empty() ? ops::last_places(numbers) : ops::last_places(words));
  return move_values(b, map, [&](const Tensor& values) {
    return ops::gather(b, place_values(b, values, places, columns.shape[0]), columns, 0, ops::Bounds::Unchecked);
  });
}

Outputs cast_map(NodeContext& node) {
  Builder& b = node.builder;
  Map map = map_input(node);
  const Tensor keys = integer_keys(map);
  const auto type = node.choice<std::optional<DType>>(
      "cast_to", {{"TO_FLOAT", DType::F32}, {"TO_INT64", DType::I64}, {"TO_STRING", std::nullopt}});
  if (const auto* text = std::get_if<Text>(&map.values); text != nullptr && type) {
    map.values = ops::text_to_numbers(b, *text, *type);
  }
  if (const auto* numbers = std::get_if<Tensor>(&map.values)) {
    if (type) {
      map.values = ops::convert(b, *numbers, *type);
    } else {
      map.values = ops::text_from_numbers(b, *numbers);
    }
  }
  const Expr width = ops::checked_shape(b, {node.integer("max_map", 1)})[0];
  if (!node.choice<bool>("map_form", {{"DENSE", false}, {"SPARSE", true}})) {
    const Tensor order = ops::top_k(b, keys, 0, keys.shape[0], false).places;
    return move_values(b, map,
                       [&](const Tensor& values) { return ops::gather(b, values, order, 0, ops::Bounds::Unchecked); });
  }
  b.check_elements(
      keys.shape, [&](const Position& p) { return tensor::Verdict{ge(keys.at(p), 0), keys.at(p)}; },
      "the key {} is negative");
  const Tensor places =
      ops::unary(b, keys, [&](const Expr& key) { return select(ops::is_between(key, 0, width - 1), key, -1); });
  return move_values(b, map, [&](const Tensor& values) { return place_values(b, values, places, width); });
}

Outputs zip_map(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_float(x, "the input");
  if (x.rank() < 1 || x.rank() > 2) user_error("the input must be [C] or [N,C], but is {}", describe(x));
  const std::vector<std::string_view> words = node.texts("classlabels_strings");
  const Ints numbers = node.integers("classlabels_int64s", {});
  if (words.empty() == numbers.empty()) user_error("it needs one of classlabels_strings and classlabels_int64s");
  const Expr width =
      ops::require_equal(b, words.size() + numbers.size(), x.shape.back(), "the numbers of labels and of columns");
  return Value(
      MapRows{ops::reshape(b, x, {x.rank() == 1 ? 1 : x.shape[0], width}), numbers, {words.begin(), words.end()}});
}

}  // namespace

void add_maps_operators(Registry& registry) {
  registry.add("ai.onnx.ml", "CastMap", 1, cast_map);
  registry.add("ai.onnx.ml", "DictVectorizer", 1, dict_vectorizer);
  registry.add("ai.onnx.ml", "ZipMap", 1, zip_map);
}

}  // namespace isorun::compiler::import::onnx
