#include "compiler/emit/spirv/assembler.h"

#include <cstring>

#include "base/error.h"

namespace isorun::compiler::emit::spirv {
namespace {

constexpr uint32_t kVersion13 = 0x00010300;
constexpr uint32_t kVersion15 = 0x00010500;

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

void write(Words& section, spv::Op opcode, const Words& head, const Words& tail = {}) {
  const size_t length = 1 + head.size() + tail.size();
  ISORUN_ASSERT(length <= 0xffff);
  section.push_back(static_cast<uint32_t>(length) << spv::WordCountShift | opcode);
  append(section, head);
  append(section, tail);
}

Words literal(std::string_view text) {
  Words words(text.size() / 4 + 1, 0);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

}  // namespace

Assembler::Assembler(bool cooperates) : cooperates_(cooperates) {
  if (cooperates) {
    require(spv::CapabilityVulkanMemoryModel);
    require(spv::CapabilityVulkanMemoryModelDeviceScope);
  }
  void_type_ = declare(spv::OpTypeVoid, 0, {}).first;
  main_type_ = declare(spv::OpTypeFunction, 0, {void_type_}).first;
}

void Assembler::require(spv::Capability capability, std::string_view extension) {
  capabilities_.insert(capability);
  if (!extension.empty()) extensions_.insert(extension);
}

void Assembler::execution_mode(spv::ExecutionMode mode, const Words& operands) {
  write(modes_, spv::OpExecutionMode, {main_, mode}, operands);
}

void Assembler::decorate(Id id, spv::Decoration decoration, const Words& operands) {
  write(decorations_, spv::OpDecorate, {id, decoration}, operands);
}

std::pair<Id, bool> Assembler::declare(spv::Op opcode, Id result_type, const Words& operands, uint32_t variant) {
  Words key{opcode, result_type, variant};
  append(key, operands);
  const auto [entry, is_new] = declared_.try_emplace(std::move(key), 0);
  if (is_new) {
    const Id id = entry->second = fresh();
    write(declarations_, opcode, result_type != 0 ? Words{result_type, id} : Words{id}, operands);
  }
  return {entry->second, is_new};
}

Id Assembler::type(DType element, int lanes) {
  if (lanes > 1) return declare(spv::OpTypeVector, 0, {type(element), static_cast<uint32_t>(lanes)}).first;
  if (element == DType::Bool) return declare(spv::OpTypeBool, 0, {}).first;
  ISORUN_ASSERT(!is_storage_only(element) || element == DType::F16);
  const auto width = static_cast<uint32_t>(bit_width(element));
  if (element == DType::F64) require(spv::CapabilityFloat64);
  if (element == DType::F32 || element == DType::F64) return declare(spv::OpTypeFloat, 0, {width}).first;
  if (width != 32)
    require(width == 8 ? spv::CapabilityInt8 : width == 16 ? spv::CapabilityInt16 : spv::CapabilityInt64);
  return declare(spv::OpTypeInt, 0, {width, 0}).first;
}

Id Assembler::half_type() {
  require(spv::CapabilityFloat16);
  return declare(spv::OpTypeFloat, 0, {16}).first;
}

Id Assembler::pointer_type(spv::StorageClass storage, Id pointee) {
  return declare(spv::OpTypePointer, 0, {storage, pointee}).first;
}

Id Assembler::array_type(Id element, int64_t count) {
  return declare(spv::OpTypeArray, 0, {element, word(static_cast<uint32_t>(count))}).first;
}

Id Assembler::strided_array_type(Id element, uint32_t stride, uint32_t count) {
  const auto [id, is_new] = count == 0 ? declare(spv::OpTypeRuntimeArray, 0, {element}, stride)
                                       : declare(spv::OpTypeArray, 0, {element, word(count)}, stride);
  if (is_new) decorate(id, spv::DecorationArrayStride, {stride});
  return id;
}

Id Assembler::block_type(const Words& members, uint32_t stride, std::optional<spv::Decoration> decoration) {
  const auto [id, is_new] = declare(spv::OpTypeStruct, 0, members, stride << 16 | (decoration ? *decoration + 1 : 0));
  if (!is_new) return id;
  decorate(id, spv::DecorationBlock);
  for (uint32_t i = 0; i < members.size(); ++i) {
    write(decorations_, spv::OpMemberDecorate, {id, i, spv::DecorationOffset, i * stride});
    if (decoration) write(decorations_, spv::OpMemberDecorate, {id, i, *decoration});
  }
  return id;
}

Id Assembler::constant(DType element, Bits bits) {
  bits &= ~Bits{0} >> (64 - bit_width(element));
  Id id = 0;
  if (element == DType::Bool) {
    id = declare(bits != 0 ? spv::OpConstantTrue : spv::OpConstantFalse, type(element), {}).first;
  } else {
    Words value{static_cast<uint32_t>(bits)};
    if (bit_width(element) == 64) value.push_back(static_cast<uint32_t>(bits >> 32));
    id = declare(spv::OpConstant, type(element), value).first;
  }
  constants_.emplace(id, bits);
  return id;
}

std::optional<Bits> Assembler::constant_value(DType element, Id id) const {
  const auto found = constants_.find(id);
  if (found == constants_.end()) return std::nullopt;
  return is_signed(element) ? apply(ScalarOp::Bitcast, element, element, found->second) : found->second;
}

Id Assembler::specialisation_constant(uint32_t number) {
  const auto [id, is_new] = declare(spv::OpSpecConstant, word_type(), {0}, number);
  if (is_new) decorate(id, spv::DecorationSpecId, {number});
  return id;
}

Id Assembler::variable(spv::StorageClass storage, Id pointee) {
  const Id pointer = pointer_type(storage, pointee);
  const Id id = fresh();
  write(storage == spv::StorageClassFunction ? locals_ : declarations_, spv::OpVariable, {pointer, id, storage});
  // From SPIR-V 1.4 on an entry point lists all its global variables.
  if (cooperates_ ? storage != spv::StorageClassFunction : storage == spv::StorageClassInput) interface_.push_back(id);
  return id;
}

Id Assembler::built_in(spv::BuiltIn which, int lanes) {
  Id& input = built_ins_[which];
  if (input == 0) {
    input = variable(spv::StorageClassInput, word_type(lanes));
    decorate(input, spv::DecorationBuiltIn, {which});
  }
  const Id value = op(spv::OpLoad, word_type(lanes), {input});
  return lanes == 1 ? value : op(spv::OpCompositeExtract, word_type(), {value, 0});
}

Id Assembler::op(spv::Op opcode, Id result_type, const Words& operands) {
  const Id id = fresh();
  write(body_, opcode, {result_type, id}, operands);
  return id;
}

Id Assembler::extended(uint32_t instruction, Id result_type, Words operands) {
  operands.insert(operands.begin(), {glsl_, instruction});
  return op(spv::OpExtInst, result_type, operands);
}

void Assembler::statement(spv::Op opcode, const Words& operands) { write(body_, opcode, operands); }

void Assembler::begin_block(Id label) {
  statement(spv::OpLabel, {label});
  block_ = label;
}

Words Assembler::branch(Id condition, const Words& types, FunctionRef<Words()> then, FunctionRef<Words()> otherwise) {
  const Id then_label = fresh();
  const Id otherwise_label = fresh();
  const Id merge = fresh();
  statement(spv::OpSelectionMerge, {merge, spv::SelectionControlMaskNone});
  statement(spv::OpBranchConditional, {condition, then_label, otherwise_label});

  std::vector<Words> incoming(types.size());
  for (const auto& [label, body] : {std::pair(then_label, then), std::pair(otherwise_label, otherwise)}) {
    begin_block(label);
    const Words values = body();
    for (size_t i = 0; i < types.size(); ++i) append(incoming[i], {values[i], block_});
    statement(spv::OpBranch, {merge});
  }
  begin_block(merge);
  Words results;
  for (size_t i = 0; i < types.size(); ++i) results.push_back(op(spv::OpPhi, types[i], incoming[i]));
  return results;
}

Id Assembler::choose(Id selector, uint32_t count, Id result_type, FunctionRef<Id(uint32_t)> body) {
  const Id merge = fresh();
  Words labels;
  for (uint32_t i = 0; i < count; ++i) labels.push_back(fresh());
  Words targets{selector, labels[0]};
  for (uint32_t i = 1; i < count; ++i) append(targets, {i, labels[i]});
  statement(spv::OpSelectionMerge, {merge, spv::SelectionControlMaskNone});
  statement(spv::OpSwitch, targets);

  Words incoming;
  for (uint32_t i = 0; i < count; ++i) {
    begin_block(labels[i]);
    const Id value = body(i);
    append(incoming, {value, block_});
    statement(spv::OpBranch, {merge});
  }
  begin_block(merge);
  return result_type != 0 ? op(spv::OpPhi, result_type, incoming) : 0;
}

Assembler::OpenPhi Assembler::open_phi(Id result_type, Id initial, Id entry_block, Id continue_block) {
  const Id id = op(spv::OpPhi, result_type, {initial, entry_block, 0, continue_block});
  return {id, body_.size() - 2};
}

Words Assembler::finish() const {
  Words words{spv::MagicNumber, cooperates_ ? kVersion15 : kVersion13, 0, next_id_, 0};
  for (const spv::Capability capability : capabilities_) write(words, spv::OpCapability, {capability});
  for (const std::string_view extension : extensions_) write(words, spv::OpExtension, literal(extension));
  write(words, spv::OpExtInstImport, {glsl_}, literal("GLSL.std.450"));
  const bool physical = capabilities_.contains(spv::CapabilityPhysicalStorageBufferAddresses);
  write(words, spv::OpMemoryModel,
        {physical ? spv::AddressingModelPhysicalStorageBuffer64 : spv::AddressingModelLogical,
         cooperates_ ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450});
  Words entry{spv::ExecutionModelGLCompute, main_};
  append(entry, literal("main"));
  write(words, spv::OpEntryPoint, entry, interface_);
  for (const Words* section : {&modes_, &decorations_, &declarations_}) append(words, *section);

  write(words, spv::OpFunction, {void_type_, main_, spv::FunctionControlMaskNone, main_type_});
  write(words, spv::OpLabel, {entry_block_});
  append(words, locals_);
  append(words, body_);
  write(words, spv::OpReturn, {});
  write(words, spv::OpFunctionEnd, {});
  return words;
}

}  // namespace isorun::compiler::emit::spirv
