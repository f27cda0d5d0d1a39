#pragma once

#include <memory>
#include <variant>

#include "compiler/import/onnx/model.h"
#include "compiler/ops/packed_list.h"
#include "compiler/ops/text.h"

namespace isorun::compiler::import::onnx {

using ops::PackedList;
using ops::Text;
using tensor::Builder;
using tensor::Tensor;
using tensor::Tensors;

/// An input or output that a node leaves out.
struct Omitted {};

/// A sequence whose length is known before the run. It costs nothing; any other sequence is a PackedList.
struct Sequence {
  DType type = DType::F32;
  Tensors items;
  /// The same items, if they were packed where the sequence was made. A loop that reads them then copies nothing.
  std::optional<PackedList> packed = {};
};

/// Vectors of one length. The keys are I64 or strings.
struct Map {
  std::variant<Tensor, Text> keys;
  std::variant<Tensor, Text> values;
};

/// A sequence of maps that have the same keys, one for each column of `values`. One list of keys is empty.
struct MapRows {
  Tensor values;
  std::vector<int64_t> integer_keys;
  std::vector<std::string> string_keys;
};

struct Optional;
struct Case;

/// A value whose rank, or other structure, depends on the run. The condition of exactly one case holds.
struct Cases {
  std::shared_ptr<const std::vector<Case>> list;
};

/// What a name in a graph stands for.
using Value = std::variant<Omitted, Tensor, Sequence, PackedList, Optional, Text, Map, MapRows, Cases>;
using Values = std::vector<Value>;

struct Optional {
  /// A Bool scalar.
  Tensor present;
  /// Never null: where nothing is present, it stands in for that.
  std::shared_ptr<const Value> content;
};

struct Case {
  /// A Bool host value. The tensors of `value` may be used only where it holds.
  Expr condition;
  Value value;
};

Optional make_optional(Builder& b, bool present, Value content);

/// "f32[2,3]", "a sequence of f32", ...
std::string describe(const Value& value);

/// Of a tensor of numbers or strings; nothing for other values.
std::optional<int> rank_of(const Value& value);

/// Throws a UserError that starts with `what` if `value` is something else.
const Tensor& as_tensor(const Value& value, std::string_view what);
inline Value to_value(const std::variant<Tensor, Text>& part) {
  return std::visit([](const auto& held) { return Value(held); }, part);
}
PackedList as_packed_list(Builder& b, const Value& value, std::string_view what);

// Control flow passes values on as the tensors they are made of.

/// `values` with every Sequence in them packed.
Values packed(Builder& b, Values values);
/// The structure that can hold either of two packed values, if there is one. Its tensors are those of `a`.
std::optional<Value> common_structure(const Value& a, const Value& b);
/// PackedList::ranks of each list in packed values, and those values with others in their place.
std::vector<uint32_t> item_ranks(const Values& values);
Values with_item_ranks(const Values& values, std::span<const uint32_t> ranks);

Tensors flatten(const Values& values);
/// Values with the structure of `like`, made of `tensors`.
Values unflatten(const Values& like, std::span<const Tensor> tensors);

}  // namespace isorun::compiler::import::onnx
