#include "compiler/emit/llvm/cpu_writer.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/error.h"
#include "compiler/emit/common/emitter.h"
#include "compiler/emit/llvm/byte_quantizer.h"
#include "compiler/emit/llvm/function_writer.h"
#include "compiler/emit/llvm/lane_pattern.h"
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

  /// Lanes that all come from vectors of one type are one shuffle.
  llvm::Value* build(const Values& parts) override {
    Values sources;
    llvm::SmallVector<int> picks;
    for (llvm::Value* part : parts) {
      auto* lane = llvm::dyn_cast<llvm::ExtractElementInst>(part);
      if (lane == nullptr || (!sources.empty() && lane->getVectorOperandType() != sources[0]->getType()))
        return concatenate(parts);
      if (!llvm::is_contained(sources, lane->getVectorOperand())) sources.push_back(lane->getVectorOperand());
      const int64_t source = llvm::find(sources, lane->getVectorOperand()) - sources.begin();
      picks.push_back(static_cast<int>(source * lane->getVectorOperandType()->getElementCount().getFixedValue() +
                                       llvm::cast<llvm::ConstantInt>(lane->getIndexOperand())->getZExtValue()));
    }
    llvm::Value* shuffled = ir().CreateShuffleVector(concatenate(sources), picks);
    constexpr uint64_t kLeastRegisterBits = 128;
    const uint64_t bits = shuffled->getType()->getPrimitiveSizeInBits();
    if (sources.size() != 2 || bits < kLeastRegisterBits || !std::has_single_bit(bits)) return shuffled;
    // LLVM would merge the steps of a transposition, and then find many more instructions for the whole.
    llvm::Type* floats = type_of({DType::F32, static_cast<int>(bits / 32)});
    return ir().CreateBitCast(ir().CreateArithmeticFence(ir().CreateBitCast(shuffled, floats), floats),
                              shuffled->getType());
  }

  /// As `address`, but with the terms that all lanes share in the base, so that a gather's offsets can stay narrow.
  llvm::Value* lane_addresses(int memory, llvm::Value* position) {
    Values varying;
    llvm::Value* common = llvm::Constant::getNullValue(position->getType()->getScalarType());
    for (Values terms{position}; !terms.empty();) {
      llvm::Value* term = terms.back();
      terms.pop_back();
      const auto* sum = llvm::dyn_cast<llvm::BinaryOperator>(term);
      if (llvm::Value* scalar = llvm::getSplatValue(term)) {
        common = ir().CreateAdd(common, scalar);
      } else if (sum != nullptr && sum->getOpcode() == llvm::Instruction::Add && terms.size() + varying.size() < 2) {
        terms.insert(terms.end(), sum->op_begin(), sum->op_end());
      } else {
        varying.push_back(term);
      }
    }
    if (varying.size() != 1) return address(memory, position);
    return ir().CreateGEP(type_of({kernel().memories[memory].element}), address(memory, common), varying[0]);
  }

  llvm::Value* load(const Access& access) override {
    const std::optional<LanePattern> pattern = find_lane_pattern(ir(), access.position);
    if (!pattern && access.position->getType()->isVectorTy()) return load_plainly(access);
    // Moving the lanes of a mask is slow. Without the test that they share, the rows of a window have one mask.
    Access by_lane = access;
    const auto* both = llvm::dyn_cast_or_null<llvm::BinaryOperator>(access.mask);
    const bool may_share =
        both != nullptr && both->getOpcode() == llvm::Instruction::And && both->getType()->isVectorTy();
    llvm::Value* shared_test = may_share ? llvm::getSplatValue(both->getOperand(0)) : nullptr;
    if (shared_test != nullptr) by_lane.mask = both->getOperand(1);
    if (!pattern) return load_plainly(by_lane, shared_test);
    llvm::Value* shuffled = load_and_shuffle(by_lane, *pattern, shared_test);
    return shuffled != nullptr ? shuffled : load_at_dynamic_stride(access, *pattern);
  }

  /// `shared_test`, if given, is a further mask for all lanes, beside one for each.
  llvm::Value* load_plainly(const Access& access, llvm::Value* shared_test = nullptr) {
    llvm::Type* type = type_of(access.type);
    const kernel::Memory& memory = kernel().memories[access.memory];
    const bool may_be_input = memory.space == kernel::Space::Global && !memory.constant;
    const llvm::Align alignment(may_be_input ? std::min<int64_t>(access.alignment, kCpuInputAlignment)
                                             : access.alignment);
    const bool gathers = access.position->getType()->isVectorTy();
    llvm::Value* pointer =
        gathers ? lane_addresses(access.memory, access.position) : address(access.memory, access.position);
    if (shared_test != nullptr) pointer = ir().CreateSelect(shared_test, pointer, zeros(type));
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

  /// Lanes that lie close together, from a few whole vectors. Null if they lie too far apart.
  llvm::Value* load_and_shuffle(const Access& access, const LanePattern& pattern, llvm::Value* shared_test) {
    const int lanes = access.type.lanes;
    const bool by_lane = access.mask != nullptr && access.mask->getType()->isVectorTy();
    const auto* known = by_lane ? llvm::dyn_cast<llvm::Constant>(access.mask) : nullptr;
    std::vector<bool> is_wanted(lanes, true);
    for (int lane = 0; known != nullptr && lane < lanes; ++lane)
      is_wanted[lane] = known->getAggregateElement(lane)->isOneValue();
    const std::optional<Cover> cover = cover_lanes(pattern, is_wanted);
    if (!cover) return nullptr;

    // An element is read if any of its lanes is wanted.
    llvm::Value* masks = by_lane ? nullptr : access.mask;
    for (llvm::SmallVector<int> left = cover->picks; by_lane && known == nullptr && std::ranges::max(left) >= 0;) {
      llvm::SmallVector<int> readers(cover->runs.size() * cover->width, lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        if (left[lane] >= 0 && readers[left[lane]] == lanes) readers[std::exchange(left[lane], -1)] = lane;
      }
      llvm::Value* more =
          ir().CreateShuffleVector(access.mask, llvm::Constant::getNullValue(access.mask->getType()), readers);
      masks = masks == nullptr ? more : ir().CreateOr(masks, more);
    }
    if (by_lane && masks != nullptr && cover->runs.size() == 1 && cover->width == 1)
      masks = ir().CreateExtractElement(masks, uint64_t{0});
    Values parts;
    for (const Cover::Run& run : cover->runs) {
      const int first = static_cast<int>(parts.size()) * cover->width;
      parts.push_back(load_plainly({access.memory,
                                    {access.type.element, cover->width},
                                    pattern.position(ir(), run.lane, run.distance),
                                    masks == nullptr ? nullptr : extract(masks, first, cover->width),
                                    access.alignment},
                                   shared_test));
    }
    llvm::Value* all = concatenate(parts);
    llvm::Value* picked =
        all->getType()->isVectorTy() ? ir().CreateShuffleVector(all, cover->picks) : ir().CreateVectorSplat(lanes, all);
    return by_lane ? ir().CreateSelect(access.mask, picked, llvm::Constant::getNullValue(picked->getType())) : picked;
  }

  /// A stride that only the run knows is often 1, or 0 where an open size broadcasts.
  llvm::Value* load_at_dynamic_stride(const Access& access, const LanePattern& pattern) {
    std::vector<int64_t> consecutive(pattern.offsets.size());
    std::iota(consecutive.begin(), consecutive.end(), 0);
    const bool has_offsets = std::ranges::any_of(pattern.offsets, [](int64_t offset) { return offset != 0; });
    if (pattern.multiples != consecutive || has_offsets || !std::has_single_bit(consecutive.size()))
      return load_each_lane(access, pattern);
    Access whole = access;
    whole.position = pattern.base;
    const auto has_stride = [&](int stride) {
      return ir().CreateICmpEQ(pattern.scale, llvm::ConstantInt::get(pattern.scale->getType(), stride));
    };
    const auto broadcast = [&] {
      whole.type.lanes = 1;
      return Values{ir().CreateVectorSplat(access.type.lanes, load_plainly(whole))};
    };
    const auto apart = [&] { return Values{load_each_lane(access, pattern)}; };
    return branch(
        has_stride(1), [&] { return Values{load_plainly(whole)}; },
        [&] { return access.mask != nullptr ? apart() : branch(has_stride(0), broadcast, apart); })[0];
  }

  llvm::Value* load_each_lane(const Access& access, const LanePattern& pattern) {
    if (access.mask != nullptr) return load_plainly(access);
    llvm::Value* vector = llvm::PoisonValue::get(type_of(access.type));
    for (int lane = 0; lane < access.type.lanes; ++lane) {
      llvm::Value* pointer = address(access.memory, pattern.position(ir(), lane));
      vector = ir().CreateInsertElement(vector, ir().CreateLoad(type_of({access.type.element}), pointer), lane);
    }
    return vector;
  }

  void store(const Access& access, llvm::Value* value) override {
    const llvm::Align alignment(access.alignment);
    const bool by_lane = access.mask != nullptr && access.mask->getType()->isVectorTy();
    const auto write = [&] {
      if (const auto pattern = by_lane ? std::nullopt : find_lane_pattern(ir(), access.position)) {
        for (int lane = 0; lane < access.type.lanes; ++lane) {
          ir().CreateStore(extract(value, lane), address(access.memory, pattern->position(ir(), lane)));
        }
        return Values{};
      }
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
    const bool divides = (op == ScalarOp::Div || op == ScalarOp::Rem) && is_integer(result.element);
    if (divides && result.lanes > 1 && kernel().index_type == DType::I64 && !llvm::isa<llvm::Constant>(operands[1])) {
      return divide_lanes(op, result, operands);
    }
    if (llvm::Value* quicker = instructions_.has_fma ? quantizer_.write(op, result, operand, operands) : nullptr)
      return quicker;
    const bool narrows = op == ScalarOp::Cast && operand.element == DType::I64 && result.element == DType::I32;
    llvm::Value* better =
        narrows && instructions_.narrow != nullptr ? instructions_.narrow(ir(), operands[0]) : nullptr;
    return better != nullptr ? better : FunctionWriter::scalar_op(op, result, operand, operands);
  }

  /// No processor divides vectors of integers, but doubles give the exact quotient of numbers below 2^31.
  llvm::Value* divide_lanes(ScalarOp op, kernel::Type type, const Values& operands) {
    const auto in_doubles = [&] {
      llvm::Type* words = type_of({DType::I32, type.lanes});
      const auto as_double = [&](llvm::Value* x) {
        return ir().CreateSIToFP(ir().CreateIntCast(x, words, is_signed(type.element)),
                                 type_of({DType::F64, type.lanes}));
      };
      llvm::Value* real = ir().CreateFDiv(as_double(operands[0]), as_double(operands[1]));
      llvm::Value* quotient = ir().CreateSExtOrTrunc(ir().CreateFPToSI(real, words), type_of(type));
      return Values{op == ScalarOp::Div ? quotient
                                        : ir().CreateSub(operands[0], ir().CreateMul(quotient, operands[1]))};
    };
    const auto size_of = [&](llvm::Value* x) {
      return is_signed(type.element) ? ir().CreateBinaryIntrinsic(llvm::Intrinsic::abs, x, ir().getFalse()) : x;
    };
    const auto divide = [&] {
      llvm::Value* suits = ir().CreateIsNotNull(operands[1]);
      for (llvm::Value* x : bit_width(type.element) >= 32 ? operands : Values{})
        suits = ir().CreateAnd(suits, ir().CreateICmpULE(size_of(x), llvm::ConstantInt::get(x->getType(), INT32_MAX)));
      return branch(ir().CreateAndReduce(suits), in_doubles,
                    [&] { return Values{FunctionWriter::scalar_op(op, type, type, operands)}; });
    };
    if (op == ScalarOp::Div) return divide()[0];
    // Positions that may wrap round, as in padding, mostly do not.
    return branch(
        ir().CreateAndReduce(ir().CreateICmpULT(size_of(operands[0]), size_of(operands[1]))),
        [&] { return Values{operands[0]}; }, divide)[0];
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
    if (instruction.op == kernel::Op::Native) {
      const bool rounds = instruction.get<kernel::NativeFunction>().kind == kernel::NativeFunction::Kind::ToBf16;
      return rounds ? instructions_.to_bf16(ir(), operands[0])
                    : instructions_.pick_bytes(ir(), operands[0], operands[1]);
    }
    if (instruction.op == kernel::Op::Prefetch) {
      const auto [level, is_for_writing] = instruction.get<kernel::CacheLevel>();
      return ir().CreateIntrinsic(llvm::Intrinsic::prefetch, {ir().getPtrTy()},
                                  {address(instruction.memory, operands[0]), ir().getInt32(is_for_writing ? 1 : 0),
                                   ir().getInt32(level == 2 ? 2 : 3), ir().getInt32(1)});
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
  ByteQuantizer quantizer_{ir()};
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
