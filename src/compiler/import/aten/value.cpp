#include "compiler/import/aten/value.h"

#include "compiler/import/common/errors.h"
#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::import::aten {
namespace {

constexpr int kMostNestedViews = 1000;

/// Viewing the base's offsets tells where each element of the part goes.
Tensor scatter_through(Builder& b, const View& view, const Tensor& base, const Tensor& part) {
  const Tensor offsets = view.read(b.map(base.shape, [&](const Position& p) { return linearize(p, base.shape); }));
  return b.scatter(
      base, part.shape, {}, [](const Expr&, const Expr& update) { return update; },
      [&](const Position& p, const Position&) {
        return tensor::Write{0, delinearize(cast(DType::Index, offsets.at(p)), base.shape), part.at(p)};
      });
}

}  // namespace

Tensor relabeled(Builder& b, const Tensor& x, const Shape& shape) {
  return x.shape == shape ? x : b.map(shape, [&](const Position& p) { return x.at(p); });
}

MutableTensor::MutableTensor(Builder& b, std::shared_ptr<MutableTensor> base, View view)
    : base_(std::move(base)), view_(std::move(view)), depth_(base_->depth_ + 1) {
  if (depth_ > kMostNestedViews) user_error("views are nested more than {} deep", kMostNestedViews);
  const Tensor whole = base_->read(b);
  source_ = whole.id;
  elements_ = view_.read(whole);
}

const Tensor& MutableTensor::read(Builder& b) {
  if (!base_) return elements_;
  if (const Tensor whole = base_->read(b); whole.id != source_) {
    source_ = whole.id;
    elements_ = relabeled(b, view_.read(whole), elements_.shape);
  }
  return elements_;
}

void MutableTensor::write(Builder& b, const Tensor& elements) {
  ops::require_type(elements, elements_.type, "what is written in place");
  ops::require_shape(b, elements, elements_.shape, "what is written in place");
  const Tensor part = relabeled(b, elements, elements_.shape);
  if (base_) {
    const Tensor whole = base_->read(b);
    base_->write(b, view_.write ? view_.write(whole, part) : scatter_through(b, view_, whole, part));
    source_ = base_->read(b).id;
  }
  elements_ = part;
  is_written_ = true;
}

void MutableTensor::relabel(Builder& b, const Shape& shape) { elements_ = relabeled(b, read(b), shape); }

}  // namespace isorun::compiler::import::aten
