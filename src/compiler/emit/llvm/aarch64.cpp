#include <llvm-c/Target.h>
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/IR/IntrinsicsAArch64.h>

#include "base/error.h"
#include "compiler/emit/llvm/architecture.h"
#include "compiler/emit/llvm/cpu_writer.h"
#include "compiler/emit/llvm/dot_product_words.h"
#include "compiler/emit/llvm/relocate.h"
#include "compiler/emit/llvm/widening_dot_product.h"

namespace isorun::compiler::emit {
namespace {

void initialize() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

llvm::Value* dot_product(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> operands, const MatrixInstruction& kind) {
  if (kind.lhs == DType::I16) return widening_dot_product(ir, operands, kind);
  using namespace llvm::Intrinsic;
  const ID add = kind.lhs == DType::BF16 ? aarch64_neon_bfdot
                 : kind.lhs != kind.rhs  ? aarch64_neon_usdot
                 : is_signed(kind.lhs)   ? aarch64_neon_sdot
                                         : aarch64_neon_udot;
  llvm::Type* parts = kind.lhs == DType::BF16 ? llvm::FixedVectorType::get(ir.getBFloatTy(), 8)
                                              : llvm::FixedVectorType::get(ir.getInt8Ty(), 16);
  llvm::Value* sums = operands[2];
  for (auto [first, second] : dot_product_words(ir, operands)) {
    // USDOT takes the unsigned bytes first.
    if (kind.lhs == DType::U8 && kind.rhs == DType::I8) std::swap(first, second);
    sums = ir.CreateIntrinsic(sums->getType(), add,
                              {sums, ir.CreateBitCast(second, parts), ir.CreateBitCast(first, parts)});
  }
  return sums;
}

llvm::Value* pick_bytes(llvm::IRBuilder<>& ir, llvm::Value* table, llvm::Value* words) {
  llvm::Value* picked = ir.CreateIntrinsic(table->getType(), llvm::Intrinsic::aarch64_neon_tbl1,
                                           {table, ir.CreateBitCast(words, table->getType())});
  return ir.CreateBitCast(picked, words->getType());
}

void write_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name, const Target&) {
  llvm::Function& function =
      write_cpu_kernel(module, kernel, name, {.has_fma = true, .dot_product = dot_product, .pick_bytes = pick_bytes});
  // Apple's systems want x29 to point at a frame record at all times.
  function.addFnAttr("frame-pointer", "all");
}

/// A constant is reached by its page, relative to the instruction's, and then by its offset in that page.
void patch(std::span<std::byte> object, const Relocation& relocation) {
  using namespace llvm::ELF;
  constexpr int kPageBits = 12;
  const auto set_offset = [&](int scale) {
    set_bits(object, relocation.place, 10, kPageBits, relocation.destination % (1 << kPageBits) >> scale);
  };
  switch (relocation.type) {
    case R_AARCH64_ADR_PREL_PG_HI21: {
      const uint64_t pages = (relocation.destination >> kPageBits) - (relocation.place >> kPageBits);
      set_bits(object, relocation.place, 29, 2, pages);
      return set_bits(object, relocation.place, 5, 19, pages >> 2);
    }
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return set_offset(0);
    case R_AARCH64_LDST16_ABS_LO12_NC: return set_offset(1);
    case R_AARCH64_LDST32_ABS_LO12_NC: return set_offset(2);
    case R_AARCH64_LDST64_ABS_LO12_NC: return set_offset(3);
    case R_AARCH64_LDST128_ABS_LO12_NC: return set_offset(4);
    default: internal_error("generated code has an AArch64 relocation of type {}", relocation.type);
  }
}

}  // namespace

Architecture aarch64_architecture() {
  return {.triple = "aarch64-unknown-linux-gnu",
          .processor = "generic",
          // Android and macOS keep x18 for themselves.
          .fixed_features = "+reserve-x18",
          .initialize = initialize,
          .write_kernel = write_kernel,
          .finish = [](std::vector<std::byte>& image) { relocate(image, &patch); }};
}

}  // namespace isorun::compiler::emit
