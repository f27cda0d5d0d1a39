#include <llvm-c/Target.h>
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/IR/InstIterator.h>

#include <unordered_map>

#include "base/error.h"
#include "compiler/emit/llvm/architecture.h"
#include "compiler/emit/llvm/cpu_writer.h"
#include "compiler/emit/llvm/relocate.h"
#include "compiler/emit/llvm/widening_dot_product.h"

namespace isorun::compiler::emit {
namespace {

void initialize() {
  LLVMInitializeRISCVTargetInfo();
  LLVMInitializeRISCVTarget();
  LLVMInitializeRISCVTargetMC();
  LLVMInitializeRISCVAsmPrinter();
}

/// Converts vectors to integers by rounding their magnitudes down. The instructions that round towards zero would be
/// shorter, but they abort QEMU 7.2, which is Debian 12's.
void avoid_truncating_conversions(llvm::Function& function) {
  for (llvm::Instruction& cast : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (!llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(cast) || !cast.getType()->isVectorTy()) continue;
    llvm::IRBuilder<> ir(&cast);
    llvm::Value* x = cast.getOperand(0);
    llvm::Value* magnitude = ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
    llvm::Value* whole = ir.CreateFPToUI(ir.CreateUnaryIntrinsic(llvm::Intrinsic::floor, magnitude), cast.getType());
    if (llvm::isa<llvm::FPToSIInst>(cast)) {
      llvm::Value* is_negative = ir.CreateFCmpOLT(x, llvm::Constant::getNullValue(x->getType()));
      whole = ir.CreateSelect(is_negative, ir.CreateNeg(whole), whole);
    }
    cast.replaceAllUsesWith(whole);
    cast.eraseFromParent();
  }
}

void write_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name, const Target& target) {
  llvm::Function& function =
      write_cpu_kernel(module, kernel, name, {.has_fma = true, .dot_product = widening_dot_product});
  if (target.has("v")) avoid_truncating_conversions(function);
}

/// A constant is reached by an AUIPC, which adds the high bits of the distance to its own address, and by instructions
/// that add the low twelve, which are signed. Their relocations name the AUIPC and not the constant.
void finish(std::vector<std::byte>& image) {
  using namespace llvm::ELF;
  constexpr int kLowBits = 12;
  std::unordered_map<uint64_t, uint64_t> distances;
  relocate(image, [&](std::span<std::byte> object, const Relocation& relocation) {
    if (relocation.type == R_RISCV_PCREL_LO12_I) return;
    if (relocation.type != R_RISCV_PCREL_HI20)
      internal_error("generated code has a RISC-V relocation of type {}", relocation.type);
    const uint64_t distance = distances[relocation.place] = relocation.destination - relocation.place;
    set_bits(object, relocation.place, kLowBits, 32 - kLowBits, (distance + (1 << (kLowBits - 1))) >> kLowBits);
  });
  relocate(image, [&](std::span<std::byte> object, const Relocation& relocation) {
    if (relocation.type == R_RISCV_PCREL_LO12_I)
      set_bits(object, relocation.place, 32 - kLowBits, kLowBits, distances.at(relocation.destination));
  });
}

}  // namespace

Architecture riscv_architecture(int bits) {
  return {.triple = format("riscv{}-unknown-elf", bits),
          .processor = format("generic-rv{}", bits),
          .initialize = initialize,
          .write_kernel = write_kernel,
          .finish = finish};
}

}  // namespace isorun::compiler::emit
