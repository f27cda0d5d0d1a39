#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/tensor/ir.h"
#include "format/module/module.h"
#include "format/target/target.h"

namespace isorun::compiler {

/// What large F32 tensors are stored and multiplied in. Sums stay in F32.
enum class Precision : uint8_t { Model, Tf32, F16, BF16 };

struct Options {
  Precision precision = Precision::Model;
  /// How many threads may compile at once.
  int threads = 1;
  /// If not empty, an existing folder that receives each IR as text.
  std::string dump_folder;
  /// If set, is told the present stage and how much of it is done. Calls do not overlap.
  std::function<void(std::string_view stage, size_t done, size_t total)> progress;
};

/// False if ISORUN_OPTIMIZE is 0. Each node of Tensor IR is then a kernel of its own, with no rewrites, no fusion and
/// row-major tensors, which tells a fault of the optimiser from one of an operator or a backend.
bool optimizes();

/// The whole pipeline, from Tensor IR to a module whose weights are still to be produced.
module::Module compile(const tensor::Program& program, const std::vector<Target>& targets, const Options& options);

}  // namespace isorun::compiler
