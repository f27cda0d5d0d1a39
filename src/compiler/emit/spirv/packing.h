#pragma once

#include "compiler/emit/spirv/arithmetic.h"

namespace isorun::compiler::emit::spirv {

/// Turns lanes into 32-bit words and back. Lanes that came from one word give that very word again, so that data which
/// a kernel only moves is never taken apart.
class Packer {
 public:
  explicit Packer(Arithmetic& math) : math_(math) {}

  /// `values` must fill whole words.
  Words pack(DType element, const Words& values);
  Words unpack(DType element, const Words& words);

 private:
  Id join(DType element, const Words& parts);

  Arithmetic& math_;
  /// Words by the narrow lanes that they were split into.
  std::map<Words, Id> sources_;
};

}  // namespace isorun::compiler::emit::spirv
