#include <llvm-c/Target.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "base/error.h"
#include "compiler/emit/llvm/amdgpu_fragments.h"
#include "compiler/emit/llvm/amdgpu_link.h"
#include "compiler/emit/llvm/architecture.h"
#include "compiler/emit/llvm/gpu_writer.h"
#include "compiler/emit/llvm/scalar_ops.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::emit {
namespace {

using kernel::Op;

constexpr int64_t kSharedAlignment = 16;
constexpr int kCodeObjectVersion = 500;

class AmdgpuWriter final : public GpuWriter {
 public:
  AmdgpuWriter(llvm::Function* function, const kernel::Kernel& kernel, const Target& target)
      : GpuWriter(function, kernel, kSharedAlignment),
        wave_size_(target.subgroup_size),
        unit_(amd_matrix_unit(target.architecture)) {
    // LLVM would end the process.
    if (shared_bytes() > target.shared_bytes) {
      internal_error("kernel {} has {} bytes of shared memory, and {} allows {}", kernel.name, shared_bytes(),
                     to_string(target), target.shared_bytes);
    }
  }

 private:
  /// It is static, so that the back end knows how many waves share a compute unit's registers.
  llvm::Value* shared_block() override {
    if (block_ == nullptr) {
      llvm::Type* bytes = llvm::ArrayType::get(ir().getInt8Ty(), shared_bytes());
      block_ = new llvm::GlobalVariable(module(), bytes, false, llvm::GlobalValue::InternalLinkage,
                                        llvm::PoisonValue::get(bytes), function().getName() + ".shared", nullptr,
                                        llvm::GlobalValue::NotThreadLocal, kSharedSpace);
      block_->setAlignment(llvm::Align(kSharedAlignment));
    }
    return block_;
  }

  llvm::Value* group_id() override { return special_register(llvm::Intrinsic::amdgcn_workgroup_id_x, INT32_MAX); }
  llvm::Value* thread_id() override {
    return special_register(llvm::Intrinsic::amdgcn_workitem_id_x, kernel().threads);
  }
  llvm::Value* place_in_wave() { return ir().CreateAnd(thread_id(), wave_size_ - 1); }

  Fragment fragment_of(kernel::Type type) const {
    return amd_fragment(unit_, type.matrix.role, std::max(type.matrix.rows, type.matrix.columns));
  }

  kernel::Type held_as(kernel::Type type) const override {
    return type.is_matrix() ? kernel::Type{type.element, fragment_of(type).lanes} : type;
  }

  /// LLVM 19 would round a product to F16 with v_fma_mix, as a * b + 0, which loses the sign of a zero.
  llvm::Value* scalar_op(ScalarOp op, kernel::Type result, kernel::Type operand, const Values& operands) override {
    if (op != ScalarOp::Cast || result.element != DType::F16 || operand.element != DType::F32) {
      return FunctionWriter::scalar_op(op, result, operand, operands);
    }
    Values lanes;
    for (int lane = 0; lane < operand.lanes; ++lane) {
      lanes.push_back(ir().CreateArithmeticFence(extract(operands[0], lane), ir().getFloatTy()));
    }
    return FunctionWriter::scalar_op(op, result, operand, {concatenate(lanes)});
  }

  llvm::Value* device_operation(const kernel::Instruction& instruction, const Values& operands) override {
    switch (instruction.op) {
      // These GPUs have no instruction for it.
      case Op::Prefetch: return nullptr;
      case Op::Atomic: return atomic(instruction, operands);
      case Op::Barrier: return barrier();
      case Op::Native: return native(instruction, operands);
      case Op::ShuffleXor: return shuffle(operands[0], instruction.get<kernel::XorDistance>().threads);
      case Op::CooperativeLoad: return load(fragment_access(instruction, instruction.results[0], operands));
      case Op::CooperativeStore:
        store(fragment_access(instruction, instruction.operands[2], operands), operands[2]);
        return nullptr;
      case Op::DotProduct:
        return ir().CreateIntrinsic(llvm::Intrinsic::amdgcn_sdot4, {},
                                    {to_words(operands[0])[0], to_words(operands[1])[0], operands[2], ir().getFalse()});
      case Op::CooperativeMultiply: return multiply(kernel().type(instruction.operands[0]).element, operands);
      default: internal_error("kernel {} has {}, which AMD GPUs lack", kernel().name, to_string(instruction.op));
    }
  }

