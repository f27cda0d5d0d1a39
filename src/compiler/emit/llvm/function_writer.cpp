#include "compiler/emit/llvm/function_writer.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "compiler/emit/llvm/scalar_ops.h"

namespace isorun::compiler::emit {
namespace {

using kernel::Op;
using kernel::Space;

constexpr int64_t kPrivateAlignment = 16;

int lanes_of(const llvm::Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

/// Takes constant terms out of `position`. Their sum stays positive, so what is left of a valid position cannot wrap.
int64_t take_displacement(llvm::Value*& position) {
  int64_t displacement = 0;
  while (auto* sum = llvm::dyn_cast<llvm::BinaryOperator>(position)) {
    if (sum->getOpcode() != llvm::Instruction::Add) break;
    const int side = llvm::isa<llvm::ConstantInt>(sum->getOperand(0)) ? 0 : 1;
    const auto* term = llvm::dyn_cast<llvm::ConstantInt>(sum->getOperand(side));
    if (term == nullptr || !term->getValue().isIntN(24)) break;
    displacement += term->getSExtValue();
    position = sum->getOperand(1 - side);
  }
  return displacement;
}

}  // namespace

FunctionWriter::FunctionWriter(llvm::Function* function, const kernel::Kernel& kernel, bool has_fma)
    : function_(function),
      kernel_(kernel),
      has_fma_(has_fma),
      ir_(function->getContext()),
      values_(kernel.types.size()) {
  function->setDoesNotThrow();
}

void FunctionWriter::write() {
  ir_.SetInsertPoint(new_block());
  bind_memories();
  write_block(kernel_.body, {});
  ir_.CreateRetVoid();
}

llvm::Value* FunctionWriter::scalar_op(ScalarOp op, kernel::Type result, kernel::Type operand, const Values& operands) {
  return write_scalar_op(ir_, op, result, operand, operands, has_fma_);
}

llvm::Type* FunctionWriter::type_of(kernel::Type type) { return llvm_type(ir_.getContext(), type); }

llvm::Value* FunctionWriter::address(int memory, llvm::Value* position) {
  llvm::Type* element = type_of({kernel_.memories[memory].element});
  const int64_t displacement = take_displacement(position);
  llvm::Value* pointer = ir_.CreateGEP(element, bases_[memory], position);
  return displacement == 0 ? pointer : ir_.CreateConstGEP1_64(element, pointer, displacement);
}

llvm::Value* FunctionWriter::extract(llvm::Value* vector, int first, int lanes) {
  if (lanes_of(vector) == lanes || lanes_of(vector) == 1) return vector;
  if (lanes == 1) return ir_.CreateExtractElement(vector, first);
  llvm::SmallVector<int> picks(lanes);
  std::iota(picks.begin(), picks.end(), first);
  return ir_.CreateShuffleVector(vector, picks);
}

llvm::Value* FunctionWriter::concatenate(llvm::ArrayRef<llvm::Value*> parts) {
  if (parts.size() == 1) return parts[0];
  if (std::ranges::all_of(parts, [](const llvm::Value* part) { return lanes_of(part) == 1; })) {
    llvm::Value* vector = llvm::PoisonValue::get(llvm::FixedVectorType::get(parts[0]->getType(), parts.size()));
    for (size_t lane = 0; lane < parts.size(); ++lane) vector = ir_.CreateInsertElement(vector, parts[lane], lane);
    return vector;
  }

  llvm::Value* low = concatenate(parts.take_front(parts.size() / 2));
  llvm::Value* high = concatenate(parts.drop_front(parts.size() / 2));
  // A shuffle takes two vectors of one length.
  const int length = std::max(lanes_of(low), lanes_of(high));
  const auto widen = [&](llvm::Value* part) {
    if (lanes_of(part) == 1) return ir_.CreateVectorSplat(length, part);
    llvm::SmallVector<int> picks(length, llvm::PoisonMaskElem);
    std::iota(picks.begin(), picks.begin() + lanes_of(part), 0);
    return lanes_of(part) == length ? part : ir_.CreateShuffleVector(part, picks);
  };
  llvm::SmallVector<int> picks(lanes_of(low) + lanes_of(high));
  std::iota(picks.begin(), picks.begin() + lanes_of(low), 0);
  std::iota(picks.begin() + lanes_of(low), picks.end(), length);
  llvm::Value* first = widen(low);
  return ir_.CreateShuffleVector(first, widen(high), picks);
}

FunctionWriter::Values FunctionWriter::branch(llvm::Value* condition, FunctionRef<Values()> then,
                                              FunctionRef<Values()> otherwise) {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) return known->isOne() ? then() : otherwise();

