#include "harness/engines/adapters.h"

#include <cstdlib>
#include <map>

#include "base/format.h"

namespace isorun::harness {
namespace {

constexpr std::string_view kLibrary =
#include "isorun_worker.py.inc"
    ;
constexpr std::string_view kOnnxRuntime =
#include "onnxruntime_adapter.py.inc"
    ;
constexpr std::string_view kIree =
#include "iree_adapter.py.inc"
    ;

/// The sources come by the environment, which leaves no file behind. The current folder is not searched for modules.
constexpr const char* kLoader = R"(import os, sys, types
sys.path = [folder for folder in sys.path if folder]
for name, variable in ("isorun_worker", "ISORUN_LIBRARY"), (sys.argv[1], "ISORUN_ADAPTER"):
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(os.environ.pop(variable), name + ".py", "exec"), vars(module))
module.main())";

std::map<std::string_view, std::string_view> sources() { return {{"iree", kIree}, {"onnxruntime", kOnnxRuntime}}; }

}  // namespace

std::vector<std::string_view> adapter_names() {
  std::vector<std::string_view> names;
  for (const auto& entry : sources()) names.push_back(entry.first);
  return names;
}

std::optional<CommandLine> adapter_command(std::string_view engine) {
  if (!sources().contains(engine)) return std::nullopt;
  const char* python = std::getenv("ISORUN_PYTHON");
  return CommandLine{
      {python != nullptr && *python != '\0' ? python : "python3", "-c", kLoader, format("{}_adapter", engine)},
      {format("ISORUN_LIBRARY={}", kLibrary), format("ISORUN_ADAPTER={}", sources().at(engine))}};
}

}  // namespace isorun::harness
