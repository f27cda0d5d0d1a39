#include "compiler/emit/llvm/cpu_writer.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include "base/error.h"
#include "compiler/emit/common/emitter.h"
#include "compiler/emit/llvm/function_writer.h"
#include "compiler/emit/llvm/scalar_ops.h"

namespace isorun::compiler::emit {
namespace {

class CpuWriter final : public FunctionWriter {
 public:
  CpuWriter(llvm::Function* function, const kernel::Kernel& kernel, const CpuInstructions& instructions)
      : FunctionWriter(function, kernel, instructions.has_fma),
        instructions_(instructions),
        layout_(lay_out_shared(kernel, kernel::kBufferAlignment)) {}

 private:
  enum Parameter { kBuffers, kScalars, kGroup, kShared };

  llvm::Value* buffer(int number) override { return table_entry(kBuffers, number, ir().getPtrTy()); }
  llvm::Value* argument(int number) override { return table_entry(kScalars, number, ir().getInt64Ty()); }
  llvm::Value* shared(int memory) override {
    return ir().CreateConstGEP1_64(ir().getInt8Ty(), function().getArg(kShared), layout_.offsets[memory]);
  }
  llvm::Value* group_id() override { return function().getArg(kGroup); }
  llvm::Value* thread_id() override { return ir().getInt32(0); }

  llvm::Value* load(const Access& access) override {
    llvm::Type* type = type_of(access.type);
    const llvm::Align alignment(access.alignment);
    if (llvm::Value* strided = load_strided(access)) return strided;
    llvm::Value* pointer = address(access.memory, access.position);
    const bool gathers = pointer->getType()->isVectorTy();
    if (access.mask != nullptr && access.mask->getType()->isVectorTy() && !gathers) {
      return ir().CreateMaskedLoad(type, pointer, alignment, access.mask, llvm::Constant::getNullValue(type));
    }
    // Reading zeros from elsewhere needs no branch, and a broadcast or an arithmetic instruction can still absorb it.
    if (access.mask != nullptr) {
      llvm::Value* elsewhere = zeros(gathers ? type->getScalarType() : type);
      if (gathers) elsewhere = ir().CreateVectorSplat(access.type.lanes, elsewhere);
      pointer = ir().CreateSelect(access.mask, pointer, elsewhere);
    }
    if (gathers) return ir().CreateMaskedGather(type, pointer, alignment);
    return ir().CreateAlignedLoad(type, pointer, alignment);
  }

  /// One lane of a vector that is made of scalars and constants by sums and products; null for any other.
  llvm::Value* lane_of(llvm::Value* vector, int lane) {
    if (auto* constant = llvm::dyn_cast<llvm::Constant>(vector)) return constant->getAggregateElement(lane);
    if (llvm::Value* scalar = llvm::getSplatValue(vector)) return scalar;
    auto* step = llvm::dyn_cast<llvm::BinaryOperator>(vector);
    if (step == nullptr || (step->getOpcode() != llvm::Instruction::Add && step->getOpcode() != llvm::Instruction::Mul))
      return nullptr;
    llvm::Value* a = lane_of(step->getOperand(0), lane);
    llvm::Value* b = a != nullptr ? lane_of(step->getOperand(1), lane) : nullptr;
    return b != nullptr ? ir().CreateBinOp(step->getOpcode(), a, b) : nullptr;
  }

  /// A gather at evenly spaced places, as scalar loads whose addresses never pass through a vector. Null for others.
  llvm::Value* load_strided(const Access& access) {
    if (!access.position->getType()->isVectorTy() || access.mask != nullptr || lane_of(access.position, 0) == nullptr)
      return nullptr;
    llvm::Value* vector = llvm::PoisonValue::get(type_of(access.type));
    for (int lane = 0; lane < access.type.lanes; ++lane) {
      llvm::Value* pointer = address(access.memory, lane_of(access.position, lane));
      vector = ir().CreateInsertElement(vector, ir().CreateLoad(type_of({access.type.element}), pointer), lane);
    }
    return vector;
  }

  void store(const Access& access, llvm::Value* value) override {
    const llvm::Align alignment(access.alignment);
    const bool by_lane = access.mask != nullptr && access.mask->getType()->isVectorTy();
    const auto write = [&] {
      llvm::Value* pointer = address(access.memory, access.position);
      if (pointer->getType()->isVectorTy()) {
        ir().CreateMaskedScatter(value, pointer, alignment, by_lane ? access.mask : nullptr);
      } else if (by_lane) {
        ir().CreateMaskedStore(value, pointer, alignment, access.mask);
      } else {
        ir().CreateAlignedStore(value, pointer, alignment);
      }
      return Values{};
    };
    branch(access.mask == nullptr || by_lane ? ir().getTrue() : access.mask, write, [] { return Values{}; });
  }

