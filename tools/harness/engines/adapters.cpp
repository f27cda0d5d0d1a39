#include "tools/harness/engines/adapters.h"

#include <cstdlib>
#include <map>

#include "base/format.h"

namespace isorun::tools::harness {
namespace {

constexpr std::string_view kLibrary =
#include "isorun_worker.py.inc"
    ;
constexpr std::string_view kConversions =
#include "conversions.py.inc"
    ;
constexpr std::string_view kOpenVino =
#include "openvino_adapter.py.inc"
    ;
constexpr std::string_view kTorch =
#include "torch_adapter.py.inc"
    ;
constexpr std::string_view kTvm =
#include "tvm_adapter.py.inc"
    ;
constexpr std::string_view kOnnxRuntime =
#include "onnxruntime_adapter.py.inc"
    ;
constexpr std::string_view kLiteRt =
#include "litert_adapter.py.inc"
    ;
constexpr std::string_view kLlamaCpp =
#include "llama_cpp_adapter.py.inc"
    ;
constexpr std::string_view kIree =
#include "iree_adapter.py.inc"
    ;

/// The sources come by the environment, which leaves no file behind. The current folder is not searched for modules.
constexpr const char* kLoader = R"(import os, sys, types
sys.path = [folder for folder in sys.path if folder]
for name in "isorun_worker", "conversions", "adapter":
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(os.environ.pop("ISORUN_SOURCE_" + name), name + ".py", "exec"), vars(module))
module.main())";

std::map<std::string_view, std::string_view> sources() {
  return {{"iree", kIree},         {"litert", kLiteRt}, {"llama.cpp", kLlamaCpp},   {"onnxruntime", kOnnxRuntime},
          {"openvino", kOpenVino}, {"torch", kTorch},   {"torch-autotune", kTorch}, {"torch-channels-last", kTorch},
          {"torch-eager", kTorch}, {"tvm", kTvm}};
}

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
      {python != nullptr && *python != '\0' ? python : "python3", "-c", kLoader, std::string(engine)},
      {format("ISORUN_SOURCE_isorun_worker={}", kLibrary), format("ISORUN_SOURCE_conversions={}", kConversions),
       format("ISORUN_SOURCE_adapter={}", sources().at(engine))}};
}

}  // namespace isorun::tools::harness
