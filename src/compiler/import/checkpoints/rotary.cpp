#include "compiler/import/checkpoints/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace isorun::compiler::import::checkpoints {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int64_t kLargestHead = 1 << 16;

/// Slows each pair by the factor for the share that `slowed_share` gives, which is held from 0 to 1.
void blend(Rotary& rotary, double factor, FunctionRef<double(size_t pair)> slowed_share) {
  std::vector<double> divisors;
  for (size_t pair = 0; pair < rotary.frequencies.size(); ++pair) {
    const double share = std::clamp(slowed_share(pair), 0.0, 1.0);
    divisors.push_back(1 / (1 - share + share / factor));
  }
  rotary.frequencies = slowed(rotary.frequencies, divisors);
}

}  // namespace

Rotary plain_rotary(int64_t turned, int64_t head_size, double base) {
  if (head_size > kLargestHead)
    user_error("a head of {} elements is too large; the most is {}", head_size, kLargestHead);
  if (turned < 2 || turned % 2 != 0 || turned > head_size)
    user_error("a rotary embedding cannot turn {} elements of a head of {}", turned, head_size);
  if (base <= 1) user_error("the base of the rotary embedding is {}, and must be more than 1", base);
  Rotary rotary;
  for (int64_t first = 0; first < turned; first += 2)
    rotary.frequencies.push_back(static_cast<float>(std::pow(base, -static_cast<double>(first) / turned)));
  return rotary;
}

std::vector<float> slowed(std::vector<float> frequencies, std::span<const double> divisors) {
  constexpr double kLeastDivisor = 1e-6;
  if (divisors.size() != 1 && divisors.size() != frequencies.size())
    user_error("the rotary embedding has {} factors for {} pairs", divisors.size(), frequencies.size());
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    const double divisor = divisors[pair % divisors.size()];
    if (std::isnan(divisor) || divisor < kLeastDivisor)
      user_error("the rotary embedding cannot be scaled by {}", divisor);
    frequencies[pair] = static_cast<float>(frequencies[pair] / divisor);
  }
  return frequencies;
}

void stretch_by_turns(Rotary& rotary, const Stretch& stretch) {
  blend(rotary, stretch.factor, [&](size_t pair) {
    const double turns = static_cast<double>(stretch.original_context) * rotary.frequencies[pair] / kTurn;
    return (stretch.many_turns - turns) / (stretch.many_turns - stretch.few_turns);
  });
}

void stretch_by_pairs(Rotary& rotary, const Stretch& stretch, double base, bool rounds) {
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  const auto pair_making = [&](double turns) {
    return pairs * std::log(static_cast<double>(stretch.original_context) / (turns * kTurn)) / std::log(base);
  };
  const double fast = pair_making(stretch.many_turns);
  const double slow = pair_making(stretch.few_turns);
  const double first = std::max(rounds ? std::floor(fast) : fast, 0.0);
  const double last = std::min(rounds ? std::ceil(slow) : slow, 2 * pairs - 1);
  constexpr double kLeastSpan = 0.001;
  blend(rotary, stretch.factor,
        [&](size_t pair) { return (static_cast<double>(pair) - first) / (last == first ? kLeastSpan : last - first); });
}

double yarn_magnitude(double factor, double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); }

void stretch_by_tables(Rotary& rotary, std::span<const double> short_divisors, std::span<const double> long_divisors,
                       int64_t original_context) {
  rotary.long_frequencies = slowed(rotary.frequencies, long_divisors);
  rotary.frequencies = slowed(rotary.frequencies, short_divisors);
  rotary.short_context = original_context;
}

}  // namespace isorun::compiler::import::checkpoints
