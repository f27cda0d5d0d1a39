#pragma once

#include <set>

#include "compiler/import/checkpoints/checkpoint.h"
#include "compiler/import/common/parameters.h"

namespace isorun::compiler::import::checkpoints {

/// A weight in a function under construction.
struct Weight {
  /// Of the elements.
  tensor::Shape shape;
  /// The elements or, if there is a `format`, the list of their blocks' bytes.
  tensor::Tensor data;
  const ops::BlockFormat* format = nullptr;

  bool is_narrow() const { return data.type != DType::F32; }
  /// In the stored type, or for a block format as F32.
  Expr at(const tensor::Position& position) const;
};

/// The weights of a checkpoint as constants, or as parameters where they are to be bound at load.
class Weights {
 public:
  Weights(const Checkpoint& checkpoint, const Options& options);

  /// Empty unless they are bound at load.
  const std::vector<tensor::Parameter>& parameters() const { return parameters_; }
  /// Equal for checkpoints that differ only in the values of their parameters.
  Hash hash() const;

  /// Of those that one token reads: not the table of embeddings, unless it gives the logits too, nor the other experts.
  uint64_t bytes_for_token() const;

  bool has(const std::string& name) const { return constants_.contains(name); }
  /// These throw a UserError if it is missing, or has another rank or shape. A negative size stands for any but 0.
  const StoredWeight& stored(const std::string& name) const;
  Weight use(tensor::Builder& b, const std::string& name, const std::vector<int64_t>& shape);
  /// Whether two weights have one type or block format.
  bool are_alike(const std::string& first, const std::string& second) const;
  /// Weights that are alike as one, joined along their first dimension. `shapes` has one for each of the `names`.
  Weight use_joined(tensor::Builder& b, std::span<const std::string> names,
                    std::span<const std::vector<int64_t>> shapes);

  /// A weight that nothing has used belongs to a design that the decoder lacks. Throws a UserError if there is one.
  void require_all_used() const;

 private:
  const StoredWeight& take(const std::string& name, const std::vector<int64_t>& shape);

  const Checkpoint& checkpoint_;
  std::map<std::string, tensor::ConstantPtr> constants_;
  std::vector<tensor::Parameter> parameters_;
  std::set<std::string> used_;
};

}  // namespace isorun::compiler::import::checkpoints
