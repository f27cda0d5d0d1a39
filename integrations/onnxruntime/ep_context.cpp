#include "ep_context.h"

#include <onnxruntime_session_options_config_keys.h>

#include <climits>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace isorun::ort {
namespace {

namespace fs = std::filesystem;

constexpr char kContextOperator[] = "EPContext";
constexpr char kContextDomain[] = "com.microsoft";
constexpr char kPayload[] = "ep_cache_context";

template <typename Value>
Value attribute_or(Ort::ConstNode node, const char* name, Value value) {
  Ort::ConstOpAttr attribute(nullptr);
  const Ort::Status status = node.GetAttributeByName(name, attribute);
  if (static_cast<const OrtOpAttr*>(attribute) != nullptr) Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

/// Only its owner can enter it.
class TemporaryFolder {
 public:
  TemporaryFolder() : path_((fs::temp_directory_path() / "isorun-XXXXXX").string()) {
    if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path path() const { return path_; }

 private:
  std::string path_;
};

std::string module_bytes(const Model& compiled) {
  const TemporaryFolder folder;
  const fs::path file = folder.path() / "module.isorun";
  compiled.save(file.string());
  if (fs::file_size(file) > INT_MAX) refuse("a compiled model of over 2 GB cannot be embedded; turn embed mode off");
  std::string bytes(fs::file_size(file), '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.exceptions(std::ios::failbit);
  stream.read(bytes.data(), std::ssize(bytes));
  return bytes;
}

fs::path module_path(Ort::ConstGraph graph, size_t number, const Settings& settings) {
  fs::path model = settings.entry(kOrtSessionOptionEpContextFilePath);
  if (model.empty() && !graph.GetModelPath().empty()) {
    // Where ONNX Runtime writes the model by default.
    model = fs::path(graph.GetModelPath()).replace_extension().concat("_ctx.onnx");
  }
  if (model.empty()) refuse("the compiled model has no folder; set ep.context_file_path, or turn embed mode on");
  return model.replace_extension().concat("_" + std::to_string(number) + ".isorun");
}

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  for (const Ort::ConstValueInfo value : values) names.push_back(value.GetName());
  return names;
}

}  // namespace

bool is_own_context(Ort::ConstNode node) {
  return node.GetOperatorType() == kContextOperator && node.GetDomain() == kContextDomain &&
         attribute_or<std::string>(node, "source", "") == kProviderName;
}

bool saves_contexts(const Settings& settings) { return settings.entry(kOrtSessionOptionEpContextEnable) == "1"; }

SavedContext save_context(const Model& compiled, Ort::ConstGraph graph, const Subgraph& subgraph,
                          const std::string& name, size_t number, const Settings& settings) {
  const int64_t is_embedded = settings.entry(kOrtSessionOptionEpContextEmbedMode) == "1" ? 1 : 0;
  const fs::path file = is_embedded ? fs::path() : module_path(graph, number, settings);
  if (!is_embedded) compiled.save(file.string());
  const std::string payload = is_embedded ? module_bytes(compiled) : file.filename().string();

  std::vector<Ort::OpAttr> attributes;
  const auto add_text = [&](const char* key, std::string_view text) {
    attributes.emplace_back(key, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  };
  add_text(kPayload, payload);
  add_text("source", kProviderName);
  add_text("ep_sdk_version", isorun_version());
  attributes.emplace_back("embed_mode", &is_embedded, 1, ORT_OP_ATTR_INT);
  return {Ort::Node(kContextOperator, kContextDomain, settings.entry(kOrtSessionOptionEpContextNodeNamePrefix) + name,
                    names_of(subgraph.inputs), names_of(subgraph.outputs), attributes),
          is_embedded ? Model::from_bytes(payload.data(), payload.size(), name) : Model::from_file(file.string())};
}

Model load_context(Ort::ConstNode node, Ort::ConstGraph graph, const Settings& settings) {
  const std::string payload = attribute_or<std::string>(node, kPayload, "");
  if (attribute_or<int64_t>(node, "embed_mode", 1) != 0) {
    return Model::from_bytes(payload.data(), payload.size(), name_of(node));
  }
  const fs::path file = fs::path(payload).lexically_normal();
  if (file.empty() || file.has_root_path() || *file.begin() == "..") {
    refuse("the compiled module \"" + payload + "\" lies outside the model's folder; put it beside the model");
  }
  const fs::path model =
      graph.GetModelPath().empty() ? settings.entry(kOrtSessionOptionEpContextFilePath) : graph.GetModelPath();
  if (model.empty()) {
    refuse("the compiled module \"" + payload + "\" can only be found if the model is loaded from a file, or " +
           "ep.context_file_path says where that was");
  }
  return Model::from_file((model.parent_path() / file).string());
}

}  // namespace isorun::ort
