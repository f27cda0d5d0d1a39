#include "format/target/matrix_instructions.h"

#include <gtest/gtest.h>

#include "base/format.h"
#include "format/target/profiles.h"

namespace isorun {
namespace {

std::string listed(DeviceKind kind, std::string_view profile) {
  return join(matrix_instructions(find_profile(kind, profile)), " ",
              [](const MatrixInstruction& each) { return to_string(each); });
}

TEST(MatrixInstructions, AreListedByEachProfileWithNoDriver) {
  EXPECT_EQ(listed(DeviceKind::Cpu, "x86-64-v3"), "m1n8k2.i16.i16.i32 m1n8k4.u8.i8.i32.small m1n8k4.i8.u8.i32.small");
  EXPECT_EQ(listed(DeviceKind::Cuda, "sm_75"), "m1n1k4.i8.i8.i32 m1n1k4.u8.i8.i32");
  EXPECT_EQ(listed(DeviceKind::Cuda, "sm_90a"),
            "m1n1k4.i8.i8.i32 m1n1k4.u8.i8.i32 "
            "m16n8k16.f16.f16.f32 m64n256k64.f16.f16.f32 m16n8k16.bf16.bf16.f32 m64n256k64.bf16.bf16.f32 "
            "m16n8k16.f32.f32.f32 m16n8k32.i8.i8.i32 m64n256k128.i8.i8.i32 m16n8k32.u8.i8.i32 m64n256k128.u8.i8.i32 "
            "m64n256k128.f8e4m3fn.f8e4m3fn.f32 m64n256k128.f8e4m3fn.f8e5m2.f32 "
            "m64n256k128.f8e5m2.f8e4m3fn.f32 m64n256k128.f8e5m2.f8e5m2.f32");
  EXPECT_EQ(listed(DeviceKind::Sim, "cooperative"), "m16n16k16.f16.f16.f32 m8n16k32.bf16.bf16.f32 m16n16k32.i8.i8.i32");
}

}  // namespace
}  // namespace isorun