  llvm::Value* native(const kernel::Instruction& instruction, const Values& operands) {
    const bool divides = instruction.get<kernel::NativeFunction>().kind == kernel::NativeFunction::Kind::Divide;
    Values lanes;
    for (int lane = 0; lane < kernel().type(instruction.results[0]).lanes; ++lane) {
      llvm::Value* result = ir().CreateUnaryIntrinsic(
          divides ? llvm::Intrinsic::amdgcn_rcp : llvm::Intrinsic::amdgcn_exp2, extract(operands.back(), lane));
      lanes.push_back(divides ? ir().CreateFMul(extract(operands[0], lane), result) : result);
    }
    return concatenate(lanes);
  }

  llvm::SyncScope::ID scope(llvm::StringRef name) { return ir().getContext().getOrInsertSyncScopeID(name); }

  llvm::Value* atomic(const kernel::Instruction& instruction, const Values& operands) {
    const bool has_sign = is_signed(kernel().memories[instruction.memory].element);
    const bool is_ordered = instruction.get<kernel::Ordering>().is_ordered;
    return ir().CreateAtomicRMW(atomic_kind(instruction.scalar, has_sign), address(instruction.memory, operands[0]),
                                operands[1], llvm::Align(4),
                                is_ordered ? llvm::AtomicOrdering::AcquireRelease : llvm::AtomicOrdering::Monotonic,
                                scope("agent"));
  }

  /// s_barrier alone orders no memory.
  llvm::Value* barrier() {
    ir().CreateFence(llvm::AtomicOrdering::Release, scope("workgroup"));
    ir().CreateIntrinsic(llvm::Intrinsic::amdgcn_s_barrier, {}, {});
    ir().CreateFence(llvm::AtomicOrdering::Acquire, scope("workgroup"));
    return nullptr;
  }

  llvm::Value* shuffle_word(llvm::Value* word, int64_t lane_mask) override {
    llvm::Value* source_bytes = ir().CreateShl(ir().CreateXor(place_in_wave(), lane_mask), 2);
    return ir().CreateIntrinsic(llvm::Intrinsic::amdgcn_ds_bpermute, {}, {source_bytes, word});
  }

  /// The thread's part of a CooperativeLoad or CooperativeStore of `matrix`.
  Access fragment_access(const kernel::Instruction& instruction, kernel::Value matrix, const Values& operands) {
    const kernel::Type type = kernel().type(matrix);
    const Fragment fragment = fragment_of(type);
    const bool follows_line =
        strip_follows_line(type.matrix.role, instruction.get<kernel::Orientation>().is_transposed);
    const auto number = [&](int value) { return llvm::ConstantInt::get(operands[0]->getType(), value); };
    llvm::Value* between_strips = follows_line ? operands[1] : number(1);
    llvm::Value* along_strip = follows_line ? number(1) : operands[1];

    llvm::Value* thread = ir().CreateZExt(place_in_wave(), operands[0]->getType());
    llvm::Value* strip = ir().CreateURem(thread, number(kAmdMatrixSide));
    llvm::Value* first = ir().CreateMul(ir().CreateUDiv(thread, number(kAmdMatrixSide)), number(fragment.run_step));
    llvm::Value* own = ir().CreateMul(strip, between_strips);
    own = ir().CreateAdd(own, ir().CreateMul(first, along_strip));
    llvm::Value* start = ir().CreateAdd(operands[0], own);

    const int64_t element_bytes = byte_size(type.element);
    if (follows_line && fragment.lane_step == 1) {
      return {instruction.memory, held_as(type), start, nullptr, std::min<int64_t>(fragment.lanes * element_bytes, 16)};
    }
    Values positions;
    for (int lane = 0; lane < fragment.lanes; ++lane) {
      positions.push_back(ir().CreateAdd(start, ir().CreateMul(along_strip, number(lane * fragment.lane_step))));
    }
    return {instruction.memory, held_as(type), concatenate(positions), nullptr, element_bytes};
  }

