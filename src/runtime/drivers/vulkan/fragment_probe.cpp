#include "runtime/drivers/vulkan/fragment_probe.h"

#include <array>
#include <cstring>

#include "format/target/spirv_abi.h"

namespace isorun::runtime::vulkan {
namespace {

constexpr uint32_t kThreads = 32;
constexpr uint32_t kSide = 16;
/// The bits of F16 and F32 ones. An element of a table is that plus its place.
constexpr uint32_t kHalfOne = 0x3c00;
constexpr uint32_t kFloatOne = 0x3f800000;

/// The shader's buffer. Each thread has eight places for its elements of each matrix.
struct Buffer {
  std::array<uint16_t, kSide * kSide> halves;
  std::array<uint32_t, kSide * kSide> floats;
  std::array<uint16_t, kThreads * 8> left;
  std::array<uint16_t, kThreads * 8> right;
  std::array<uint32_t, kThreads * 8> sums;
};

// The parts of SPIR-V that the shader has.
// clang-format off
enum Opcode : uint32_t {
  Extension = 10, MemoryModel = 14, EntryPoint = 15, ExecutionMode = 16, Capability = 17, TypeVoid = 19, TypeInt = 21,
  TypeFloat = 22, TypeArray = 28, TypeStruct = 30, TypePointer = 32, TypeFunction = 33, Constant = 43, Function = 54,
  FunctionEnd = 56, Variable = 59, Load = 61, Store = 62, AccessChain = 65, Decorate = 71, MemberDecorate = 72,
  CompositeExtract = 81, IAdd = 128, IMul = 132, Label = 248, Return = 253, TypeMatrix = 4456, MatrixLoad = 4457
};
enum Operand : uint32_t {
  Shader = 1, Float16 = 9, GroupNonUniform = 61, Buffers16Bit = 4433, VulkanModel = 5345, Addresses = 5347, Matrices = 6022,
  AddressModel = 5348, Vulkan = 3, Compute = 5, LocalSize = 17, Input = 1, PushConstant = 9, Physical = 5349,
  Block = 2, ArrayStride = 6, BuiltIn = 11, Offset = 35, PlaceInSubgroup = 41, Aligned = 2, Subgroup = 3
};
// clang-format on

using Words = std::vector<uint32_t>;

Words text(std::string_view characters) {
  Words words(characters.size() / 4 + 1);
  std::memcpy(words.data(), characters.data(), characters.size());
  return words;
}

void add(Words& section, Opcode opcode, const Words& operands) {
  section.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | opcode);
  section.insert(section.end(), operands.begin(), operands.end());
}

Words write_probe() {
  Words head = {0x07230203, 0x10500, 0, 0, 0};
  Words notes;
  Words types;
  Words body;
  uint32_t ids = 0;
  // A result comes first in a type, and after its type in anything else.
  const auto make = [&](Words& section, Opcode opcode, Words operands, int place = 1) {
    operands.insert(operands.begin() + place, ++ids);
    add(section, opcode, operands);
    return ids;
  };
  const auto type = [&](Opcode opcode, const Words& operands) { return make(types, opcode, operands, 0); };
  const uint32_t word = type(TypeInt, {32, 0});
  const auto number = [&](uint32_t value) { return make(types, Constant, {word, value}); };
  const std::array elements = {type(TypeFloat, {16}), type(TypeFloat, {32})};
  const auto array_of = [&](uint32_t which) {
    const uint32_t array = type(TypeArray, {elements[which], number(kSide * kSide)});
    add(notes, Decorate, {array, ArrayStride, 2U << which});
    return array;
  };
  const auto block_of = [&](const Words& members, const Words& offsets) {
    const uint32_t block = type(TypeStruct, members);
    add(notes, Decorate, {block, Block});
    for (uint32_t i = 0; i < offsets.size(); ++i) add(notes, MemberDecorate, {block, i, Offset, offsets[i]});
    return block;
  };
  const std::array arrays = {array_of(0), array_of(1)};
  const uint32_t address =
      type(TypePointer, {Physical, block_of({arrays[0], arrays[1], arrays[0], arrays[0], arrays[1]},
                                            {0, offsetof(Buffer, floats), offsetof(Buffer, left),
                                             offsetof(Buffer, right), offsetof(Buffer, sums)})});
  const uint32_t slots =
      make(types, Variable, {type(TypePointer, {PushConstant, block_of({address}, {sizeof(Bits)})}), PushConstant});
  const uint32_t thread = make(types, Variable, {type(TypePointer, {Input, word}), Input});
  add(notes, Decorate, {thread, BuiltIn, PlaceInSubgroup});

  const uint32_t nothing = type(TypeVoid, {});
  const uint32_t main = make(body, Function, {nothing, 0, type(TypeFunction, {nothing})});
  make(body, Label, {}, 0);
  const uint32_t slot = make(body, AccessChain, {type(TypePointer, {PushConstant, address}), slots, number(0)});
  const uint32_t buffer = make(body, Load, {address, slot});
  const uint32_t first = make(body, IMul, {word, make(body, Load, {word, thread}), number(8)});
  for (uint32_t role = 0; role < 3; ++role) {
    const uint32_t which = role / 2;
    const uint32_t columns = role == 0 ? kSide : kSide / 2;
    const uint32_t pointer = type(TypePointer, {Physical, elements[which]});
    const uint32_t table = make(body, AccessChain, {pointer, buffer, number(which), number(0)});
    const uint32_t matrix =
        make(body, MatrixLoad,
             {type(TypeMatrix, {elements[which], number(Subgroup), number(kSide), number(columns), number(role)}),
              table, number(0), number(kSide), Aligned, 16});
    for (uint32_t i = 0; i < kSide * columns / kThreads; ++i) {
      const uint32_t place = make(body, IAdd, {word, first, number(i)});
      add(body, Store,
          {make(body, AccessChain, {pointer, buffer, number(2 + role), place}),
           make(body, CompositeExtract, {elements[which], matrix, i}), Aligned, 2U << which});
    }
  }
  add(body, Return, {});
  add(body, FunctionEnd, {});

  for (const uint32_t needed : {Shader, Float16, GroupNonUniform, Buffers16Bit, VulkanModel, Addresses, Matrices})
    add(head, Capability, {needed});
  add(head, Extension, text("SPV_KHR_cooperative_matrix"));
  add(head, MemoryModel, {AddressModel, Vulkan});
  add(head, EntryPoint, {Compute, main, text("main")[0], 0, slots, thread});
  add(head, ExecutionMode, {main, LocalSize, kThreads, 1, 1});
  head[3] = ids + 1;
  for (const Words* section : {&notes, &types, &body}) head.insert(head.end(), section->begin(), section->end());
  return head;
}

bool is_as_expected(const Buffer& found) {
  for (uint32_t thread = 0; thread < kThreads; ++thread) {
    for (uint32_t i = 0; i < 8; ++i) {
      const uint32_t line = thread / 4;
      const uint32_t along = thread % 4 * 2 + i % 2;
      const uint32_t lane = spirv_abi::left_fragment_lane(i);
      const uint32_t place = thread * 8 + i;
      if (found.left[place] != kHalfOne + (line + lane / 2 % 2 * 8) * kSide + along + lane / 4 * 8) return false;
      if (i < 4 && (found.right[place] != kHalfOne + (along + i / 2 * 8) * kSide + line ||
                    found.sums[place] != kFloatOne + (line + i / 2 * 8) * kSide + along))
        return false;
    }
  }
  return true;
}

}  // namespace

bool has_expected_fragments(Device& device) {
  const Words shader = write_probe();
  const module::Code code{.images = {Bytes::copy_of(std::as_bytes(std::span(shader)))},
                          .kernels = {{.name = "fragment_probe", .threads = kThreads, .writes = {true}}}};
  Buffer buffer{};
  for (uint32_t i = 0; i < kSide * kSide; ++i) {
    buffer.halves[i] = static_cast<uint16_t>(kHalfOne + i);
    buffer.floats[i] = kFloatOne + i;
  }
  const std::shared_ptr<Memory> memory = device.allocate(sizeof(buffer));
  const Range range{memory.get(), 0, sizeof(buffer)};
  const std::unique_ptr<Program> program = device.load(code, device.info().target);
  const std::unique_ptr<Queue> queue = program->create_queue();
  queue->upload(std::as_bytes(std::span(&buffer, 1)), range);
  queue->submit({.dispatches = {{}}, .buffers = {range}});
  queue->download(range, std::as_writable_bytes(std::span(&buffer, 1)));
  return is_as_expected(buffer);
}

}  // namespace isorun::runtime::vulkan
