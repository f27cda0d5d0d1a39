// Operators that look up numbers or strings in lists given as attributes.
#include <algorithm>

#include "compiler/import/onnx/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/lookup.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::onnx {
namespace {

/// Strings, or else numbers of one type.
struct List {
  std::optional<DType> type;
  std::vector<Bits> numbers;
  std::vector<std::string_view> strings;

  size_t size() const { return type ? numbers.size() : strings.size(); }
};

List list_of(const Ints& values) { return {DType::I64, {values.begin(), values.end()}}; }

List list_of(std::vector<std::string_view> values) { return {.strings = std::move(values)}; }

List list_of(const std::vector<float>& values) {
  List list{DType::F32};
  for (const float value : values) list.numbers.push_back(from_double(DType::F32, value));
  return list;
}

List list_of(const StoredTensor& stored) {
  if (stored.type_code == io::kOnnxString) return list_of(stored.strings);
  List list{element_type(stored.type_code)};
  for (int64_t i = 0; i < stored.data->elements(); ++i) list.numbers.push_back(stored.data->at(i));
  return list;
}

/// The list in whichever of the attributes `prefix`_strings, _int64s, _floats and _tensor the node has.
List any_list(const NodeContext& node, const std::string& prefix) {
  if (node.has(prefix + "_tensor")) return list_of(node.stored(prefix + "_tensor"));
  if (node.has(prefix + "_floats")) return list_of(node.reals(prefix + "_floats"));
  if (node.has(prefix + "_int64s")) return list_of(node.integers(prefix + "_int64s"));
  if (node.has(prefix + "_strings")) return list_of(node.texts(prefix + "_strings"));
  user_error("it has none of the attributes {}_*", prefix);
}

/// The place of each element of input 0 among `keys`, or -1.
Tensor find_input(NodeContext& node, const List& keys) {
  if (!keys.type) return ops::text_find(node.builder, node.text_input(0), keys.strings);
  return ops::find_keys(node.builder, ops::convert(node.builder, node.input(0), *keys.type), keys.numbers);
}

void append_default(const NodeContext& node, List& values) {
  if (node.has("default_tensor")) {
    const List given = list_of(node.stored("default_tensor"));
    if (given.type != values.type || given.size() != 1)
      user_error("the default must be one element of the values' type");
    values.numbers.insert(values.numbers.end(), given.numbers.begin(), given.numbers.end());
    values.strings.insert(values.strings.end(), given.strings.begin(), given.strings.end());
  } else if (!values.type) {
    values.strings.push_back(node.text("default_string", "_Unused"));
  } else if (is_float(*values.type)) {
    values.numbers.push_back(from_double(*values.type, node.real("default_float", -0.0F)));
  } else {
    values.numbers.push_back(from_int(*values.type, node.integer("default_int64", -1)));
  }
}

Outputs translate(NodeContext& node, const List& keys, List values) {
  Builder& b = node.builder;
  if (keys.size() != values.size()) user_error("there are {} keys for {} values", keys.size(), values.size());
  // The default comes last, where an index of -1 reads.
  append_default(node, values);
  const Tensor places = find_input(node, keys);
  if (!values.type) {
    const Text table = ops::text_constant(b, {std::ssize(values.strings)}, values.strings);
    return Value(Text{ops::gather(b, table.bytes, places, 0, ops::Bounds::Unchecked)});
  }
  const size_t width = byte_size(*values.type);
  std::vector<std::byte> table(values.size() * width);
  for (size_t i = 0; i < values.size(); ++i) store_scalar(*values.type, values.numbers[i], &table[i * width]);
  return ops::gather(b, b.constant(*values.type, {values.size()}, Bytes(std::move(table))), places, 0,
                     ops::Bounds::Unchecked);
}

/// From strings to integers, or back, as the input's type says.
Outputs translate_either_way(NodeContext& node, const List& strings, const List& integers) {
  return node.has_text_input() ? translate(node, strings, integers) : translate(node, integers, strings);
}

Outputs label_encoder_by_place(NodeContext& node) {
  const List classes = list_of(node.texts("classes_strings"));
  List places{DType::I64};
  for (size_t i = 0; i < classes.size(); ++i) places.numbers.push_back(i);
  return translate_either_way(node, classes, places);
}

Outputs label_encoder(NodeContext& node) { return translate(node, any_list(node, "keys"), any_list(node, "values")); }

Outputs category_mapper(NodeContext& node) {
  return translate_either_way(node, list_of(node.texts("cats_strings")), list_of(node.integers("cats_int64s")));
}

Outputs one_hot_encoder(NodeContext& node) {
  Builder& b = node.builder;
  const List categories = any_list(node, "cats");
  const Tensor places = find_input(node, categories);
  if (!node.flag("zeros", true)) {
    b.check_elements(
        places.shape, [&](const Position& p) { return tensor::Verdict{ge(places.at(p), 0)}; },
        "an element is of no known category, and attribute \"zeros\" is 0");
  }
  return b.map(ops::joined(places.shape, {categories.size()}), [&](const Position& p) {
    return cast(DType::F32, eq(places.at({p.begin(), p.end() - 1}), cast(DType::I32, p.back())));
  });
}

/// Those of the pool's n-grams whose lengths the node counts. `columns` are in range.
std::vector<ops::NGram> counted_ngrams(const NodeContext& node, const List& pool, const Ints& columns) {
  const std::vector<int32_t> tokens = pool.type ? ops::last_places(pool.numbers) : ops::last_places(pool.strings);
  Ints starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(tokens));
  if (starts[0] < 0 || !std::ranges::is_sorted(starts)) user_error("ngram_counts must rise, and stay within the pool");
  const int64_t shortest = node.integer("min_gram_length");
  const int64_t longest = node.integer("max_gram_length");
  std::vector<ops::NGram> grams;
  size_t next = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    if ((starts[length] - starts[length - 1]) % length != 0) user_error("the pool ends within a {}-gram", length);
    for (int64_t start = starts[length - 1]; start < starts[length]; start += length, ++next) {
      if (next == columns.size()) user_error("the pool has more n-grams than the {} of ngram_indexes", columns.size());
      if (length < shortest || length > longest) continue;
      grams.push_back({{tokens.begin() + start, tokens.begin() + start + length}, static_cast<int32_t>(columns[next])});
    }
  }
  return grams;
}

