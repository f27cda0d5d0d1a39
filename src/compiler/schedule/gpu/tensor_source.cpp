#include "compiler/schedule/gpu/tensor_source.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {
namespace {

bool is_aligned(const Expr& elements, DType type) {
  return known_divisor(elements) % (kTensorMapAlignment / byte_size(type)) == 0;
}

bool is_aligned(const TensorSource& source) {
  const auto fits = [&](const Expr& stride) {
    return stride.is_host_value() && (estimate(stride) > 0 || (!stride.is_constant() && stride.interval().low >= 0)) &&
           is_aligned(stride, source.type);
  };
  return source.strides[0].as_int() == 1 && std::ranges::all_of(std::span(source.strides).subspan(1), fits) &&
         is_aligned(source.offset, source.type) && is_aligned(source.base, source.type);
}

/// Takes the term of `axis` out of `e`, and gives its factor; undefined if there is no one such term.
Expr take_stride(Expr& e, const Expr& axis) {
  const std::optional<Affine> affine = split_affine(e, axis);
  if (!affine) return {};
  e = affine->base;
  return affine->stride;
}

std::optional<TensorSource> as_matrix(const MatrixOperand& operand) {
  const Expr load = narrowest(operand.value);
  if (load.kind() != ExprKind::Load || !load.predicate().is_true() || load.position()[0].contains(ExprKind::Load))
    return std::nullopt;
  TensorSource source{static_cast<int>(load.id()), load.type(), operand.is_k_major};
  Expr rest = load.position()[0];
  for (const Expr& axis : operand.is_k_major ? Exprs{operand.k, operand.mn} : Exprs{operand.mn, operand.k}) {
    if (axis.is_constant() || !source.strides.emplace_back(take_stride(rest, axis)).defined()) return std::nullopt;
    source.sizes.push_back(axis.extent());
  }
  (rest.is_host_value() ? source.offset : source.base) = rest;
  return is_aligned(source) ? std::optional(source) : std::nullopt;
}

/// Reads a convolution's window back from a Load's address and predicate.
class WindowMatcher {
 public:
  WindowMatcher(const Expr& load, const Exprs& places, const Exprs& summed)
      : load_(load), places_(places), summed_(summed) {}

  std::optional<TensorSource> run() {
    if (load_.kind() != ExprKind::Load || summed_.empty() || !find_strides()) return std::nullopt;
    for (const Expr& axis : places_) dimensions_.push_back({.place = axis});
    if (!std::ranges::all_of(conjuncts_of(load_.predicate()), [&](const Expr& test) { return add_bound(test); }) ||
        !std::ranges::all_of(std::span(summed_).first(summed_.size() - 1),
                             [&](const Expr& tap) { return add_tap(tap); }))
      return std::nullopt;

    const Expr& channel = summed_.back();
    TensorSource source{static_cast<int>(load_.id()), load_.type(),       true, offset_,
                        {channel.extent()},           {strides_[channel]}};
    source.summed = summed_;
    source.places = extents_of(places_);
    const bool has_images = dimensions_.size() > 1 && dimensions_[0].is_plain();
    for (size_t d = dimensions_.size(); d-- > (has_images ? 1 : 0);) {
      if (!add_window(dimensions_[d], source)) return std::nullopt;
    }
    if (!has_images) source.places.insert(source.places.begin(), 1);
    source.sizes.push_back(source.places[0]);
    source.strides.push_back(has_images ? strides_[places_[0]] : source.strides.back() * source.sizes.end()[-2]);
    return source.offset.interval().low >= 0 ? std::optional(source) : std::nullopt;
  }

 private:
  /// The coordinate along it is lower + step * place + dilation * tap.
  struct Dimension {
    Expr place;
    Expr tap = 0;
    int64_t step = 0;
    int64_t dilation = 0;
    int64_t lower = 0;
    /// If there is a bound: the greatest value of the coordinate less `lower`.
    Expr last;

    bool is_plain() const { return step == 0; }
  };

  bool find_strides() {
    offset_ = load_.position()[0];
    for (const Exprs& axes : {places_, summed_}) {
      for (const Expr& axis : axes) {
        if (axis.is_constant() || !(strides_[axis] = take_stride(offset_, axis)).defined()) return false;
      }
    }
    return !places_.empty() && offset_.is_host_value();
  }

