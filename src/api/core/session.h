#pragma once

#include "api/core/input_list.h"
#include "api/core/options.h"
#include "api/core/tensor.h"

struct isorun_port {
  const isorun::module::Port* port;
  std::vector<int64_t> shape;
};

struct isorun_session {
  std::shared_ptr<isorun::api::Engine> engine;
  /// Without their weights.
  isorun_options options;
  std::vector<std::string> entry_names;
  /// In the engine's module.
  std::string_view entry;
  std::vector<isorun_port> inputs;
  std::vector<isorun_port> outputs;
  mutable isorun::api::InputList::Shelf last_inputs;

  const isorun::runtime::DeviceInfo& device() const { return engine->session.device()->info(); }
  const auto& metadata() const { return engine->session.module().metadata; }
};