  llvm::Value* scalar_op(ScalarOp op, kernel::Type result, kernel::Type operand, const Values& operands) override {
    const bool narrows = op == ScalarOp::Cast && operand.element == DType::I64 && result.element == DType::I32;
    llvm::Value* better =
        narrows && instructions_.narrow != nullptr ? instructions_.narrow(ir(), operands[0]) : nullptr;
    return better != nullptr ? better : FunctionWriter::scalar_op(op, result, operand, operands);
  }

  llvm::Value* device_operation(const kernel::Instruction& instruction, const Values& operands) override {
    if (instruction.op == kernel::Op::DotProduct)
      return instructions_.dot_product(ir(), operands, instruction.get<MatrixInstruction>());
    if (instruction.op == kernel::Op::TileZero || instruction.op == kernel::Op::TileMultiply) {
      instructions_.tile_operation(ir(), instruction, nullptr, nullptr);
      return nullptr;
    }
    if (instruction.op == kernel::Op::TileLoad || instruction.op == kernel::Op::TileStore) {
      llvm::Value* pitch =
          ir().CreateMul(operands[1], ir().getInt64(byte_size(kernel().memories[instruction.memory].element)));
      instructions_.tile_operation(ir(), instruction, address(instruction.memory, operands[0]), pitch);
      return nullptr;
    }
    if (instruction.op == kernel::Op::Native) return instructions_.pick_bytes(ir(), operands[0], operands[1]);
    if (instruction.op == kernel::Op::Prefetch) {
      const int locality = instruction.get<kernel::CacheLevel>().level == 2 ? 2 : 3;
      return ir().CreateIntrinsic(
          llvm::Intrinsic::prefetch, {ir().getPtrTy()},
          {address(instruction.memory, operands[0]), ir().getInt32(0), ir().getInt32(locality), ir().getInt32(1)});
    }
    if (instruction.op == kernel::Op::Atomic) {
      const bool has_sign = is_signed(kernel().memories[instruction.memory].element);
      return ir().CreateAtomicRMW(atomic_kind(instruction.scalar, has_sign), address(instruction.memory, operands[0]),
                                  operands[1], llvm::Align(4), llvm::AtomicOrdering::SequentiallyConsistent);
    }
    internal_error("kernel {} has an operation that needs workgroups", kernel().name);
  }

  llvm::Value* table_entry(Parameter table, int number, llvm::Type* type) {
    llvm::LoadInst* entry =
        ir().CreateLoad(type, ir().CreateConstGEP1_64(ir().getInt64Ty(), function().getArg(table), number));
    // This lets the register allocator read it again instead of spilling it.
    entry->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(ir().getContext(), {}));
    return entry;
  }

  /// Constant memory that holds a zero of `type`.
  llvm::Value* zeros(llvm::Type* type) {
    const uint64_t bytes = module().getDataLayout().getTypeAllocSize(type);
    const std::string name = format("zeros{}", bytes);
    if (llvm::GlobalVariable* known = module().getNamedGlobal(name)) return known;
    llvm::Type* array = llvm::ArrayType::get(ir().getInt8Ty(), bytes);
    auto* global = new llvm::GlobalVariable(module(), array, true, llvm::GlobalValue::PrivateLinkage,
                                            llvm::Constant::getNullValue(array), name);
    global->setAlignment(llvm::Align(kernel::kBufferAlignment));
    return global;
  }

  CpuInstructions instructions_;
  SharedLayout layout_;
};

}  // namespace

llvm::Function& write_cpu_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name,
                                 const CpuInstructions& instructions) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::get(context, 0);
  llvm::FunctionType* signature = llvm::FunctionType::get(
      llvm::Type::getVoidTy(context), {pointer, pointer, llvm::Type::getInt64Ty(context), pointer}, false);
  llvm::Function* function = llvm::Function::Create(signature, llvm::GlobalValue::ExternalLinkage, name, module);
  function->setAlignment(llvm::Align(64));
  function->addFnAttr("no-builtins");
  function->addFnAttr("no-jump-tables", "true");
  CpuWriter(function, kernel, instructions).write();
  return *function;
}

}  // namespace isorun::compiler::emit
