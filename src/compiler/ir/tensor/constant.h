#pragma once

#include <memory>
#include <mutex>

#include "base/bytes.h"
#include "compiler/ir/expr/expr.h"

namespace isorun::compiler::tensor {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

/// The elements of a constant tensor: stored bytes, or a recipe over other constants. A recipe is only evaluated when
/// its bytes are wanted, so folding and repacking weights costs no memory until the module is written.
class Constant {
 public:
  /// `bytes` hold the elements in row-major order, at any alignment.
  static ConstantPtr stored(DType type, Bytes bytes);

  /// Row-major over `axes`, whose extents are constants. Each Load in `element` has one coordinate, a flat offset, and
  /// its id is a place in `sources`. Nothing else in `element` is unknown. A Load outside its source gives zero.
  static ConstantPtr derived(Exprs axes, Expr element, std::vector<ConstantPtr> sources);

  /// The elements of Program::parameters[number], which is called `name`. Neither they nor those of any recipe over
  /// them are known before the module is loaded.
  static ConstantPtr parameter(int number, std::string_view name, DType type, int64_t elements);

  bool is_known() const { return is_known_; }
  /// Whether another recipe over it would make recursion too deep. Only one that is not known stays so.
  bool is_deep() const;
  /// -1 for anything but a parameter itself.
  int parameter_number() const { return parameter_number_; }
  /// The arguments of `derived`. `element` is undefined for anything but a recipe.
  const Exprs& axes() const { return axes_; }
  const Expr& element() const { return element_; }
  const std::vector<ConstantPtr>& sources() const { return sources_; }
  /// Empty unless they are stored.
  const Bytes& stored_bytes() const { return bytes_; }

  DType type() const { return type_; }
  int64_t elements() const { return elements_; }
  size_t byte_count() const { return static_cast<size_t>(elements_) * byte_size(type_); }

  /// Constants with equal keys have equal bytes. A recipe's key does not evaluate it.
  Hash key() const;

  /// One element, without evaluating the others. Like `write_to`, it needs a constant that is known.
  Bits at(int64_t offset) const;

  /// Writes all `byte_count()` bytes, then evicts the file pages it read. Any thread may call it.
  void write_to(std::span<std::byte> out) const;

 private:
  bool is_stored() const { return !element_.defined(); }
  /// The stored bytes, or the recipe's result.
  Bytes materialize() const;

  DType type_ = DType::F32;
  int64_t elements_ = 0;
  bool is_known_ = true;
  int parameter_number_ = -1;
  Bytes bytes_;
  Exprs axes_;
  Expr element_;
  std::vector<ConstantPtr> sources_;
  /// How many recipes finding one element evaluates.
  int64_t recipe_count_ = 0;
  mutable std::once_flag key_known_;
  mutable Hash key_;
};

}  // namespace isorun::compiler::tensor