  llvm::BasicBlock* before = ir_.GetInsertBlock();
  const std::array<FunctionRef<Values()>, 2> arms = {then, otherwise};
  std::array<llvm::BasicBlock*, 2> starts{};
  std::array<llvm::BasicBlock*, 2> ends{};
  std::array<Values, 2> yields;
  for (size_t arm = 0; arm < arms.size(); ++arm) {
    starts[arm] = new_block();
    ir_.SetInsertPoint(starts[arm]);
    yields[arm] = arms[arm]();
    ends[arm] = ir_.GetInsertBlock();
  }
  llvm::BasicBlock* after = new_block();
  llvm::BranchInst::Create(starts[0], starts[1], condition, before);
  for (llvm::BasicBlock* end : ends) llvm::BranchInst::Create(after, end);

  ir_.SetInsertPoint(after);
  Values results;
  for (size_t i = 0; i < yields[0].size(); ++i) {
    llvm::PHINode* result = ir_.CreatePHI(yields[0][i]->getType(), 2);
    for (size_t arm = 0; arm < arms.size(); ++arm) result->addIncoming(yields[arm][i], ends[arm]);
    results.push_back(result);
  }
  return results;
}

void FunctionWriter::bind_memories() {
  int buffers = 0;
  for (const kernel::Memory& memory : kernel_.memories) {
    if (memory.space == Space::Private) {
      llvm::AllocaInst* array = ir_.CreateAlloca(llvm::ArrayType::get(type_of({memory.element}), memory.elements));
      array->setAlignment(llvm::Align(kPrivateAlignment));
      bases_.push_back(array);
    } else {
      bases_.push_back(memory.space == Space::Global ? buffer(buffers++) : shared(static_cast<int>(bases_.size())));
    }
  }
}

FunctionWriter::Values FunctionWriter::write_block(const kernel::Block& block, const Values& parameters) {
  for (size_t i = 0; i < parameters.size(); ++i) values_[block.parameters[i].id] = parameters[i];
  for (const kernel::Instruction& instruction : block.instructions) {
    const Values results = write_instruction(instruction, lookup(instruction.operands));
    for (size_t i = 0; i < instruction.results.size(); ++i) values_[instruction.results[i].id] = results[i];
  }
  return lookup(block.yields);
}

FunctionWriter::Values FunctionWriter::write_instruction(const kernel::Instruction& instruction,
                                                         const Values& operands) {
  if (kernel::is_pure(instruction.op)) return {write_pure(instruction, operands)};
  const auto optional = [&](size_t place) { return place < operands.size() ? operands[place] : nullptr; };
  switch (instruction.op) {
    case Op::Load: return {load(access(instruction, kernel_.type(instruction.results[0]), operands[0], optional(1)))};
    case Op::Store:
      store(access(instruction, kernel_.type(instruction.operands[1]), operands[0], optional(2)), operands[1]);
      return {};
    case Op::For: return write_for(instruction, operands[0], Values(operands.begin() + 1, operands.end()));
    case Op::Repeat:
      return repeat(operands, [&](const Values& carried) { return write_block(instruction.blocks[0], carried); });
    case Op::If:
      return branch(
          operands[0], [&] { return write_block(instruction.blocks[0], {}); },
          [&] { return write_block(instruction.blocks[1], {}); });
    default: return {device_operation(instruction, operands)};
  }
}

llvm::Value* FunctionWriter::write_pure(const kernel::Instruction& instruction, const Values& operands) {
  const kernel::Type type = kernel_.type(instruction.results[0]);
  switch (instruction.op) {
    case Op::Constant: return llvm_constant(ir_.getContext(), held_as(type), instruction.get<kernel::Literal>().bits);
    case Op::Argument: {
      llvm::Value* bits = ir_.CreateTrunc(argument(instruction.get<kernel::ArgumentNumber>().number),
                                          ir_.getIntNTy(type_of(type)->getPrimitiveSizeInBits()));
      return ir_.CreateBitCast(bits, type_of(type));
    }
    case Op::GroupId: return ir_.CreateZExtOrTrunc(group_id(), type_of(type));
    case Op::ThreadId: return ir_.CreateZExtOrTrunc(thread_id(), type_of(type));
    case Op::Native:
    case Op::HiddenZero: return device_operation(instruction, operands);
    case Op::Scalar: return scalar_op(instruction.scalar, type, kernel_.type(instruction.operands.back()), operands);
    case Op::Splat: return type.lanes == 1 ? operands[0] : ir_.CreateVectorSplat(type.lanes, operands[0]);
    case Op::Build: return build(operands);
    case Op::Extract: return extract(operands[0], instruction.get<kernel::FirstLane>().lane, type.lanes);
    default: internal_error("{} is not a pure operation", static_cast<int>(instruction.op));
  }
}

FunctionWriter::Access FunctionWriter::access(const kernel::Instruction& instruction, kernel::Type type,
                                              llvm::Value* position, llvm::Value* mask) {
  const bool aligned_base = kernel_.memories[instruction.memory].space != Space::Private && kernel_.threads == 1;
  const int64_t elements =
      lanes_of(position) == 1 ? std::max<int64_t>(instruction.get<kernel::Alignment>().elements, 1) : 1;
  const int64_t limit = aligned_base ? kernel::kBufferAlignment : kPrivateAlignment;
  if (const auto* known = llvm::dyn_cast_or_null<llvm::Constant>(mask); known && known->isAllOnesValue())
    mask = nullptr;
  return {instruction.memory, type, position, mask,
          std::min(std::min(elements, limit) * byte_size(type.element), limit)};
}

FunctionWriter::Values FunctionWriter::write_for(const kernel::Instruction& loop, llvm::Value* count, Values carried) {
  const kernel::Block& body = loop.blocks[0];
  const int64_t unroll = std::max<int64_t>(loop.get<kernel::Unroll>().times, 1);
  const auto constant = [&](int64_t value) { return llvm::ConstantInt::get(count->getType(), value); };

  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count)) {
    const int64_t times = known->getSExtValue();
    const int64_t looped = times >= 2 * unroll ? times - times % unroll : 0;
    if (looped > 0) carried = counted_loop(body, constant(0), constant(looped), unroll, carried);
    return iterate(body, constant(looped), times - looped, carried);
  }
  if (unroll == 1) return counted_loop(body, constant(0), count, 1, carried);

  llvm::Value* times = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, constant(0));
  llvm::Value* whole = ir_.CreateSub(times, ir_.CreateURem(times, constant(unroll)));
  return counted_loop(body, whole, times, 1, counted_loop(body, constant(0), whole, unroll, carried));
}