/// The weight of the n-gram that each column counts; 1 where none is given.
std::vector<float> column_weights(const std::vector<float>& weights, const Ints& columns) {
  std::vector<float> by_column(weights.empty() ? 0 : std::ranges::max(columns) + 1, 1);
  for (size_t i = 0; i < std::min(weights.size(), columns.size()); ++i) by_column[columns[i]] = weights[i];
  return by_column;
}

Outputs tf_idf_vectorizer(NodeContext& node) {
  enum class Mode : uint8_t { Counts, Weights, WeightedCounts };
  Builder& b = node.builder;
  const auto mode =
      node.choice<Mode>("mode", {{"TF", Mode::Counts}, {"IDF", Mode::Weights}, {"TFIDF", Mode::WeightedCounts}});
  const Ints& columns = node.integers("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 || std::ranges::max(columns) >= INT32_MAX) {
    user_error("ngram_indexes is empty, or has a value that is negative or too large");
  }
  const int64_t most_skipped = node.integer("max_skip_count");
  if (most_skipped < 0) user_error("max_skip_count is negative: {}", most_skipped);
  const List pool = any_list(node, "pool");
  const Tensor tokens = find_input(node, pool);
  if (tokens.rank() < 1 || tokens.rank() > 2)
    user_error("the input must be [C] or [N,C], but is {}", describe(node.value(0)));

  const int64_t width = std::ranges::max(columns) + 1;
  const Tensor rows = ops::flatten(b, tokens, tokens.rank() - 1);
  const Tensor counts = ops::count_ngrams(b, rows, counted_ngrams(node, pool, columns), most_skipped, width);
  const Tensor weights = ops::table_of(
      b, DType::F32, mode == Mode::Counts ? std::vector<float>() : column_weights(node.reals("weights"), columns));
  const Tensor result = b.map(counts.shape, [&](const Position& p) {
    const Expr count = cast(DType::F32, mode == Mode::Weights ? min(counts.at(p), 1) : counts.at(p));
    const Expr has_weight = lt(p[1], weights.shape[0]);
    return select(has_weight, count * weights.at({p[1]}, has_weight), count);
  });
  return tokens.rank() == 1 ? ops::reshape(b, result, {width}) : result;
}

}  // namespace

void add_vocabulary_operators(Registry& registry) {
  registry.add("TfIdfVectorizer", 9, tf_idf_vectorizer);
  registry.add("ai.onnx.ml", "CategoryMapper", 1, category_mapper);
  registry.add("ai.onnx.ml", "LabelEncoder", 1, label_encoder_by_place);
  registry.add("ai.onnx.ml", "LabelEncoder", 2, label_encoder);
  registry.add("ai.onnx.ml", "OneHotEncoder", 1, one_hot_encoder);
}

}  // namespace isorun::compiler::import::onnx
