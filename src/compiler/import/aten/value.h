#pragma once

#include <functional>
#include <memory>

#include "compiler/import/aten/program.h"
#include "compiler/ops/dimensions.h"

namespace isorun::compiler::import::aten {

using ops::Builder;
using ops::Position;
using ops::Shape;
using ops::Tensor;
using ops::Tensors;

/// How a tensor shares the elements of another, its base.
struct View {
  std::function<Tensor(const Tensor& base)> read;
  /// The base once `part` has been written through the view. If this is empty, the part is scattered.
  std::function<Tensor(const Tensor& base, const Tensor& part)> write;
};

/// One of PyTorch's tensors, which operators may change in place, directly or through a view. Tensor IR has no such
/// thing, so this tracks which of its values holds the present elements.
class MutableTensor : public std::enable_shared_from_this<MutableTensor> {
 public:
  explicit MutableTensor(Tensor elements) : elements_(std::move(elements)) {}
  MutableTensor(Builder& b, std::shared_ptr<MutableTensor> base, View view);

  const Tensor& read(Builder& b);
  /// `elements` have its type and shape.
  void write(Builder& b, const Tensor& elements);
  /// Takes other expressions for its sizes, which must be equal to its own.
  void relabel(Builder& b, const Shape& shape);

  /// The tensor whose memory it is in.
  std::shared_ptr<MutableTensor> owner() { return base_ ? base_->owner() : shared_from_this(); }
  bool is_written() const { return is_written_; }

  /// How PyTorch laid it out, once that is known.
  const TensorType* layout = nullptr;

 private:
  Tensor elements_;
  std::shared_ptr<MutableTensor> base_;
  View view_;
  /// The base's value that `elements_` were read from.
  tensor::ValueId source_ = -1;
  int depth_ = 0;
  bool is_written_ = false;
};

/// A tensor, a number as in numbers.h, or neither.
struct Value {
  Value() = default;
  Value(std::shared_ptr<MutableTensor> tensor) : tensor(std::move(tensor)) {}
  Value(const Tensor& elements) : tensor(elements.defined() ? std::make_shared<MutableTensor>(elements) : nullptr) {}
  Value(Expr number) : number(std::move(number)) {}

  std::shared_ptr<MutableTensor> tensor;
  Expr number;
};

using Values = std::vector<Value>;

/// What an operator gives. It may leave out last results that only a backward pass would read.
struct Results {
  Results() = default;
  Results(Values values) : values(std::move(values)) {}
  Results(const Tensors& tensors) : values(tensors.begin(), tensors.end()) {}
  Results(Value value) : values{std::move(value)} {}
  Results(const Tensor& tensor) : Results(Value(tensor)) {}
  Results(const Expr& number) : Results(Value(number)) {}

  Values values;
};

/// `x` with other expressions for its sizes.
Tensor relabeled(Builder& b, const Tensor& x, const Shape& shape);

}  // namespace isorun::compiler::import::aten
