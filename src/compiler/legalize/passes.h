#pragma once

#include <optional>

#include "compiler/ir/kernel/ir.h"
#include "format/target/target.h"

/// The steps of legalize(), in its order. Each may use the types that later ones remove.
namespace isorun::compiler::legalize {

using namespace kernel;

/// For an interpreter: tile registers become memories, and their products DotProducts.
Kernel expand_tiles(const Kernel& kernel);

/// Each DotProduct that the target has no instruction for becomes multiplications. Gives nothing if none is such.
std::optional<Kernel> expand_dot_products(const Kernel& kernel, const Target& target);

/// Hides from a driver's compiler the operands that it could draw a wrong conclusion about. Gives nothing if there is
/// none.
std::optional<Kernel> work_around_drivers(const Kernel& kernel);

/// Bool memories become U8, and storage-only types become the integers that hold their bits. F16 stays if
/// `keep_float16`, cast only to and from F32. With `rounds_to_bf16`, casts to BF16 become Native.
Kernel lower_storage_types(const Kernel& kernel, bool keep_float16, bool rounds_to_bf16);

/// What a target cannot do with floats.
struct FloatGaps {
  /// F32 becomes U32.
  bool float32 = false;
  /// F64 becomes U64.
  bool float64 = false;
  /// Casts between floats and 64-bit integers.
  bool int64 = false;
  /// Correctly rounded Div and Sqrt.
  bool division = false;
  /// A MulAdd that is rounded once, where the code needs one.
  bool mul_add = false;
};

/// Fills the gaps, mostly with integer arithmetic. With `fuses`, each MulAdd that it emulates is rounded once.
Kernel emulate_floats(const Kernel& kernel, const FloatGaps& gaps, bool fuses);

/// I64 and U64 become pairs of U32.
Kernel split_int64(const Kernel& kernel);

bool is_small_int(DType type);

/// 8- and 16-bit integers become 32-bit ones. Global memory keeps its bytes and is accessed by the word, so a kernel
/// may touch the whole of a buffer's last word. Shared memory is widened, if it then fits in `shared_bytes`.
Kernel widen_small_ints(const Kernel& kernel, int64_t shared_bytes);

}  // namespace isorun::compiler::legalize
