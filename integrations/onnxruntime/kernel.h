#pragma once

#include "device_memory.h"
#include "subgraph.h"

namespace isorun::ort {

/// Runs a fused node as a session, which reads and writes ONNX Runtime's own tensors. Any thread may use it.
class Kernel : public OrtNodeComputeInfo {
 public:
  /// The session's ports are the inputs and outputs of `subgraph`, in order. `memory` is null for the host's.
  Kernel(Session session, const Subgraph& subgraph, Ort::ConstNode fused, DeviceMemory* memory);

 private:
  /// The shapes of the outputs, where those of the inputs decide them.
  struct Forecast {
    std::vector<int64_t> input_shapes;
    std::vector<std::optional<std::vector<int64_t>>> outputs;
  };

  void run(const Ort::KernelContext& context);
  Tensor wrap(const Elements& elements) const { return memory_ ? memory_->wrap(elements) : wrap_host(elements); }
  std::shared_ptr<const Forecast> forecast(const std::vector<Elements>& given, const std::vector<Tensor>& tensors);
  void deliver(const Ort::KernelContext& context, const std::vector<Tensor>& results);

  Session session_;
  DeviceMemory* memory_;
  std::vector<const char*> input_names_;
  /// For each port, its place among the fused node's.
  std::vector<size_t> input_places_;
  std::vector<size_t> output_places_;

  std::mutex mutex_;
  std::shared_ptr<const Forecast> latest_;
};

}  // namespace isorun::ort
