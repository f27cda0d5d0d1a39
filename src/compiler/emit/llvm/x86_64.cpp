#include <llvm-c/Target.h>
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/IR/Function.h>

#include "base/error.h"
#include "compiler/emit/llvm/architecture.h"
#include "compiler/emit/llvm/cpu_writer.h"
#include "compiler/emit/llvm/relocate.h"
#include "compiler/emit/llvm/x86_64_bf16.h"
#include "compiler/emit/llvm/x86_64_integers.h"
#include "compiler/emit/llvm/x86_64_tiles.h"

namespace isorun::compiler::emit {
namespace {

void initialize() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
}

void write_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name, const Target& target) {
  llvm::Function& function = write_cpu_kernel(
      module, kernel, name,
      {target.has("fma"), x86_dot_product, x86_narrow_product, x86_pick_bytes, x86_tile_operation, x86_to_bf16});
  if (has_operation(kernel.body, kernel::Op::TileMultiply)) hold_tile_registers(function);
  const std::string vector_bits = std::to_string(8 * target.vector_bytes);
  function.addFnAttr("tune-cpu", "generic");
  function.addFnAttr("prefer-vector-width", vector_bits);
  function.addFnAttr("min-legal-vector-width", vector_bits);
}

void patch(std::span<std::byte> object, const Relocation& relocation) {
  if (relocation.type != llvm::ELF::R_X86_64_PC32 && relocation.type != llvm::ELF::R_X86_64_PLT32) {
    internal_error("generated code has an x86-64 relocation of type {}", relocation.type);
  }
  store_scalar(DType::I32, relocation.destination - relocation.place, &object[relocation.place]);
}

}  // namespace

Architecture x86_64_architecture() {
  return {.triple = "x86_64-unknown-linux-gnu",
          .processor = "x86-64",
          // Older processors take prefetchw as doing nothing.
          .fixed_features = "+prfchw",
          .initialize = initialize,
          .write_kernel = write_kernel,
          .finish = [](std::vector<std::byte>& image) { relocate(image, &patch); }};
}

}  // namespace isorun::compiler::emit