  llvm::Value* multiply_bytes(const Values& operands) {
    namespace intrinsic = llvm::Intrinsic;
    if (unit_ == AmdMatrixUnit::Wmma) {
      // Each operand is signed, and the sums do not saturate.
      return ir().CreateIntrinsic(operands[2]->getType(), intrinsic::amdgcn_wmma_i32_16x16x16_iu8,
                                  {ir().getTrue(), concatenate(to_words(operands[0])), ir().getTrue(),
                                   concatenate(to_words(operands[1])), operands[2], ir().getFalse()});
    }
    llvm::Type* type = ir().getIntNTy(operands[0]->getType()->getPrimitiveSizeInBits());
    Values inputs = {ir().CreateBitCast(operands[0], type), ir().CreateBitCast(operands[1], type), operands[2]};
    inputs.append(3, ir().getInt32(0));
    return ir().CreateIntrinsic(
        type->isIntegerTy(64) ? intrinsic::amdgcn_mfma_i32_16x16x32_i8 : intrinsic::amdgcn_mfma_i32_16x16x16i8, {},
        inputs);
  }

  llvm::Value* multiply(DType operand_type, const Values& operands) {
    if (operand_type == DType::I8) return multiply_bytes(operands);
    namespace intrinsic = llvm::Intrinsic;
    // The instructions for BF16 take integers, which is how values of both types are kept.
    const bool is_f16 = operand_type == DType::F16;
    llvm::Type* type = is_f16 ? operands[0]->getType()->getWithNewType(ir().getHalfTy()) : operands[0]->getType();
    Values inputs = {ir().CreateBitCast(operands[0], type), ir().CreateBitCast(operands[1], type), operands[2]};
    if (unit_ == AmdMatrixUnit::Wmma) {
      return ir().CreateIntrinsic(
          operands[2]->getType(),
          is_f16 ? intrinsic::amdgcn_wmma_f32_16x16x16_f16 : intrinsic::amdgcn_wmma_f32_16x16x16_bf16, inputs);
    }
    // No broadcast or swizzle of the operands.
    inputs.append(3, ir().getInt32(0));
    return ir().CreateIntrinsic(
        is_f16 ? intrinsic::amdgcn_mfma_f32_16x16x16f16 : intrinsic::amdgcn_mfma_f32_16x16x16bf16_1k, {}, inputs);
  }

  int wave_size_;
  AmdMatrixUnit unit_;
  llvm::GlobalVariable* block_ = nullptr;
};

/// The 32-bit results that `block` computes from what it reads of Shared memory, and that later blocks use.
std::vector<llvm::Value*> results_of_shared_reads(llvm::BasicBlock& block) {
  llvm::SmallPtrSet<llvm::Value*, 32> derived;
  std::vector<llvm::Value*> results;
  for (llvm::Instruction& instruction : block) {
    if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
      if (load->getPointerAddressSpace() == kSharedSpace) derived.insert(&instruction);
      continue;
    }
    // MFMA stays where it is, and a use of its accumulators would copy them out of their own registers.
    const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (call != nullptr && call->getCalledFunction() != nullptr &&
        call->getCalledFunction()->getName().contains("mfma"))
      continue;
    if (llvm::none_of(instruction.operand_values(), [&](llvm::Value* value) { return derived.contains(value); }))
      continue;
    derived.insert(&instruction);
    if (instruction.getType()->getScalarSizeInBits() == 32 && instruction.isUsedOutsideOfBlock(&block)) {
      results.push_back(&instruction);
    }
  }
  return results;
}

