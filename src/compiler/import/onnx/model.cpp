#include "compiler/import/onnx/model.h"

#include <algorithm>

#include "base/error.h"

namespace isorun::compiler::import::onnx {

DType element_type(int64_t code) {
  if (const std::optional<DType> type = io::onnx_type(code)) return *type;
  switch (code) {
    case 0: user_error("a tensor has no element type");
    case io::kOnnxString: user_error("strings are not supported here");
    case 14:
    case 15: user_error("complex tensors are not supported");
    default: user_error("element type number {} is not supported", code);
  }
}

std::string describe(const Node& node) { return isorun::format("node \"{}\" ({})", node.name, node.op_type); }

size_t Attribute::size() const {
  return ints.size() + floats.size() + strings.size() + tensors.size() + graphs.size() + types.size();
}

int64_t version_of(const std::vector<Opset>& opsets, std::string_view domain) {
  int64_t version = 0;
  for (const Opset& opset : opsets) {
    if (opset.domain == domain) version = std::max(version, opset.version);
  }
  return version;
}

}  // namespace isorun::compiler::import::onnx
