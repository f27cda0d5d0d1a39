#include "compiler/emit/spirv/parameters.h"

#include <algorithm>

#include "base/error.h"
#include "format/target/spirv_abi.h"

namespace isorun::compiler::emit::spirv {

namespace abi = spirv_abi;

Parameters::Parameters(Assembler& out, const kernel::Kernel& kernel, bool has_addresses)
    : out_(out),
      buffer_count_(
          static_cast<int>(std::ranges::count(kernel.memories, kernel::Space::Global, &kernel::Memory::space))),
      slot_count_(static_cast<uint32_t>(1 + buffer_count_ + kernel.arguments.size())) {
  if (slot_count_ > abi::kUniformSlots) {
    user_error(
        "kernel {} takes {} buffers and sizes, and Vulkan has room for {}: split the node that has so many inputs",
        kernel.name, slot_count_ - 1, abi::kUniformSlots - 1);
  }
  const Words members(std::min<size_t>(slot_count_, abi::kPushedSlots), out_.word_type(2));
  pushed_ = out_.variable(spv::StorageClassPushConstant, out_.block_type(members, 8));

  const auto read_others = [&](bool flexible) {
    Words words;
    for (uint32_t slot = 1; slot < slot_count_; ++slot) {
      const Words pair = flexible && has_addresses               ? read_by_address(slot)
                         : !flexible && slot < abi::kPushedSlots ? read_pushed(slot)
                                                                 : read_uniform(slot);
      words.insert(words.end(), pair.begin(), pair.end());
    }
    return words;
  };
  const Id flexible = out_.op(spv::OpINotEqual, out_.type(DType::Bool),
                              {out_.specialisation_constant(abi::kFlexibleConstant), out_.word(0)});
  const Words others = out_.branch(
      flexible, Words(size_t{2} * (slot_count_ - 1), out_.word_type()), [&] { return read_others(true); },
      [&] { return read_others(false); });
  words_ = read_pushed(0);
  words_.insert(words_.end(), others.begin(), others.end());
}

Words Parameters::read_pushed(uint32_t slot) {
  return load_pair(spv::StorageClassPushConstant, {pushed_, out_.word(slot)}, 2, 0);
}

Words Parameters::read_uniform(uint32_t slot) {
  // The elements of a uniform array lie 16 bytes apart, so each holds two slots.
  if (uniform_ == 0) {
    const Id pairs = out_.strided_array_type(out_.word_type(4), 16, (slot_count_ + 1) / 2);
    uniform_ = out_.variable(spv::StorageClassUniform, out_.block_type({pairs}));
    out_.decorate(uniform_, spv::DecorationDescriptorSet, {0});
    out_.decorate(uniform_, spv::DecorationBinding, {abi::kUniformBinding});
  }
  return load_pair(spv::StorageClassUniform, {uniform_, out_.word(0), out_.word(slot / 2)}, 4, slot % 2 * 2);
}

Words Parameters::read_by_address(uint32_t slot) {
  constexpr auto kStorage = spv::StorageClassPhysicalStorageBuffer;
  out_.require(spv::CapabilityPhysicalStorageBufferAddresses, "SPV_KHR_physical_storage_buffer");
  const Id slots =
      out_.block_type({out_.strided_array_type(out_.word_type(2), 8, slot_count_)}, 0, spv::DecorationNonWritable);
  const Id halves = out_.op(spv::OpCompositeConstruct, out_.word_type(2), read_pushed(1));
  const Id address = out_.op(spv::OpBitcast, out_.type(DType::U64), {halves});
  const Id start = out_.op(spv::OpConvertUToPtr, out_.pointer_type(kStorage, slots), {address});
  return load_pair(kStorage, {start, out_.word(0), out_.word(slot)}, 2, 0);
}

Words Parameters::load_pair(spv::StorageClass storage, const Words& path, int lanes, uint32_t first) {
  const Id type = out_.word_type(lanes);
  Words operands{out_.op(spv::OpAccessChain, out_.pointer_type(storage, type), path)};
  if (storage == spv::StorageClassPhysicalStorageBuffer)
    operands.insert(operands.end(), {spv::MemoryAccessAlignedMask, 8});
  const Id vector = out_.op(spv::OpLoad, type, operands);
  return {out_.op(spv::OpCompositeExtract, out_.word_type(), {vector, first}),
          out_.op(spv::OpCompositeExtract, out_.word_type(), {vector, first + 1})};
}

}  // namespace isorun::compiler::emit::spirv
