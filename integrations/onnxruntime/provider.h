#pragma once

#include <atomic>

#include "device_memory.h"
#include "settings.h"

namespace isorun::ort {

/// isorun's part in one session of ONNX Runtime.
class Provider : public OrtEp {
 public:
  /// `memory` is where its tensors lie, or null for the host's.
  Provider(const OrtSessionOptions* options, DeviceMemory* memory, const OrtLogger* logger,
           const OrtLogger* process_logger);
  ~Provider();

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  OrtNodeComputeInfo* compile(Ort::ConstGraph graph, Ort::ConstNode fused, OrtNode*& context_node);
  void log_what_is_left();

  Settings settings_;
  DeviceMemory* memory_;
  const OrtLogger* logger_;
  /// The session's may be destroyed first.
  const OrtLogger* process_logger_;
  size_t saved_count_ = 0;
  /// Whether it has claimed the whole graph, and whether ONNX Runtime has then given it that.
  bool wants_all_ = false;
  bool has_all_ = false;
  /// ONNX Runtime asks again after it has inlined the functions that were left, so the log waits for the last answer.
  std::string left_;
  std::atomic<bool> has_logged_ = true;
};

}  // namespace isorun::ort
