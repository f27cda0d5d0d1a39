#pragma once

#include "compiler/import/checkpoints/checkpoint.h"
#include "compiler/import/generation/settings.h"

/// The GGUF container, versions 2 and 3: typed metadata, a list of tensors, and their bytes.
namespace isorun::compiler::import::checkpoints {

struct GgufFile {
  /// Without the lists of strings, and the long lists of numbers, which only a tokeniser needs.
  Settings metadata;
  /// The text of each token. These lie in `header`.
  std::vector<std::string_view> vocabulary;
  std::vector<StoredWeight> tensors;
  /// All that comes before the tensors' bytes.
  Bytes header;
};

bool is_gguf(const Bytes& file);

/// The tensors refer to `file`.
GgufFile read_gguf_file(const Bytes& file);

}  // namespace isorun::compiler::import::checkpoints
