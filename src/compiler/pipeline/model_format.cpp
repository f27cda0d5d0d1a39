#include "compiler/pipeline/model_format.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/import/litert/import.h"
#include "compiler/import/onnx/import.h"
#include "compiler/import/stablehlo/import.h"

namespace isorun::compiler {
namespace {

/// What a file that starts with `start` is, if it is certainly not ONNX; else "".
std::string_view recognise_other(std::string_view start) {
  const auto contains = [&](std::string_view text) { return start.find(text) != std::string_view::npos; };
  if (start.empty()) return "it is empty";
  if (start.starts_with("\x93NUMPY")) return "it is a NumPy array; give inputs with -i";
  if (start.starts_with("PK\x03\x04")) return "it is a zip archive, such as a PyTorch checkpoint; export it to ONNX";
  if (start.starts_with("\x1f\x8b")) return "it is compressed with gzip; unpack it";
  if (start.starts_with("ML\xefR"))
    return "it is MLIR bytecode; load it in Python with JAX installed, or print it as text";
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) return "it is UTF-16 text; save it as UTF-8";
  if (start.starts_with("GGUF")) return "it is a GGUF file; use an ONNX export of the model";
  if (start.starts_with("\x89HDF")) return "it is an HDF5 file, such as a Keras model; export it to ONNX or LiteRT";
  if (start.starts_with("ftrt") || start.starts_with("ptrt"))
    return "it is a TensorRT engine; give the model it came from";
  if (start.size() >= 8 && start.substr(1, 3) == std::string_view("\0\0\0", 3)) {
    const std::string_view identifier = start.substr(4, 4);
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

bool is_litert(std::string_view start) { return start.size() >= 8 && start.substr(4, 4) == "TFL3"; }

}  // namespace

bool is_onnx(const Bytes& model) {
  return !is_litert(start_of(model)) && !import::is_mlir_text(model) && recognise_other(start_of(model)).empty();
}

tensor::Program import_model(const Bytes& model, const import::Options& options) {
  const std::string_view start = start_of(model);
  if (is_litert(start) || import::is_mlir_text(model)) {
    if (options.binding == import::Binding::All)
      user_error("{}: only the weights of an ONNX model can be given at load", options.path);
    return is_litert(start) ? import::import_litert(model, options) : import::import_stablehlo(model, options);
  }
  if (const std::string_view other = recognise_other(start); !other.empty()) {
    user_error("{}: not an ONNX, LiteRT or StableHLO model, or an isorun module: {}", options.path, other);
  }
  return import::import_onnx(model, options);
}

}  // namespace isorun::compiler
