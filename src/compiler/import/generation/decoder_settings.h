#pragma once

#include "base/hash.h"
#include "compiler/interface/import_options.h"

namespace isorun::compiler::import {

/// What the JSON files that exporters write beside a decoder's graph say of it. What they leave unsaid is 0.
struct DecoderSettings {
  std::vector<int64_t> stop_tokens;
  int64_t context = 0;
  /// Whether no longer context is possible.
  bool limits_context = false;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  /// Covers the files.
  Hash hash;
};

DecoderSettings read_decoder_settings(const Options& options);

}  // namespace isorun::compiler::import
