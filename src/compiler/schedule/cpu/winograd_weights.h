#pragma once

#include <optional>
#include <span>
#include <vector>

namespace isorun::compiler::schedule {

/// The typical size of each channel's weights, of which the largest is 1, if Winograd's method suits them. `weights`
/// are by column, channel and tap.
///
/// The method's error at an output follows all the inputs of its patch, each times the largest tap of its kernel. A
/// kernel can test that the patch's inputs are like those of each window, but that says little unless every output
/// gives each input a weight near its channel's typical one. So weights that are sparse or lopsided do not suit. Nor do
/// whole numbers or others of few bits, whose plain sums are often exact, nor any that are not finite.
std::optional<std::vector<float>> find_channel_scales(std::span<const float> weights, size_t channels, size_t taps);

}  // namespace isorun::compiler::schedule
