#pragma once

#include "format/module/module.h"

namespace isorun::runtime {

/// What a module says of its entry point "generate". See format/module/generation.h.
struct LanguageModel {
  /// Throws a UserError if `executable` has no such entry point, or its ports are not those of one.
  LanguageModel(const module::Module& module, const module::Executable& executable);

  /// `wanted`, or for 0 the usual one. Throws a UserError if the model cannot have it.
  int64_t choose_context(int64_t wanted) const;
  std::span<const module::Port> cache_ports() const;
  /// What the cache takes for each token of a sequence.
  double cache_bytes() const;

  const module::Function& entry;
  int64_t vocabulary = 0;
  bool has_fixed_cache = false;
  bool can_pad = false;
  int64_t usual_context = 0;
  int64_t longest_context = 0;
  /// Of the weights that one token reads.
  int64_t weight_bytes = 0;
  std::vector<int32_t> stop_tokens;
};

}  // namespace isorun::runtime
