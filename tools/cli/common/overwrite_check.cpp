#include "tools/cli/common/overwrite_check.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file_ending.h"
#include "format/module/file.h"

namespace isorun::tools::cli {
namespace {

namespace fs = std::filesystem;

/// Every file that an argument may name: itself, or the part after NAME= or before #DEVICE or :FUNCTION.
std::vector<std::string> paths_in(const Argument& argument) {
  std::vector<std::string> texts;
  if (const auto* one = std::get_if<std::string*>(&argument.value)) texts = {**one};
  if (const auto* many = std::get_if<std::vector<std::string>*>(&argument.value)) texts = **many;
  std::vector<std::string> paths = texts;
  for (const std::string& text : texts) {
    if (const size_t mark = text.find('='); mark != std::string::npos) paths.push_back(text.substr(mark + 1));
    if (const size_t mark = text.find_last_of("#:"); mark != std::string::npos) paths.push_back(text.substr(0, mark));
  }
  return paths;
}

std::string_view text_of(const Bytes& file) { return {reinterpret_cast<const char*>(file.data()), file.size()}; }

bool is_of_checkpoint(const fs::path& path) {
  constexpr std::string_view kNames[] = {
      "config.json",    "genai_config.json",    "generation_config.json", "model.safetensors.index.json",
      "tokenizer.json", "tokenizer_config.json"};
  const auto is_beside = [&](const char* name) { return fs::exists(path.parent_path() / name); };
  return std::ranges::count(kNames, path.filename().string()) != 0 &&
         std::ranges::any_of(std::array{"model.safetensors", "model.safetensors.index.json", "model.onnx"}, is_beside);
}

/// Whether a file is text, and is no model or part of a case or suite. Weights and tensors are never text.
bool is_plain_text(const fs::path& path, const Bytes& file) {
  constexpr std::string_view kOthers[] = {".mlir", ".onnx", ".tflite", ".pb", ".npy", ".npz", ".toml"};
  const std::string_view start = text_of(file).substr(0, size_t{1} << 16);
  const auto is_control = [](unsigned char c) { return c < ' ' && (c < '\t' || c > '\r'); };
  const bool is_of_case = path.filename() == "data.json" && fs::exists(path.parent_path() / "test_data_set_0");
  const bool is_mlir = start.find("func.func ") != start.npos && !start.starts_with('{') && !start.starts_with('<');
  return std::ranges::none_of(start, is_control) && !is_of_case && !is_of_checkpoint(path) && !is_mlir &&
         std::ranges::count(kOthers, lower_case(path.extension().string())) == 0;
}

void require_replaceable(const std::string& path, Output output) {
  if (std::error_code unknown; !fs::is_regular_file(path, unknown)) return;
  const Bytes file = map_file(path);
  const auto is_skeleton = [&] {
    return has_ending(path, ".skeleton") || text_of(file).find("stripped ") != std::string_view::npos;
  };
  const bool is_alike = (output == Output::Module && (module::is_module_file(file) || has_ending(path, ".isorun"))) ||
                        (output == Output::Skeleton && is_skeleton());
  if (file.empty() || is_alike || is_plain_text(path, file)) return;
  user_error("{}: the output would replace a model or other data; name another file, or remove this one first", path);
}

/// Also of files that do not exist yet. Any number of outputs may go to one device or pipe.
bool is_same_place(const std::string& first, const std::string& second) {
  std::error_code unknown;
  if (fs::exists(first, unknown)) return is_same_file(first, second);
  const fs::path place = fs::weakly_canonical(fs::absolute(first), unknown);
  return !unknown && place == fs::weakly_canonical(fs::absolute(second), unknown);
}

}  // namespace

bool is_same_file(const std::string& first, const std::string& second) {
  std::error_code unknown;
  return fs::is_regular_file(first, unknown) && fs::equivalent(first, second, unknown);
}

void require_safe_outputs(const std::vector<Argument>& arguments) {
  for (const Argument& output : arguments) {
    if (output.writes == Output::None) continue;
    const std::string& path = *std::get<std::string*>(output.value);
    if (path.empty() || path == "-") continue;
    for (const Argument& other : arguments) {
      if (&other == &output) continue;
      for (const std::string& named : paths_in(other)) {
        if (other.writes == Output::None && is_same_file(path, named)) {
          user_error("{}: the output would replace the {}", path,
                     other.names == "MODEL" ? "model" : "input " + other.names);
        }
        if (other.writes != Output::None && !named.empty() && is_same_place(path, named)) {
          user_error("{}: both {} and {} would write it", path, output.names, other.names);
        }
      }
    }
    require_replaceable(path, output.writes);
  }
}

}  // namespace isorun::tools::cli
