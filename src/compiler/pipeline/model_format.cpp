#include "compiler/pipeline/model_format.h"

#include <algorithm>

#include "base/error.h"
#include "base/file_ending.h"
#include "compiler/import/aten/import.h"
#include "compiler/import/checkpoints/import.h"
#include "compiler/import/litert/import.h"
#include "compiler/import/onnx/import.h"
#include "compiler/import/stablehlo/import.h"

namespace isorun::compiler {
namespace {

/// What a FlatBuffers file says it is.
std::string_view identifier_of(std::string_view start) { return start.size() >= 8 ? start.substr(4, 4) : ""; }

/// What a file that starts with `start` is, if it is certainly not ONNX; else "".
std::string_view recognise_other(std::string_view start) {
  const auto contains = [&](std::string_view text) { return start.find(text) != std::string_view::npos; };
  if (start.empty()) return "it is empty";
  if (start.starts_with("\x93NUMPY")) return "it is a NumPy array; give inputs with -i";
  if (start.size() > 8 && start[8] == '{' && start.substr(4, 4) == std::string_view("\0\0\0\0", 4)) {
    return "it is a safetensors file, which holds weights and no graph; give it with --weights, or give its "
           "checkpoint's folder";
  }
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return "it is a pickle, which isorun never loads; export the model with torch.export";
  }
  if (start.starts_with("\x1f\x8b")) return "it is compressed with gzip; unpack it";
  if (start.starts_with("ML\xefR"))
    return "it is MLIR bytecode; load it in Python with JAX installed, or print it as text";
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) return "it is UTF-16 text; save it as UTF-8";
  if (start.starts_with("\x89HDF")) return "it is an HDF5 file, such as a Keras model; export it to ONNX or LiteRT";
  if (start.starts_with("ftrt") || start.starts_with("ptrt"))
    return "it is a TensorRT engine; give the model it came from";
  if (start.size() >= 8 && start.substr(1, 3) == std::string_view("\0\0\0", 3)) {
    const std::string_view identifier = identifier_of(start);
    if (identifier == "ORTM") return "it is in ONNX Runtime's own .ort format; give the ONNX model it came from";
    if (identifier.starts_with("ET")) return "it is an ExecuTorch program; give the model it came from";
    if (contains("ML\xefR"))
      return "it is a serialised JAX export; load it in Python with JAX installed, or print it as text";
  }

  const auto is_control = [](unsigned char c) { return c < ' ' && c != '\n' && c != '\r' && c != '\t'; };
  if (std::ranges::any_of(start, is_control)) return "";
  if (start.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; fetch the file with `git lfs pull`";
  if (contains("<html") || contains("<HTML") || contains("<!DOCTYPE") || contains("<!doctype")) {
    return "it is an HTML page; download the model itself";
  }
  return contains("HloModule") ? "it is XLA's HLO; print the model as StableHLO" : "it is a text file";
}

std::string_view start_of(const Bytes& model) {
  return {reinterpret_cast<const char*>(model.data()), std::min<size_t>(model.size(), 1024)};
}

/// The formats that only a file's ending tells from a damaged ONNX model.
std::string_view recognise_ending(std::string_view path) {
  constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
      {".caffemodel", "a Caffe model; convert it to ONNX"},
      {".engine", "a TensorRT engine; give the model it came from"},
      {".mlmodel", "a Core ML model; give the model it came from"},
      {".pdmodel", "a PaddlePaddle model; convert it to ONNX"},
      {".plan", "a TensorRT engine; give the model it came from"},
      {".pt2", "a .pt2 archive, but it does not start as one, so it is damaged"},
      {"saved_model.pb", "TensorFlow's SavedModel; give its folder to isorun.from_tensorflow"}};
  const auto* found = std::ranges::find_if(kEndings, [&](const auto& entry) { return has_ending(path, entry.first); });
  return found == std::end(kEndings) ? "" : found->second;
}

enum class ModelFormat : uint8_t { Aten, Checkpoint, LiteRt, Onnx, StableHlo, Other };

ModelFormat format_of(const Bytes& model) {
  if (import::is_aten(model)) return ModelFormat::Aten;
  if (import::is_checkpoint(model)) return ModelFormat::Checkpoint;
  if (identifier_of(start_of(model)) == "TFL3") return ModelFormat::LiteRt;
  if (import::is_mlir_text(model)) return ModelFormat::StableHlo;
  return recognise_other(start_of(model)).empty() ? ModelFormat::Onnx : ModelFormat::Other;
}

[[noreturn]] void refuse_as_other(const std::string& path, std::string_view what) {
  user_error("{}: not an ONNX, PyTorch, LiteRT or StableHLO model, or an isorun module: {}", path, what);
}

/// ONNX has no signature, so a file's ending counts only once its contents have failed.
auto as_onnx(const Bytes& model, const import::Options& options, auto read) {
  try {
    return read(model, options);
  } catch (const UserError&) {
    const std::string_view other = recognise_ending(options.path);
    if (other.empty()) throw;
    refuse_as_other(options.path, format("by its name it is {}", other));
  }
}

}  // namespace

std::optional<import::Outline> outline_model(const Bytes& model, const import::Options& options) {
  const ModelFormat kind = format_of(model);
  if (kind == ModelFormat::Aten) return import::outline_aten(model, options);
  if (kind == ModelFormat::Checkpoint) return import::outline_checkpoint(model, options);
  return kind == ModelFormat::Onnx ? as_onnx(model, options, import::outline_onnx) : std::nullopt;
}

tensor::Program import_model(const Bytes& model, const import::Options& options) {
  const ModelFormat kind = format_of(model);
  if (kind == ModelFormat::Other) refuse_as_other(options.path, recognise_other(start_of(model)));
  if (kind == ModelFormat::Checkpoint) return import::import_checkpoint(model, options);
  if (kind == ModelFormat::Onnx) return as_onnx(model, options, import::import_onnx);
  if (options.entries == import::Entries::Generate)
    user_error("{}: only a GGUF file, a checkpoint or an ONNX decoder can generate tokens", options.path);
  if (kind == ModelFormat::Aten) return import::import_aten(model, options);
  if (options.binding == import::Binding::All)
    user_error("{}: only the weights of an ONNX or PyTorch model can be given at load", options.path);
  return kind == ModelFormat::LiteRt ? import::import_litert(model, options) : import::import_stablehlo(model, options);
}

}  // namespace isorun::compiler
