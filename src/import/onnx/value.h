#pragma once

#include <memory>
#include <variant>

#include "tensor/builder.h"

namespace isorun::import::onnx {

using tensor::Tensor;
using tensor::Tensors;

/// An input or output that a node leaves out.
struct Omitted {};

/// A sequence whose length is known before the run.
struct Sequence {
  DType type = DType::F32;
  Tensors items;
};

struct Optional;

/// What a name in a graph stands for.
using Value = std::variant<Omitted, Tensor, Sequence, Optional>;
using Values = std::vector<Value>;

struct Optional {
  /// Null if there is nothing in it.
  std::shared_ptr<const Value> content;
};

/// "f32[2,3]", "a sequence of 2 tensors", ...
std::string describe(const Value& value);

/// Throws a UserError that starts with `what` if `value` is something else.
const Tensor& as_tensor(const Value& value, std::string_view what);

// Control flow passes values on as the tensors they are made of.

/// Whether two values differ in nothing but sizes and elements.
bool same_structure(const Value& a, const Value& b);
Tensors flatten(const Values& values);
/// Values with the structure of `like`, made of `tensors`.
Values unflatten(const Values& like, std::span<const Tensor> tensors);

}  // namespace isorun::import::onnx
