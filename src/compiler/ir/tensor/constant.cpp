#include "compiler/ir/tensor/constant.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ir/tensor/evaluate.h"

namespace isorun::compiler::tensor {
namespace {

/// A recipe that rests on more recipes than this is evaluated at once. That bounds the depth of recursion, and the
/// repeated work where recipes share sources.
constexpr int64_t kMostRecipes = 128;

/// About how many elements are evaluated in bulk in the time that `at` takes for one.
constexpr int64_t kBulkAdvantage = 4096;

/// Passes `bytes` to `use` in pieces, with their offsets, so that little of a mapped file is resident at a time.
void stream(const Bytes& bytes, FunctionRef<void(size_t, std::span<const std::byte>)> use) {
  constexpr size_t kPiece = size_t{4} << 20;
  for (size_t offset = 0; offset < bytes.size(); offset += kPiece) {
    const Bytes piece = bytes.slice(offset, std::min(kPiece, bytes.size() - offset));
    use(offset, piece.span());
    piece.evict();
  }
}

}  // namespace

ConstantPtr Constant::stored(DType type, Bytes bytes) {
  ISORUN_ASSERT(bytes.size() % byte_size(type) == 0);
  auto result = std::make_shared<Constant>();
  result->type_ = type;
  result->elements_ = static_cast<int64_t>(bytes.size() / byte_size(type));
  result->bytes_ = std::move(bytes);
  return result;
}

ConstantPtr Constant::parameter(int number, std::string_view name, DType type, int64_t elements) {
  auto result = std::make_shared<Constant>();
  result->type_ = type;
  result->elements_ = elements;
  result->is_known_ = false;
  result->parameter_number_ = number;
  std::call_once(result->key_known_, [&] { result->key_ = combine(hash_text("parameter"), hash_text(name)); });
  return result;
}

ConstantPtr Constant::derived(Exprs axes, Expr element, std::vector<ConstantPtr> sources) {
  auto result = std::make_shared<Constant>();
  result->type_ = element.type();
  result->elements_ = product(extents_of(axes)).as_int().value();
  result->recipe_count_ = 1;
  // Sources that the simplified element no longer reads are let go.
  result->sources_.resize(sources.size());
  for (const Expr& load : collect(element, ExprKind::Load)) {
    const ConstantPtr& source = sources.at(load.id());
    ISORUN_ASSERT(load.position().size() == 1 && byte_size(load.type()) == byte_size(source->type()));
    result->sources_[load.id()] = source;
    result->recipe_count_ += source->recipe_count_;
    result->is_known_ = result->is_known_ && source->is_known_;
  }
  // Recipes that differ only in how they number their axes have one key.
  std::erase_if(axes, [](const Expr& axis) { return axis.is_constant(); });
  result->axes_ = make_axes(extents_of(axes));
  result->element_ = substitute(element, axes, result->axes_);
  if (result->recipe_count_ <= kMostRecipes) return result;
  result->recipe_count_ = kMostRecipes;
  return result->is_known_ ? stored(result->type_, result->materialize()) : result;
}

bool Constant::is_deep() const { return !is_known_ && recipe_count_ >= kMostRecipes; }

Hash Constant::key() const {
  std::call_once(key_known_, [this] {
    Hash key = hash_text(to_string(type_));
    stream(bytes_, [&](size_t, std::span<const std::byte> piece) { key = combine(key, hash_bytes(piece)); });
    if (!is_stored()) key = combine(key, element_.hash());
    for (const Expr& axis : axes_) key = combine(key, axis.hash());
    for (const ConstantPtr& source : sources_) key = combine(key, source ? source->key() : Hash{});
    key_ = key;
  });
  return key_;
}

Bits Constant::at(int64_t offset) const {
  ISORUN_ASSERT(is_known_ && offset >= 0 && offset < elements_);
  if (is_stored()) return load_scalar(type_, bytes_.data() + offset * byte_size(type_));

  const Expr here = substitute(element_, axes_, delinearize(offset, extents_of(axes_)));
  const Expr value = transform(math::expand_math(here), ExprKind::Load, [this](const Expr& load) {
    const Constant& source = *sources_[load.id()];
    const int64_t place = load.position()[0].as_int().value();
    const bool read = load.predicate().is_true() && place >= 0 && place < source.elements();
    return constant_bits(load.type(),
                         read ? apply(ScalarOp::Bitcast, load.type(), source.type(), source.at(place)) : 0);
  });
  ISORUN_ASSERT(value.is_constant());
  return value.bits();
}

void Constant::write_to(std::span<std::byte> out) const {
  ISORUN_ASSERT(is_known_ && out.size() >= byte_count());
  if (is_stored() || elements_ == 0) {
    stream(bytes_, [&](size_t offset, std::span<const std::byte> piece) {
      std::memcpy(out.data() + offset, piece.data(), piece.size());
    });
    return;
  }

  const auto dwarfs_result = [this](const ConstantPtr& source) {
    return source && !source->is_stored() && source->elements() / kBulkAdvantage > elements_;
  };
  if (std::ranges::any_of(sources_, dwarfs_result)) {
    for (int64_t i = 0; i < elements_; ++i) store_scalar(type_, at(i), out.data() + i * byte_size(type_));
    return;
  }

  std::vector<Bytes> inputs;
  for (const ConstantPtr& source : sources_) inputs.push_back(source ? source->materialize() : Bytes());
  evaluate(axes_, math::expand_math(element_), inputs, out);
  for (const Bytes& input : inputs) input.evict();
}

Bytes Constant::materialize() const {
  if (is_stored()) return bytes_;
  std::vector<std::byte> bytes(byte_count());
  write_to(bytes);
  return Bytes(std::move(bytes));
}

}  // namespace isorun::compiler::tensor
