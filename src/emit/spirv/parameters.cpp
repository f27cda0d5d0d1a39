#include "emit/spirv/parameters.h"

#include <algorithm>

#include "base/error.h"
#include "module/spirv_abi.h"

namespace isorun::emit::spirv {

namespace abi = module::spirv;

Parameters::Parameters(Assembler& out, const kernel::Kernel& kernel)
    : out_(out),
      buffer_count_(
          static_cast<int>(std::ranges::count(kernel.memories, kernel::Space::Global, &kernel::Memory::space))) {
  const int slots = 1 + buffer_count_ + static_cast<int>(kernel.arguments.size());
  if (slots > abi::kPushedSlots + abi::kUniformSlots) {
    user_error(
        "kernel {} takes {} buffers and sizes, and Vulkan has room for {}: split the node that has so many inputs",
        kernel.name, slots - 1, abi::kPushedSlots + abi::kUniformSlots - 1);
  }
  const Words members(std::min(slots, abi::kPushedSlots), out_.word_type(2));
  pushed_ = out_.variable(spv::StorageClassPushConstant, out_.block_type(members, 8));
  if (slots <= abi::kPushedSlots) return;

  // The elements of a uniform array lie 16 bytes apart, so each holds two slots.
  const Id pairs = out_.strided_array_type(out_.word_type(4), 16, (slots - abi::kPushedSlots + 1) / 2);
  uniform_ = out_.variable(spv::StorageClassUniform, out_.block_type({pairs}));
  out_.decorate(uniform_, spv::DecorationDescriptorSet, {0});
  out_.decorate(uniform_, spv::DecorationBinding, {abi::kUniformBinding});
}

Words Parameters::read(int slot) {
  const bool pushed = slot < abi::kPushedSlots;
  const auto place = static_cast<uint32_t>(pushed ? slot : slot - abi::kPushedSlots);
  const Id type = out_.word_type(pushed ? 2 : 4);
  const Id pointer_type = out_.pointer_type(pushed ? spv::StorageClassPushConstant : spv::StorageClassUniform, type);
  const Words path = pushed ? Words{pushed_, out_.word(place)} : Words{uniform_, out_.word(0), out_.word(place / 2)};
  const Id vector = out_.op(spv::OpLoad, type, {out_.op(spv::OpAccessChain, pointer_type, path)});
  const uint32_t first = pushed ? 0 : place % 2 * 2;
  return {out_.op(spv::OpCompositeExtract, out_.word_type(), {vector, first}),
          out_.op(spv::OpCompositeExtract, out_.word_type(), {vector, first + 1})};
}

}  // namespace isorun::emit::spirv
