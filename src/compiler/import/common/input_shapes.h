#pragma once

#include <set>
#include <unordered_map>

#include "compiler/interface/import_options.h"
#include "compiler/ir/tensor/builder.h"

namespace isorun::compiler::import {

inline constexpr int64_t kTypicalStringBytes = 16;

/// A dimension of an input, as the model declares it.
struct Dimension {
  /// Negative if open.
  int64_t size = -1;
  std::string_view name;
  /// The size that the model suggests for a dynamic dimension; 0 if none.
  int64_t typical = 0;
};

/// Gives the inputs of one specialization their shapes, from what the model declares and the user fixes.
class InputShapes {
 public:
  /// With `speculate`, dimensions of one name are taken as equal.
  InputShapes(const Options& options, tensor::Builder& builder, bool speculate)
      : options_(options), builder_(builder), speculate_(speculate) {}

  /// `declared` is empty if the model does not give the rank. It is then that of the user's shape or example, or else
  /// `guessed_rank` unless that is negative.
  tensor::Shape shape_of(std::string_view input, const std::optional<std::vector<Dimension>>& declared,
                         int guessed_rank = -1);
  /// Whether the user has fixed the whole shape of `input`.
  bool is_fixed(std::string_view input) const;

  /// Whether two dimensions were given one symbol because of their name.
  bool shares_sizes() const { return shares_sizes_; }

 private:
  tensor::Shape dynamic_shape(const std::vector<Dimension>& dimensions, const std::vector<int64_t>* example);

  const Options& options_;
  tensor::Builder& builder_;
  bool speculate_;
  std::unordered_map<std::string, Expr> named_sizes_;
  bool shares_sizes_ = false;
};

/// Refuses options that name another input or dimension than these.
void check_options(const Options& options, const std::set<std::string_view>& inputs,
                   const std::set<std::string_view>& dimensions);

}  // namespace isorun::compiler::import
