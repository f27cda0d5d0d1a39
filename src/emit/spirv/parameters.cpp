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
  if (slots > abi::kUniformSlots) {
    user_error(
        "kernel {} takes {} buffers and sizes, and Vulkan has room for {}: split the node that has so many inputs",
        kernel.name, slots - 1, abi::kUniformSlots - 1);
  }
  const int pushed = std::min(slots, abi::kPushedSlots);
  pushed_ = out_.variable(spv::StorageClassPushConstant, out_.block_type(Words(pushed, out_.word_type(2)), 8));
  // The elements of a uniform array lie 16 bytes apart, so each holds two slots.
  const Id pairs = out_.strided_array_type(out_.word_type(4), 16, (slots + 1) / 2);
  uniform_ = out_.variable(spv::StorageClassUniform, out_.block_type({pairs}));
  out_.decorate(uniform_, spv::DecorationDescriptorSet, {0});
  out_.decorate(uniform_, spv::DecorationBinding, {abi::kUniformBinding});

  const Words first = fetch(0, /*pushed=*/true);
  const Id in_buffer =
      out_.op(spv::OpUGreaterThanEqual, out_.type(DType::Bool), {first[0], out_.word(abi::kAllInBuffer)});
  const auto fetch_others = [&](bool from_pushed) {
    Words words;
    for (int slot = 1; slot < pushed; ++slot) std::ranges::copy(fetch(slot, from_pushed), std::back_inserter(words));
    return words;
  };
  leading_ = out_.branch(
      in_buffer, Words(static_cast<size_t>(pushed - 1) * 2, out_.word_type()), [&] { return fetch_others(false); },
      [&] { return fetch_others(true); });
  const Id first_group = out_.op(spv::OpBitwiseAnd, out_.word_type(), {first[0], out_.word(~abi::kAllInBuffer)});
  leading_.insert(leading_.begin(), {first_group, first[1]});
}

Words Parameters::read(size_t slot) {
  if (slot >= abi::kPushedSlots) return fetch(static_cast<uint32_t>(slot), /*pushed=*/false);
  return {leading_[2 * slot], leading_[2 * slot + 1]};
}

Words Parameters::fetch(uint32_t place, bool pushed) {
  const Id type = out_.word_type(pushed ? 2 : 4);
  const Id pointer_type = out_.pointer_type(pushed ? spv::StorageClassPushConstant : spv::StorageClassUniform, type);
  const Words path = pushed ? Words{pushed_, out_.word(place)} : Words{uniform_, out_.word(0), out_.word(place / 2)};
  const Id vector = out_.op(spv::OpLoad, type, {out_.op(spv::OpAccessChain, pointer_type, path)});
  const uint32_t first = pushed ? 0 : place % 2 * 2;
  return {out_.op(spv::OpCompositeExtract, out_.word_type(), {vector, first}),
          out_.op(spv::OpCompositeExtract, out_.word_type(), {vector, first + 1})};
}

}  // namespace isorun::emit::spirv
