#include "compiler/emit/llvm/x86_64_tiles.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

namespace isorun::compiler::emit {

void x86_tile_operation(llvm::IRBuilder<>& ir, const kernel::Instruction& instruction, llvm::Value* address,
                        llvm::Value* pitch) {
  using namespace llvm::Intrinsic;
  const auto tile = [&](int number) { return ir.getInt8(static_cast<uint8_t>(number)); };
  if (instruction.op == kernel::Op::TileMultiply) {
    const auto& [multiply, sums, left, right] = instruction.get<kernel::TileProduct>();
    const ID of_bytes = is_signed(multiply.lhs) ? (is_signed(multiply.rhs) ? x86_tdpbssd : x86_tdpbsud)
                                                : (is_signed(multiply.rhs) ? x86_tdpbusd : x86_tdpbuud);
    ir.CreateIntrinsic(multiply.lhs == DType::BF16 ? x86_tdpbf16ps : of_bytes, {},
                       {tile(sums), tile(left), tile(right)});
    return;
  }
  llvm::Value* own = tile(instruction.get<kernel::TileRegister>().number);
  if (instruction.op == kernel::Op::TileZero) {
    ir.CreateIntrinsic(x86_tilezero, {}, {own});
  } else {
    const ID load = instruction.get<kernel::TileRegister>().is_streamed ? x86_tileloaddt164 : x86_tileloadd64;
    ir.CreateIntrinsic(instruction.op == kernel::Op::TileLoad ? load : x86_tilestored64, {}, {own, address, pitch});
  }
}

void hold_tile_registers(llvm::Function& function) {
  // Palette 1, then from byte 16 the bytes in each register's lines as U16, and from byte 48 its lines.
  std::array<uint8_t, 64> bytes{1};
  for (int tile = 0; tile < kTileRegisters; ++tile) {
    bytes[16 + 2 * tile] = kTileLineBytes;
    bytes[48 + tile] = kTileLines;
  }
  llvm::Constant* contents = llvm::ConstantDataArray::get(function.getContext(), llvm::ArrayRef(bytes));
  auto* shapes = new llvm::GlobalVariable(*function.getParent(), contents->getType(), true,
                                          llvm::GlobalValue::PrivateLinkage, contents, "tile_shapes");
  llvm::IRBuilder<> ir(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  ir.CreateIntrinsic(llvm::Intrinsic::x86_ldtilecfg, {}, {shapes});
  for (llvm::BasicBlock& block : function) {
    if (!llvm::isa<llvm::ReturnInst>(block.getTerminator())) continue;
    ir.SetInsertPoint(block.getTerminator());
    ir.CreateIntrinsic(llvm::Intrinsic::x86_tilerelease, {}, {});
  }
}

}  // namespace isorun::compiler::emit
