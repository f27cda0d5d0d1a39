#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <map>
#include <optional>
#include "base/bytes.h"
#include "base/host_tensor.h"

namespace isorun::compiler::import {

/// Which weights become parameters, whose values are given when the module is loaded.
enum class Binding : uint8_t {
  None,
  /// Those of a model with at least kLargeModelBytes of them.
  IfLarge,
  All,
};

/// Above this, storing and checking a copy of the weights costs more than packing them at each start.
inline constexpr uint64_t kLargeModelBytes = uint64_t{512} << 20;

/// Which entry points a language model gets. See format/module/generation.h.
enum class Entries : uint8_t {
  /// "main", and for a checkpoint "generate" too.
  Usual,
  Main,
  Generate,
};

/// Each folder under import/ has `tensor::Program import_NAME(const Bytes& model, const Options&)` in its import.h.
struct Options {
  /// What messages call the model. External data is looked for beside it.
  std::string path;
  /// Fixes every input dimension of that name.
  std::vector<std::pair<std::string, int64_t>> dimensions;
  /// Fixes the whole shape of the input of that name.
  std::vector<std::pair<std::string, std::vector<int64_t>>> shapes;
  /// The shapes that a run has brought, by input. They fix no size, but settle the ranks that the model leaves open.
  std::vector<std::pair<std::string, std::vector<int64_t>>> examples;
  /// Whether the caller compiles again, with `examples`, for a run that the module does not serve.
  bool compiles_on_demand = false;
  Entries entries = Entries::Usual;
  /// Whether any target is a GPU, whose matrix units want a language model's narrow products in F16.
  bool is_for_gpus = false;
  /// The memory of the device that is to run the model, if that is known. A checkpoint that needs more is refused.
  uint64_t device_bytes = 0;
  Binding binding = Binding::None;
  /// Whether the filters of convolutions stay known, as choosing Winograd's algorithm needs.
  bool keeps_filters = false;
  /// The weights that will be given, by name, with their values where the host has them.
  std::map<std::string, std::optional<HostTensor>, std::less<>> given_weights;
  /// If set, is told of each other file that the model is read from, by a path that starts as `path` does.
  std::function<void(const std::string& path, const Bytes& contents)> on_external_file;
  /// External data that is in memory already, by its location.
  std::map<std::string, Bytes> external_parts;
  /// If set, is told of each node of an ONNX model that is the cause of a failed import.
  std::function<void(std::string_view node, std::string_view reason)> on_refused_node;
};

}  // namespace isorun::compiler::import
