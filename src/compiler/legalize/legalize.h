#pragma once

#include "compiler/ir/kernel/ir.h"
#include "format/target/target.h"

namespace isorun::compiler::legalize {

using namespace kernel;

/// Rewrites a kernel to use only the types that `target` has, with the same results, buffers and arguments.
///
/// Afterwards no storage-only type remains, with two exceptions: F16 where the target has feature::kFloat16, cast only
/// to and from F32; and BF16 operands of MatrixMultiply, made by Bitcast. No Memory has Bool elements: they are U8.
/// 64-, 16- and 8-bit types that the target lacks are emulated exactly in 32-bit words, and so are Div and Sqrt where
/// its own are not correctly rounded. Where a driver compiles the kernel, arithmetic works around its faults.
/// In reproducible code MulAdd is rounded once, and where the target `emulates_all_floats`, floats become integers.
Kernel legalize(const Kernel& kernel, const Target& target);

}  // namespace isorun::compiler::legalize
