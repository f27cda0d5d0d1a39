#pragma once

#include "tools/protocol/value.h"

/// ONNX's files for the inputs and outputs of a model.
namespace isorun::tools::value_files {

/// Which message a file holds. Only the model can tell, for the three look alike.
enum class Container : uint8_t { Tensor, Sequence, Optional };

/// Reads a TensorProto, SequenceProto or OptionalProto. Throws a UserError that names the file.
protocol::NamedValue read_value_file(const std::string& path, Container container);

/// Writes a sequence of tensors, or else with `is_optional` a tensor, such a sequence or nothing.
void write_container_file(const std::string& path, const protocol::NamedValue& named, bool is_optional);

}  // namespace isorun::tools::value_files