/// The back end sinks arithmetic to the block that uses it, while the loads that feed it must stay before the next
/// barrier. Whole tiles would so wait in registers, and spill. An empty use at the end of its own block holds it there.
void keep_arithmetic_near_shared_reads(llvm::Function& function) {
  for (llvm::BasicBlock& block : function) {
    llvm::IRBuilder<> ir(block.getTerminator());
    for (llvm::Value* result : results_of_shared_reads(block)) {
      const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(result->getType());
      auto* signature = llvm::FunctionType::get(ir.getVoidTy(), {result->getType()->getScalarType()}, false);
      for (unsigned lane = 0; lane < (vector != nullptr ? vector->getNumElements() : 1); ++lane) {
        ir.CreateCall(llvm::InlineAsm::get(signature, "", "v", true),
                      vector != nullptr ? ir.CreateExtractElement(result, lane) : result);
      }
    }
  }
}

/// LLVM's defaults keep subnormals, and round divisions and square roots correctly.
void write_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name, const Target& target) {
  constexpr const char* kVersionFlag = "amdhsa_code_object_version";
  if (module.getModuleFlag(kVersionFlag) == nullptr) {
    module.addModuleFlag(llvm::Module::Error, kVersionFlag, kCodeObjectVersion);
  }
  llvm::Function* function = declare_gpu_kernel(module, kernel, name);
  function->setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
  function->setVisibility(llvm::GlobalValue::ProtectedVisibility);
  function->addFnAttr("amdgpu-flat-work-group-size", format("{0},{0}", kernel.threads));
  function->addFnAttr("uniform-work-group-size", "true");
  // Each of these would take registers, and some make HIP set up a service for every launch.
  for (const char* input : {"completion-action", "default-queue", "dispatch-id", "dispatch-ptr", "heap-ptr",
                            "hostcall-ptr", "implicitarg-ptr", "lds-kernel-id", "multigrid-sync-arg", "queue-ptr",
                            "workgroup-id-y", "workgroup-id-z", "workitem-id-y", "workitem-id-z"}) {
    function->addFnAttr(format("amdgpu-no-{}", input));
  }
  AmdgpuWriter(function, kernel, target).write();
  keep_arithmetic_near_shared_reads(*function);
}

void initialize() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
}

/// A target may come from a file.
void check_target(const Target& target) {
  const std::string& processor = target.architecture;
  if (target.subgroup_size != amd_wave_size(processor)) {
    user_error("{} has subgroups of {}, and the waves of {} have {} threads", to_string(target), target.subgroup_size,
               processor, amd_wave_size(processor));
  }
  for (const DType operand_type : {DType::F16, DType::BF16, DType::I8}) {
    const std::optional<MatrixShape> shape = cooperative_shape(target, operand_type);
    if (shape &&
        (shape != amd_matrix_shape(processor, operand_type) || amd_matrix_unit(processor) == AmdMatrixUnit::None)) {
      user_error("{} has the feature {}, which {} lacks", to_string(target), cooperative_feature(operand_type, *shape),
                 processor);
    }
  }
}

}  // namespace

Architecture amdgpu_architecture(const Target& target) {
  check_target(target);
  return {.triple = "amdgcn-amd-amdhsa",
          .processor = target.architecture,
          .fixed_features = format("+wavefrontsize{}", target.subgroup_size),
          .shared_alignment = kSharedAlignment,
          .initialize = initialize,
          .write_kernel = write_kernel,
          .finish = [](std::vector<std::byte>& image) { image = link_code_object(image); },
          .image_extension = "hsaco"};
}

}  // namespace isorun::compiler::emit