FunctionWriter::Values FunctionWriter::iterate(const kernel::Block& body, llvm::Value* first, int64_t times,
                                               Values carried) {
  for (int64_t i = 0; i < times; ++i) {
    llvm::Value* counter = i == 0 ? first : ir_.CreateNSWAdd(first, llvm::ConstantInt::get(first->getType(), i));
    carried.insert(carried.begin(), counter);
    carried = write_block(body, carried);
  }
  return carried;
}

FunctionWriter::Values FunctionWriter::counted_loop(const kernel::Block& body, llvm::Value* begin, llvm::Value* end,
                                                    int64_t step, const Values& initial) {
  const auto round = [&](const Values& state) {
    Values next = iterate(body, state[0], step, Values(state.begin() + 1, state.end()));
    llvm::Value* counter = ir_.CreateAdd(state[0], llvm::ConstantInt::get(end->getType(), step), "", true, true);
    next.insert(next.begin(), {ir_.CreateICmpNE(counter, end), counter});
    return next;
  };
  const auto all_rounds = [&] {
    Values state = initial;
    state.insert(state.begin(), begin);
    state = repeat(state, round);
    state.erase(state.begin());
    return state;
  };
  return branch(ir_.CreateICmpSLT(begin, end), all_rounds, [&] { return initial; });
}

FunctionWriter::Values FunctionWriter::repeat(const Values& initial, FunctionRef<Values(const Values&)> body) {
  llvm::BasicBlock* before = ir_.GetInsertBlock();
  llvm::BasicBlock* head = new_block();
  ir_.CreateBr(head);
  ir_.SetInsertPoint(head);
  Values carried;
  for (llvm::Value* value : initial) carried.push_back(ir_.CreatePHI(value->getType(), 2));

  const Values next = body(carried);
  for (size_t i = 0; i < carried.size(); ++i) {
    auto* phi = llvm::cast<llvm::PHINode>(carried[i]);
    phi->addIncoming(initial[i], before);
    phi->addIncoming(next[i + 1], ir_.GetInsertBlock());
  }
  llvm::BasicBlock* after = new_block();
  ir_.CreateCondBr(next[0], head, after);
  ir_.SetInsertPoint(after);
  return Values(next.begin() + 1, next.end());
}

FunctionWriter::Values FunctionWriter::lookup(const kernel::Values& values) const {
  Values found;
  for (const kernel::Value value : values) found.push_back(values_[value.id]);
  return found;
}

llvm::BasicBlock* FunctionWriter::new_block() { return llvm::BasicBlock::Create(ir_.getContext(), "", function_); }

}  // namespace isorun::compiler::emit
