#pragma once

#include "compiler/import/checkpoints/checkpoint.h"

/// The frequencies of rotary embeddings, and the ways in which models stretch them for longer contexts.
namespace isorun::compiler::import::checkpoints {

/// For the first `turned` elements of a head of `head_size`, with frequencies that fall from 1 towards 1 / `base`.
Rotary plain_rotary(int64_t turned, int64_t head_size, double base);

/// `frequencies`, each over its own divisor, or all over a single one.
std::vector<float> slowed(std::vector<float> frequencies, std::span<const double> divisors);

/// Slows by `factor` the pairs that make fewer than `few_turns` turns in the `original_context`, keeps those that make
/// more than `many_turns`, and blends the rest.
struct Stretch {
  double factor = 1;
  int64_t original_context = 0;
  double few_turns = 1;
  double many_turns = 32;
};

/// Llama 3's blend, which is linear in the number of turns.
void stretch_by_turns(Rotary& rotary, const Stretch& stretch);

/// YaRN's blend, which is linear in a pair's number. With `rounds`, it starts and ends at whole pairs.
void stretch_by_pairs(Rotary& rotary, const Stretch& stretch, double base, bool rounds);
/// What YaRN scales the cosines and sines by.
double yarn_magnitude(double factor, double weight = 1);

/// LongRoPE: one divisor for each pair within the `original_context`, and another beyond it.
void stretch_by_tables(Rotary& rotary, std::span<const double> short_divisors, std::span<const double> long_divisors,
                       int64_t original_context);

}  // namespace isorun::compiler::import::checkpoints
