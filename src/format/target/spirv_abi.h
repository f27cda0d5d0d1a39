#pragma once

#include <cstdint>
#include <string>
#include <string_view>

/// What the SPIR-V emitter and the Vulkan driver agree on. An image is one SPIR-V module with the entry point "main",
/// of version 1.3. One with cooperative matrices is of version 1.5, and needs Vulkan's memory model and explicit
/// layouts of shared memory.
///
/// A launch's parameters are 8-byte slots: the number of the dispatch's first group, the buffers, then the scalars. The
/// first kPushedSlots are push constants, and the rest lie at their own places in a uniform buffer. Where
/// specialisation constant kFlexibleConstant is 1, all but the first slot are read from memory, so that they can change
/// without a new command buffer: from the address in the second pushed slot with kDeviceAddress, and else from the
/// uniform buffer.
///
/// With kDeviceAddress a buffer's slot holds its address. Without, the kernel sees kWindows storage bindings as one
/// address space of kWindowBytes for each, and the slot holds a position in that. Specialisation constant N then tells
/// which window all of buffer N lies in, or is kAnyWindow, so that only a buffer that spans windows pays for choosing.
///
/// A device with a loop budget leaves every loop after one iteration once the budget is spent, and does not say so. On
/// a target with a budget, a kernel therefore takes one more buffer, the alarm, and two more scalars, a number of steps
/// and a tag. If it may overrun, it ends with a loop of that many steps, and stores the tag if that is cut short.
namespace isorun::spirv_abi {

inline constexpr std::string_view kArchitecture = "spirv";

inline constexpr int kPushedSlots = 16;
inline constexpr int kUniformSlots = 2048;
inline constexpr uint32_t kUniformBinding = 0;
/// Beyond those of the buffers.
inline constexpr uint32_t kFlexibleConstant = kUniformSlots;

inline constexpr uint32_t kFirstWindowBinding = 1;
inline constexpr uint32_t kWindows = 4;
inline constexpr uint32_t kAnyWindow = kWindows;
inline constexpr int kWindowBits = 27;
inline constexpr uint64_t kWindowBytes = uint64_t{1} << kWindowBits;

/// Buffer device addresses. feature::kSmallInts is offered only with it.
inline constexpr std::string_view kDeviceAddress = "device-address";

/// Division and square root are correctly rounded, which Vulkan itself does not promise.
inline constexpr std::string_view kExactDivision = "exact-division";

/// Float controls. Each is a feature once a width is added, as in "round-even-32".
inline constexpr std::string_view kKeepSpecials = "keep-specials";
inline constexpr std::string_view kKeepSubnormals = "keep-subnormals";
inline constexpr std::string_view kRoundEven = "round-even";

/// Under feature::kMatrixFragments, the lane of MatrixMultiply's first operand that is a thread's element number `i` of
/// a cooperative matrix, and the reverse. The other operands have their elements in order.
constexpr uint32_t left_fragment_lane(uint32_t i) { return i / 2 % 2 * 4 + i / 4 * 2 + i % 2; }

inline std::string float_control(std::string_view control, int width) {
  return std::string(control) + "-" + std::to_string(width);
}

}  // namespace isorun::spirv_abi
