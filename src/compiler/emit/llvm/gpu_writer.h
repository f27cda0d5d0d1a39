#pragma once

#include "compiler/emit/common/emitter.h"
#include "compiler/emit/llvm/function_writer.h"

namespace isorun::compiler::emit {

/// NVPTX and AMDGPU number these address spaces alike.
inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;

/// Declares a GPU kernel, whose parameters are its buffers and then its scalars, 64 bits each, and its tensor maps.
llvm::Function* declare_gpu_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name);

/// What GPUs have in common: a thread reaches memory 16 bytes at a time at most, and its registers are 32-bit words.
class GpuWriter : public FunctionWriter {
 protected:
  /// The part of an access that one instruction does: `words` registers of `word_bytes` each.
  struct Piece {
    int first_lane;
    kernel::Type type;
    int word_bytes;
    int words;
    llvm::Value* pointer;
    llvm::Value* mask;
  };

  /// `function` is from declare_gpu_kernel.
  GpuWriter(llvm::Function* function, const kernel::Kernel& kernel, int64_t shared_alignment);

  /// The block that holds all Shared memories.
  virtual llvm::Value* shared_block() = 0;
  /// `word` of the thread whose place in the subgroup is this one's XOR `lane_mask`.
  virtual llvm::Value* shuffle_word(llvm::Value* word, int64_t lane_mask) = 0;
  /// These two branch round a piece that has a mask.
  virtual llvm::Value* load_piece(int memory, const Piece& piece);
  virtual void store_piece(int memory, const Piece& piece, llvm::Value* value);

  llvm::Value* load(const Access& access) final;
  void store(const Access& access, llvm::Value* value) final;
  llvm::Value* shuffle(llvm::Value* value, int64_t lane_mask);

  /// Calls an intrinsic whose result is below `bound`.
  llvm::Value* special_register(llvm::Intrinsic::ID which, uint32_t bound);
  llvm::Type* words_type(const Piece& piece);
  Values to_words(llvm::Value* value);
  kernel::Space space_of(int memory) const { return kernel().memories[memory].space; }
  /// Whether nothing writes `memory` while the kernel runs. One that starts early overlaps the launches that make its
  /// inputs, and a load marked read-only could be moved above its GridWait.
  bool is_read_only(int memory) const;
  int64_t shared_bytes() const { return layout_.bytes; }

 private:
  llvm::Value* buffer(int number) final { return function().getArg(number); }
  llvm::Value* argument(int number) final { return function().getArg(info_.writes.size() + number); }
  llvm::Value* shared(int memory) final;

  /// Cuts an access into the widest instructions that its alignment and mask allow.
  std::vector<Piece> split(const Access& access);

  module::KernelInfo info_;
  SharedLayout layout_;
};

}  // namespace isorun::compiler::emit
