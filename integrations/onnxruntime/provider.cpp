#include "provider.h"

#include <algorithm>

#include "ep_context.h"
#include "kernel.h"
#include "onnx_writer.h"
#include "partition.h"

namespace isorun::ort {
namespace {

/// Whether one kernel reads all the inputs and makes all the outputs, so that ONNX Runtime only copies them.
bool is_whole(Ort::ConstGraph graph, const Partition& parts) {
  if (parts.taken.size() != 1 || parts.taken[0].nodes.size() != graph.GetNodes().size()) return false;
  return std::ranges::all_of(graph.GetOutputs(), [](Ort::ConstValueInfo output) {
    return !output.IsRequiredGraphInput() && !output.IsOptionalGraphInput() && !output.IsConstantInitializer();
  });
}

}  // namespace

Provider::Provider(const OrtSessionOptions* options, DeviceMemory* memory, const OrtLogger* logger,
                   const OrtLogger* process_logger)
    : OrtEp{},
      settings_(options, memory != nullptr ? memory->device() : ""),
      memory_(memory),
      logger_(logger),
      process_logger_(process_logger) {
  ort_version_supported = kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return attempt([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count, OrtNodeComputeInfo** kernels,
               OrtNode** context_nodes) noexcept {
    return attempt([&] {
      auto& provider = *static_cast<Provider*>(self);
      provider.log_what_is_left();
      provider.has_all_ = provider.wants_all_ && count == 1;
      for (size_t i = 0; i < count; ++i) {
        kernels[i] = provider.compile(Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]), context_nodes[i]);
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<Kernel*>(kernels[i]);
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions*) noexcept {
    return attempt([&] {
      auto& provider = *static_cast<Provider*>(self);
      provider.log_what_is_left();
      DeviceMemory::put_off_uploads(provider.has_all_);
    });
  };
  OnRunEnd = [](OrtEp*, const OrtRunOptions*, bool) noexcept -> OrtStatus* {
    DeviceMemory::put_off_uploads(false);
    return nullptr;
  };
}

Provider::~Provider() {
  // ONNX Runtime may have failed to make the session for want of the very operators that were left to it.
  logger_ = process_logger_;
  log_what_is_left();
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  // Branches and loop bodies are offered first. They are taken later, with the node that holds them.
  if (static_cast<const OrtNode*>(graph.GetParentNode()) != nullptr) return;
  const Partition parts = partition(graph, memory_ == nullptr);
  const OrtNodeFusionOptions fusion = {.ort_version_supported = kApiVersion, .drop_constant_initializers = true};
  for (const Subgraph& subgraph : parts.taken) {
    const std::vector<const OrtNode*> nodes(subgraph.nodes.begin(), subgraph.nodes.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(), nodes.size(), &fusion));
  }
  wants_all_ = is_whole(graph, parts);
  left_ = parts.left;
  has_logged_ = left_.empty();
}

void Provider::log_what_is_left() {
  if (!has_logged_ && !has_logged_.exchange(true)) log(logger_, ORT_LOGGING_LEVEL_WARNING, left_);
}

OrtNodeComputeInfo* Provider::compile(Ort::ConstGraph graph, Ort::ConstNode fused, OrtNode*& context_node) {
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  if (is_own_context(nodes.front())) {
    if (saves_contexts(settings_)) refuse("the model is compiled already; give the one that it came from");
    const Subgraph ports{nodes, nodes.front().GetInputs(), nodes.front().GetOutputs()};
    return new Kernel(Session(load_context(nodes.front(), graph, settings_), settings_.for_module()), ports, fused,
                      memory_);
  }
  const Subgraph subgraph{nodes, fused.GetInputs(), fused.GetOutputs()};
  const Model model = to_model(graph, subgraph, Weights::Owned);
  if (!saves_contexts(settings_)) return new Kernel(Session(model, settings_.for_source()), subgraph, fused, memory_);
  SavedContext saved = save_context(model.compile({settings_.device()}, settings_.for_source()), graph, subgraph,
                                    fused.GetName(), saved_count_++, settings_);
  context_node = saved.node.release();
  return new Kernel(Session(saved.module, settings_.for_module()), subgraph, fused, memory_);
}

}  // namespace isorun::ort
