#pragma once

#include <functional>

#include "format/module/module.h"
#include "runtime/device/host_function.h"
#include "tools/protocol/stream.h"

/// isorun's own side of the worker protocol.
namespace isorun::tools::worker {

struct CompileRequest {
  std::string path;
  Bytes model;
  Target target;
  std::string precision;
  int threads = 1;
  /// To be called when the model is imported and compiling starts.
  std::function<void()> on_imported;
  /// The sizes to fix, as `--dim` and `--shape` do.
  std::vector<std::pair<std::string, int64_t>> dimensions;
  std::vector<std::pair<std::string, std::vector<int64_t>>> shapes;
  /// As in compiler::import::Options.
  std::vector<std::pair<std::string, std::vector<int64_t>>> examples;
  bool compiles_on_demand = false;
  /// Whether a language model's entry point "generate" is wanted, and not "main".
  bool generates = false;
  bool is_reproducible = false;
  bool tunes = false;
};

using Compiler = module::Module (*)(const CompileRequest& request);

/// Answers requests until the stream ends. With no compiler, only modules can be loaded.
void serve(protocol::Stream& stream, Compiler compiler, runtime::HostFunctionTable host_functions);
/// On standard input and output.
void serve(Compiler compiler, runtime::HostFunctionTable host_functions);

}  // namespace isorun::tools::worker
