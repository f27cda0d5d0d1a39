#include "compiler/import/onnx/metadata.h"

#include "base/error.h"
#include "format/io/wire.h"

namespace isorun::compiler::import::onnx {
namespace {

using Entries = std::vector<std::pair<std::string, std::string>>;

void add(Entries& entries, std::string_view key, std::string_view value) {
  if (!value.empty()) entries.emplace_back(key, value);
}

/// These fields have no bearing on what a model computes, so the parser passes over them.
void add_descriptions(Entries& entries, std::string_view file) {
  for (io::Message message(file); message.next();) {
    switch (message.field()) {
      case 4: add(entries, "domain", message.bytes()); break;
      case 5: add(entries, "version", std::to_string(message.integer())); break;
      case 6: add(entries, "description", message.bytes()); break;
      case 7:
        for (io::Message graph(message.bytes()); graph.next();) {
          if (graph.field() == 10) add(entries, "graph_description", graph.bytes());
        }
        break;
      default: break;
    }
  }
}

}  // namespace

Entries metadata_of(const Model& model) {
  Entries entries = {{"format", "onnx"}};
  add(entries, "producer", model.producer);
  add(entries, "opset", std::to_string(version_of(model.opsets, "")));
  add(entries, "graph", model.graph.name);
  try {
    add_descriptions(entries, {reinterpret_cast<const char*>(model.file.data()), model.file.size()});
  } catch (const protozero::exception&) {
    user_error("the file is corrupt or is not an ONNX model: its description is not valid protobuf");
  }
  for (const auto& [key, value] : model.metadata) entries.emplace_back(format("custom.{}", key), value);
  return entries;
}

}  // namespace isorun::compiler::import::onnx
