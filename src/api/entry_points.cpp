#include "compiler/interface/entry_points.h"

#include "base/work.h"
#include "compiler/pipeline/model.h"

namespace isorun::compiler {
namespace {

/// The command's own meter would not see the library's work, as each has its own copy of base.
module::Module compile_and_count(const Bytes& model, const std::vector<Target>& targets, const ModelOptions& options,
                                 uint64_t& steps) {
  WorkMeter meter;
  module::Module module = compile_model(model, targets, options);
  steps = meter.steps();
  return module;
}

constexpr EntryPoints kEntryPoints = {compile_and_count, load_model, compile_squares};

}  // namespace
}  // namespace isorun::compiler

const isorun::compiler::EntryPoints* isorun_private_compiler(const char* version) {
  return std::string_view(version) == ISORUN_VERSION ? &isorun::compiler::kEntryPoints : nullptr;
}