  bool add_bound(const Expr& test) {
    if (!test.is(ScalarOp::Le) || operand_type(test) != DType::Index) return false;
    Expr slack = test.operand(1) - test.operand(0);
    const auto found =
        std::ranges::find_if(dimensions_, [&](const Dimension& d) { return depends_on(slack, d.place); });
    if (found == dimensions_.end()) return false;
    const auto factor = [&](const Expr& axis) {
      const Expr stride = axis.is_constant() ? Expr(0) : take_stride(slack, axis);
      return stride.defined() ? stride.as_int().value_or(0) : 0;
    };
    const auto tap = std::ranges::find_if(summed_, [&](const Expr& axis) { return depends_on(slack, axis); });
    Dimension read{found->place, tap == summed_.end() ? Expr(0) : *tap};
    const int64_t signed_step = factor(read.place);
    read.step = std::abs(signed_step);
    read.dilation = factor(read.tap) * (signed_step < 0 ? -1 : 1);
    const bool agrees =
        found->is_plain() || (found->tap == read.tap && found->step == read.step && found->dilation == read.dilation);
    if (read.step == 0 || read.dilation < 0 || !slack.is_host_value() || !agrees || read.tap == summed_.back())
      return false;
    if (found->is_plain()) *found = read;
    if (signed_step < 0) {
      found->last = found->last.defined() ? min(found->last, slack) : slack;
    } else if (slack.is_constant()) {
      found->lower = std::min(found->lower, *slack.as_int());
    }
    return signed_step < 0 || slack.is_constant();
  }

  /// A tap that meets no padding belongs to the dimension that makes its dilation least.
  bool add_tap(const Expr& tap) {
    constexpr int64_t kLongest = 8;
    if (std::ranges::count(dimensions_, tap, &Dimension::tap) > 0) return true;
    for (int64_t dilation = 1; dilation <= kLongest; ++dilation) {
      for (int64_t step = 1; step <= kLongest; ++step) {
        for (Dimension& d : dimensions_) {
          if (!d.is_plain() || strides_[tap] * step != strides_[d.place] * dilation) continue;
          d = {d.place, tap, step, dilation};
          return true;
        }
      }
    }
    return false;
  }

  bool add_window(const Dimension& d, TensorSource& source) {
    const int64_t step = std::max<int64_t>(d.step, 1);
    const Expr stride = floor_div(strides_[d.place], step);
    if (stride * step != strides_[d.place] || (!d.tap.is_constant() && stride * d.dilation != strides_[d.tap]))
      return false;
    const Expr reach = (extents_of({&d.tap, 1})[0] - 1) * d.dilation;
    const Expr span = (d.place.extent() - 1) * step;
    const Expr size = (d.last.defined() ? d.last : span + reach) + d.lower + 1;
    // With sizes that are open, the last place may lie anywhere within a step of the corner.
    const int64_t typical = estimate(span + d.lower - (size - 1));
    for (int64_t upper = typical; upper < typical + step; ++upper) {
      const Expr count = floor_div(size - 1 + upper - d.lower, step) + 1;
      if (count != d.place.extent() && max(count, 0) != d.place.extent()) continue;
      constexpr int64_t kFar = 1 << 20;
      if (std::max({std::abs(upper), std::abs(d.lower), step}) > kFar || size.interval().high <= 0) return false;
      source.windows.push_back(
          {static_cast<int32_t>(d.lower), static_cast<int32_t>(upper), static_cast<int32_t>(step)});
      source.sizes.push_back(size);
      source.strides.push_back(stride);
      source.taps.push_back(d.tap * d.dilation);
      source.offset = source.offset - stride * d.lower;
      return true;
    }
    return false;
  }

  Expr load_;
  const Exprs& places_;
  const Exprs& summed_;
  Expr offset_;
  ExprMap strides_;
  std::vector<Dimension> dimensions_;
};

bool fits_hardware(const TensorSource& source) {
  const TensorMap map{
      .element_bytes = byte_size(source.type), .box = {line_elements(source.type), kWgmmaM}, .windows = source.windows};
  // The distances of the taps share 16 bits.
  const auto is_near = [&](const Expr& tap) {
    return tap.interval().high < int64_t{1} << (16 / source.windows.size());
  };
  return is_aligned(source) && map.is_valid() && std::ranges::all_of(source.taps, is_near) &&
         source.sizes[0].is_constant() &&
         (source.summed.size() == 1 || *source.sizes[0].as_int() % least_k(source.type) == 0);
}

}  // namespace

Exprs TensorSource::window_corner(const Expr& channel, const Exprs& position) const {
  Exprs corner = {channel};
  for (size_t d = 0; d < windows.size(); ++d)
    corner.push_back(position[position.size() - 1 - d] * windows[d].step + windows[d].lower);
  corner.push_back(position.size() > windows.size() ? position[0] : Expr(0));
  return corner;
}

std::optional<TensorSource> match_window(const Expr& load, const Exprs& places, const Exprs& summed) {
  return WindowMatcher(load, places, summed).run();
}

std::optional<TensorSource> as_tensor_source(const MatrixOperand& operand) {
  if (std::optional<TensorSource> matrix = as_matrix(operand)) return matrix;
  const std::optional<TensorSource> image = match_window(narrowest(operand.source), operand.own, operand.summed);
  return image && operand.is_k_major && fits_hardware(*image) ? image : std::nullopt;
}

TensorSource make_tensor_source(MatrixOperand operand, bool is_k_major, const Target& target, Plan& plan) {
  if (const auto source = as_matrix(operand); source && source->is_k_major == is_k_major) return *source;
  operand.is_k_major = is_k_major;
  make_plain(operand, target, plan);
  return as_matrix(operand).value();
}

}  // namespace isorun::compiler::schedule
