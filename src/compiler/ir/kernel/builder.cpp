#include "compiler/ir/kernel/builder.h"

#include <algorithm>

#include "base/error.h"
#include "base/work.h"

namespace isorun::compiler::kernel {

Builder::Builder(Kernel& kernel) : kernel_(kernel), levels_{{&kernel.body, {}}}, depths_(kernel.types.size(), 0) {}

int Builder::add_memory(const Memory& memory) {
  kernel_.memories.push_back(memory);
  return static_cast<int>(kernel_.memories.size()) - 1;
}

Value Builder::add_argument(DType type) {
  kernel_.arguments.push_back(type);
  return pure({.op = Op::Argument, .attribute = ArgumentNumber{static_cast<int>(kernel_.arguments.size()) - 1}},
              {type});
}

Value Builder::constant(Type type, Bits bits) { return pure({.op = Op::Constant, .attribute = Literal{bits}}, type); }

Value Builder::index(int64_t value) { return constant({kernel_.index_type}, from_int(kernel_.index_type, value)); }
Value Builder::group_id() { return pure({.op = Op::GroupId}, {kernel_.index_type}); }
Value Builder::thread_id() { return pure({.op = Op::ThreadId}, {kernel_.index_type}); }

Value Builder::scalar(ScalarOp op, Values operands) {
  int lanes = 1;
  for (const Value operand : operands) lanes = std::max(lanes, type(operand).lanes);
  for (size_t i = op == ScalarOp::Select ? 1 : 0; i < operands.size(); ++i) operands[i] = splat(operands[i], lanes);
  const bool compares = op == ScalarOp::Eq || op == ScalarOp::Lt || op == ScalarOp::Le;
  const Type result{compares ? DType::Bool : type(operands.back()).element, lanes};
  return pure({.op = Op::Scalar, .scalar = op, .operands = std::move(operands)}, result);
}

Value Builder::cast(DType type, Value value) {
  if (this->type(value).element == type) return value;
  return pure({.op = Op::Scalar, .scalar = ScalarOp::Cast, .operands = {value}}, {type, this->type(value).lanes});
}

Value Builder::bitcast(DType type, Value value) {
  if (this->type(value).element == type) return value;
  return pure({.op = Op::Scalar, .scalar = ScalarOp::Bitcast, .operands = {value}}, {type, this->type(value).lanes});
}

Value Builder::splat(Value value, int lanes) {
  if (type(value).lanes == lanes) return value;
  ISORUN_ASSERT(type(value).lanes == 1);
  return pure({.op = Op::Splat, .operands = {value}}, {type(value).element, lanes});
}

Value Builder::build(const Values& parts) {
  if (parts.size() == 1) return parts[0];
  int lanes = 0;
  for (const Value part : parts) lanes += type(part).lanes;
  return pure({.op = Op::Build, .operands = parts}, {type(parts[0]).element, lanes});
}

Value Builder::extract(Value vector, int first, int lanes) {
  if (type(vector).lanes == lanes) return vector;
  return pure({.op = Op::Extract, .attribute = FirstLane{first}, .operands = {vector}}, {type(vector).element, lanes});
}

Value Builder::load(int memory, Value position, int lanes, Value mask, int alignment) {
  Instruction load{.op = Op::Load, .memory = memory, .attribute = Alignment{alignment}, .operands = {position}};
  if (mask.defined()) load.operands.push_back(mask);
  return append(std::move(load), {{kernel_.memories[memory].element, lanes}})[0];
}

void Builder::store(int memory, Value position, Value value, Value mask, int alignment) {
  Instruction store{
      .op = Op::Store, .memory = memory, .attribute = Alignment{alignment}, .operands = {position, value}};
  if (mask.defined()) store.operands.push_back(mask);
  append(std::move(store));
}

Values Builder::loop(Value count, const Values& initial, FunctionRef<Values(Value, const Values&)> body, int unroll) {
  Instruction loop{.op = Op::For, .attribute = Unroll{unroll}, .operands = {count}};
  loop.operands.insert(loop.operands.end(), initial.begin(), initial.end());
  loop.blocks.push_back(build_block(types_of(loop.operands), [&](const Values& parameters) {
    return body(parameters[0], Values(parameters.begin() + 1, parameters.end()));
  }));
  return append(std::move(loop), types_of(initial));
}

Values Builder::repeat(const Values& initial, FunctionRef<Values(const Values&)> body) {
  Instruction repeat{.op = Op::Repeat, .operands = initial};
  repeat.blocks.push_back(build_block(types_of(initial), body));
  return append(std::move(repeat), types_of(initial));
}

Values Builder::branch(Value condition, FunctionRef<Values()> then, FunctionRef<Values()> otherwise) {
  Instruction branch{.op = Op::If, .operands = {condition}};
  branch.blocks.push_back(build_block({}, [&](const Values&) { return then(); }));
  branch.blocks.push_back(build_block({}, [&](const Values&) { return otherwise ? otherwise() : Values{}; }));
  const std::vector<Type> results = types_of(branch.blocks[0].yields);
  return append(std::move(branch), results);
}

Values Builder::append(Instruction instruction, const std::vector<Type>& results) {
  if (is_pure(instruction.op)) return {pure(std::move(instruction), results.at(0))};
  if (instruction.op == Op::Store || instruction.op == Op::Atomic || instruction.op == Op::CooperativeStore) {
    kernel_.memories[instruction.memory].written = true;
  }
  instruction.results.clear();
  for (const Type& type : results) instruction.results.push_back(new_value(type, static_cast<int>(levels_.size()) - 1));
  return levels_.back().block->instructions.emplace_back(std::move(instruction)).results;
}

Values Builder::control_like(const Instruction& old, const Values& operands,
                             FunctionRef<Values(const Block&, const Values&)> body) {
  if (old.op == Op::If)
    return branch(operands[0], [&] { return body(old.blocks[0], {}); }, [&] { return body(old.blocks[1], {}); });
  if (old.op == Op::Repeat)
    return repeat(operands, [&](const Values& carried) { return body(old.blocks[0], carried); });
  const auto trip = [&](Value counter, Values carried) {
    carried.insert(carried.begin(), counter);
    return body(old.blocks[0], carried);
  };
  return loop(operands[0], Values(operands.begin() + 1, operands.end()), trip, old.get<Unroll>().times);
}

Value Builder::multiply(const MatrixInstruction& instruction, Value lhs, Value rhs, Value accumulator) {
  ISORUN_ASSERT(instruction.unit != MatrixUnit::Warpgroup);
  const Op op = instruction.unit == MatrixUnit::DotProduct ? Op::DotProduct
                : instruction.unit == MatrixUnit::Warp     ? Op::MatrixMultiply
                                                           : Op::CooperativeMultiply;
  return append({.op = op, .attribute = instruction, .operands = {lhs, rhs, accumulator}}, {type(accumulator)})[0];
}

Value Builder::new_value(Type type, int depth) {
  count_work();
  kernel_.types.push_back(type);
  depths_.push_back(depth);
  return {static_cast<int32_t>(depths_.size()) - 1};
}

Value Builder::pure(Instruction instruction, Type type) {
  const uint64_t head = static_cast<uint64_t>(instruction.op) | static_cast<uint64_t>(instruction.scalar) << 8 |
                        static_cast<uint64_t>(type.element) << 16 | static_cast<uint64_t>(type.lanes) << 24 |
                        static_cast<uint64_t>(type.matrix.role) << 46 | uint64_t{type.matrix.rows} << 48 |
                        uint64_t{type.matrix.columns} << 56;
  const Hash key = combine(Hash{head, hash_of(instruction.attribute).low},
                           hash_bytes(std::as_bytes(std::span(instruction.operands))));
  if (const auto found = numbered_.find(key); found != numbered_.end()) return found->second;

  int level = 0;
  for (const Value operand : instruction.operands) level = std::max(level, depth(operand));
  ISORUN_ASSERT(level < static_cast<int>(levels_.size()));
  const Value result = new_value(type, level);
  instruction.results = {result};
  // The loop or branch being built joins its block only when it is complete, so this lands in front of it.
  levels_[level].block->instructions.push_back(std::move(instruction));
  levels_[level].defined.push_back(key);
  numbered_.emplace(key, result);
  return result;
}

Block Builder::build_block(const std::vector<Type>& parameters, FunctionRef<Values(const Values&)> body) {
  Block block;
  for (const Type& type : parameters) block.parameters.push_back(new_value(type, static_cast<int>(levels_.size())));
  levels_.push_back({&block, {}});
  block.yields = body(block.parameters);
  for (const Hash& key : levels_.back().defined) numbered_.erase(key);
  levels_.pop_back();
  return block;
}

std::vector<Type> Builder::types_of(const Values& values) const {
  std::vector<Type> types;
  for (const Value value : values) types.push_back(type(value));
  return types;
}

}  // namespace isorun::compiler::kernel
