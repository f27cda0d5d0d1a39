#include <algorithm>

#include "compiler/import/aten/complex.h"
#include "compiler/import/aten/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/movement.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::aten {
namespace {

enum class Spectrum : uint8_t {
  Whole,
  /// Along the last of the dimensions, only the frequencies that a real signal does not repeat.
  Half,
};

/// What is divided by the number of elements: 0 for nothing, 1 for its root and 2 for itself.
using Normalization = int64_t;

/// With a last dimension for the parts, of size 1 for a real tensor.
Tensor signal_of(Context& c) {
  if (c.type() == DType::F64) user_error("it is not supported for f64");
  return c.is_complex("self") ? to_pairs(c.b, c.tensor("self"))
                              : ops::unsqueeze(c.b, ops::convert(c.b, c.tensor("self"), DType::F32), {-1});
}

/// A length that is undefined is that of the signal.
Tensor transform_axes(Context& c, const Ints& axes, Exprs lengths, bool inverse, Spectrum spectrum,
                      Normalization normalization) {
  Builder& b = c.b;
  Tensor x = signal_of(c);
  if (axes.empty() || axes.size() != lengths.size())
    user_error("it has {} lengths for {} axes", lengths.size(), axes.size());
  Expr count = 1;
  for (size_t step = 0; step < axes.size(); ++step) {
    // The halved dimension is the first to be transformed, and the last to be transformed back.
    const size_t k = inverse ? step : axes.size() - 1 - step;
    const int axis = ops::normalize_axis(axes[k], x.rank() - 1);
    const bool is_halved = spectrum == Spectrum::Half && k + 1 == axes.size();
    if (!lengths[k].defined() || lengths[k].as_int() == -1)
      lengths[k] = is_halved && inverse ? 2 * (x.shape[axis] - 1) : x.shape[axis];
    x = ops::fourier(b, x, axis, {lengths[k], inverse, is_halved});
    count = count * lengths[k];
  }
  // An inverse transform has divided already.
  const int64_t roots = (inverse ? 2 : 0) - normalization;
  const Expr size = std::abs(roots) == 1 ? sqrt(cast(DType::F32, count)) : cast(DType::F32, count);
  x = ops::unary(b, x, [&](const Expr& e) { return roots == 0 ? e : roots > 0 ? e * size : e / size; });
  return inverse && spectrum == Spectrum::Half ? ops::squeeze(b, x, {-1}) : from_pairs(b, x);
}

/// The functions of torch.fft. They transform the last `default_rank` dimensions, or for 0 all.
Lower public_transform(int default_rank, bool inverse, Spectrum spectrum) {
  return [=](Context& c) {
    Exprs lengths = c.has("n") ? c.sizes("n") : c.has("s") ? c.sizes("s") : Exprs();
    Ints axes = c.has("dim") ? c.integers("dim") : Ints();
    const int64_t rank = default_rank > 0  ? default_rank
                         : lengths.empty() ? c.tensor("self").rank()
                                           : std::ssize(lengths);
    for (int64_t axis = -rank; axis < 0 && !c.has("dim"); ++axis) axes.push_back(axis);
    if (lengths.empty()) lengths.resize(axes.size());
    const std::string_view norm = c.text("norm", "backward");
    return transform_axes(c, axes, lengths, inverse, spectrum,
                          norm == "ortho"                   ? 1
                          : (norm == "backward") == inverse ? 2
                                                            : 0);
  };
}

Results core_transform(Context& c, bool inverse, Spectrum spectrum) {
  const Ints axes = c.integers("dim");
  Exprs lengths(axes.size());
  if (c.has("last_dim_size") && !axes.empty()) lengths.back() = c.size("last_dim_size");
  return transform_axes(c, axes, lengths, inverse, spectrum, std::clamp<int64_t>(c.integer("normalization"), 0, 2));
}

/// torch.stft has padded the signal already.
Results short_time_transform(Context& c) {
  c.ignore("return_complex");
  Builder& b = c.b;
  const Tensor given = signal_of(c);
  const Tensor x = given.rank() == 2 ? ops::unsqueeze(b, given, {0}) : given;
  const Expr length = c.size("n_fft");
  const Expr width = c.size("win_length", length);
  if (c.is_complex("window")) user_error("a complex window is not supported");
  const Tensor window = c.has("window") ? ops::convert(b, c.tensor("window"), DType::F32)
                                        : ops::fill(b, ops::checked_shape(b, {width}), constant(DType::F32, 1));
  ops::require_shape(b, window, {width}, "the window");
  const Expr margin = floor_div(length - width, 2);
  const Tensor frames = ops::short_time_fourier(b, x, c.size("hop_length", floor_div(length, 4)),
                                                ops::pad(b, window, {margin}, {length - width - margin}),
                                                {length, false, c.flag("onesided", !c.is_complex("self"))});
  Tensor pairs = ops::transpose(b, frames, {0, 2, 1, 3});
  if (c.flag("normalized"))
    pairs = ops::unary(b, pairs, [&](const Expr& e) { return e / sqrt(cast(DType::F32, length)); });
  if (given.rank() == 2) pairs = ops::squeeze(b, pairs, {0});
  return c.declared().is_complex ? from_pairs(b, pairs) : pairs;
}

}  // namespace

void add_fourier_operators(Registry& registry) {
  using enum Spectrum;
  for (const auto& [ending, rank] : {std::pair("", 1), std::pair("2", 2), std::pair("n", 0)}) {
    registry.add_complex(format("fft_fft{}", ending), public_transform(rank, false, Whole));
    registry.add_complex(format("fft_ifft{}", ending), public_transform(rank, true, Whole));
    registry.add_complex(format("fft_rfft{}", ending), public_transform(rank, false, Half));
    registry.add_complex(format("fft_irfft{}", ending), public_transform(rank, true, Half));
  }
  registry.add_complex("_fft_r2c",
                       [](Context& c) { return core_transform(c, false, c.flag("onesided") ? Half : Whole); });
  registry.add_complex("_fft_c2r", [](Context& c) { return core_transform(c, true, Half); });
  registry.add_complex("_fft_c2c", [](Context& c) { return core_transform(c, !c.flag("forward"), Whole); });
  registry.add_complex("stft", short_time_transform);
}

}  // namespace isorun::compiler::import::aten
