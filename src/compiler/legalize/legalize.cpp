#include "compiler/legalize/legalize.h"

#include <algorithm>

#include "compiler/legalize/passes.h"
#include "compiler/legalize/rewriter.h"
#include "format/target/reproducible.h"
#include "format/target/spirv_abi.h"

namespace isorun::compiler::legalize {
namespace {

bool divides_floats(const Kernel& kernel) {
  return any_instruction(kernel.body, [&](const Instruction& instruction) {
    const bool divides = instruction.scalar == ScalarOp::Div || instruction.scalar == ScalarOp::Sqrt;
    return instruction.op == Op::Scalar && divides && is_float(kernel.type(instruction.results[0]).element);
  });
}

bool is_compiled_by_driver(DeviceKind kind) {
  return kind == DeviceKind::Cuda || kind == DeviceKind::Vulkan || kind == DeviceKind::Metal;
}

bool fuses_mul_add(const Target& target) {
  if (target.kind == DeviceKind::Cpu) return target.architecture != "x86-64" || target.has("fma");
  return target.kind == DeviceKind::Cuda;
}

bool rounds_to_bf16(const Target& target) {
  if (target.kind == DeviceKind::Cpu)
    return target.has("avx512bf16") && target.vector_bytes == 64 && !is_reproducible(target);
  return target.kind == DeviceKind::Cuda && target.has(feature::kWarpMatrix);
}

bool is_64_bit(DType type) { return bit_width(type) == 64; }

}  // namespace

Kernel legalize(const Kernel& kernel, const Target& target) {
  Kernel result = kernel;
  bool changed = false;
  const auto replace = [&](Kernel next) {
    result = std::move(next);
    changed = true;
  };
  const auto uses = [&](bool (*matches)(DType)) { return uses_type(result, matches); };

  if (target.kind == DeviceKind::Sim && has_operation(result.body, Op::TileMultiply)) replace(expand_tiles(result));
  if (auto expanded = expand_dot_products(result, target)) replace(std::move(*expanded));
  if (is_compiled_by_driver(target.kind)) {
    if (auto hidden = work_around_drivers(result)) replace(std::move(*hidden));
  }

  const bool is_soft = emulates_all_floats(target);
  const auto holds_bools = [](const Memory& memory) { return memory.element == DType::Bool; };
  if (std::ranges::any_of(result.memories, holds_bools) || uses(is_storage_only)) {
    replace(lower_storage_types(result, target.has(feature::kFloat16) && !is_soft, rounds_to_bf16(target)));
  }

  const bool has_int64 = target.has(feature::kInt64);
  const FloatGaps gaps{
      .float32 = is_soft,
      .float64 = is_soft || !has_int64 || !target.has(feature::kFloat64),
      .int64 = !has_int64,
      .division = target.architecture == spirv_abi::kArchitecture && !target.has(spirv_abi::kExactDivision),
      .mul_add = is_reproducible(target) && !fuses_mul_add(target)};
  if (gaps.float32 || gaps.mul_add || (gaps.float64 && uses(is_64_bit)) || (gaps.division && divides_floats(result))) {
    replace(emulate_floats(result, gaps, is_reproducible(target)));
  }
  if (!has_int64 && uses(is_64_bit)) replace(split_int64(result));
  if (!target.has(feature::kSmallInts) && uses(is_small_int)) replace(widen_small_ints(result, target.shared_bytes));
  if (changed) remove_dead_code(result);
  return result;
}

}  // namespace isorun::compiler::legalize
