#pragma once

#include "compiler/emit/spirv/assembler.h"
#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::emit::spirv {

/// Reads a launch's parameter slots (format/target/spirv_abi.h), each as two words.
class Parameters {
 public:
  /// Reads them all here and now.
  Parameters(Assembler& out, const kernel::Kernel& kernel, bool has_addresses);

  Id first_group() const { return slot(0)[0]; }
  /// Groups are counted in 32 bits, so the rest of their slot is zero.
  Id zero() const { return slot(0)[1]; }
  Words buffer(int number) const { return slot(1 + number); }
  Words scalar(int number) const { return slot(1 + buffer_count_ + number); }

 private:
  Words slot(size_t number) const { return {words_[2 * number], words_[2 * number + 1]}; }

  Words read_pushed(uint32_t slot);
  Words read_uniform(uint32_t slot);
  Words read_by_address(uint32_t slot);
  /// Loads a vector of `lanes` words, and gives the two from `first` on.
  Words load_pair(spv::StorageClass storage, const Words& path, int lanes, uint32_t first);

  Assembler& out_;
  int buffer_count_;
  uint32_t slot_count_;
  Id pushed_ = 0;
  Id uniform_ = 0;
  Words words_;
};

}  // namespace isorun::compiler::emit::spirv
