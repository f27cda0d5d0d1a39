#pragma once

#include "format/io/tensor_file.h"
#include "runtime/session/session.h"
#include "tools/cli/common/model_arguments.h"

namespace isorun::tools::cli {

/// A tensor from a file, not yet matched with an input.
struct GivenTensor {
  io::NamedTensor stored;
  std::string path;
  /// Which input it is for if its name is not an input's; -1 if the name must be.
  int position = -1;
  /// Whether the file holds a sequence or an optional instead. Only its name has been read then.
  bool is_container = false;
};

/// Reads each of `files`, which are NAME=FILE or FILE, and the input_N files of `folder` unless that is "".
std::vector<GivenTensor> read_given(const std::vector<std::string>& files, const std::string& folder);

/// Positions count only the inputs that are required, unless there are more tensors than those.
std::vector<runtime::Input> bind_inputs(const module::Function& entry, const std::vector<GivenTensor>& given);

/// The same pseudo-random inputs on every machine. Dynamic dimensions that `model` does not fix are 1.
std::vector<runtime::Input> seeded_inputs(const module::Function& entry, const ModelArguments& model);

}  // namespace isorun::tools::cli
