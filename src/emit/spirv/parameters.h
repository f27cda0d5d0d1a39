#pragma once

#include "emit/spirv/assembler.h"
#include "kernel/ir.h"

namespace isorun::emit::spirv {

/// Reads a launch's parameter slots (module/spirv_abi.h), each as two words.
class Parameters {
 public:
  Parameters(Assembler& out, const kernel::Kernel& kernel);

  Id first_group() { return read(0)[0]; }
  /// Groups are counted in 32 bits, so the rest of their slot is zero.
  Id zero() { return read(0)[1]; }
  Words buffer(int number) { return read(1 + number); }
  Words scalar(int number) { return read(1 + buffer_count_ + number); }

 private:
  Words read(size_t slot);
  Words fetch(uint32_t place, bool pushed);

  Assembler& out_;
  int buffer_count_;
  Id pushed_ = 0;
  Id uniform_ = 0;
  /// The words of the slots that may be pushed, from wherever this launch has them.
  Words leading_;
};

}  // namespace isorun::emit::spirv
