#pragma once

#include <memory>

#include "compiler/emit/spirv/memory_use.h"
#include "compiler/emit/spirv/packing.h"
#include "compiler/emit/spirv/parameters.h"
#include "format/target/target.h"

namespace isorun::compiler::emit::spirv {

/// In bytes.
inline constexpr int kWidestAccess = 16;

/// One of a kernel's memories. Positions are 32-bit counts of elements.
class Storage {
 public:
  virtual ~Storage() = default;

  /// Whether `count` elements, a power of two above 1, are one access when the position is a multiple of it.
  virtual bool has_access_of(int count) const = 0;
  virtual Words read(Id position, int count) = 0;
  virtual void write(Id position, const Words& values) = 0;
  /// An atomic instruction that orders no other access. Gives the old value.
  virtual Id update(spv::Op opcode, Id position, Id value) = 0;

  /// A pointer, and the memory operands that go with it.
  struct Pointer {
    Id id;
    Words attributes;
  };
  /// Sees the memory as an array of the widest accesses. Only memory that may hold a cooperative matrix can do that.
  virtual Pointer point_into_array(Id position);
};

/// Declares the memories of `kernel`, in their order. The function must not be inside a branch or a loop.
std::vector<std::unique_ptr<Storage>> declare_storage(Assembler& out, Arithmetic& math, Packer& packer,
                                                      Parameters& parameters, const kernel::Kernel& kernel,
                                                      const std::vector<MemoryUse>& uses, const Target& target);

}  // namespace isorun::compiler::emit::spirv
