#pragma once

#include "settings.h"
#include "subgraph.h"

/// An EPContext node stands for a compiled subgraph. isorun's holds a module, or the name of a module's file.
namespace isorun::ort {

bool is_own_context(Ort::ConstNode node);

/// Whether the session is to write a model of EPContext nodes.
bool saves_contexts(const Settings& settings);

struct SavedContext {
  Ort::Node node;
  /// As read back, so that its weights are not prepared twice.
  Model module;
};

/// `number` tells apart the files of one model.
SavedContext save_context(const Model& compiled, Ort::ConstGraph graph, const Subgraph& subgraph,
                          const std::string& name, size_t number, const Settings& settings);

Model load_context(Ort::ConstNode node, Ort::ConstGraph graph, const Settings& settings);

}  // namespace isorun::ort
