#pragma once

#include "format/io/tensor_file.h"
#include "format/module/module.h"

namespace isorun::tools::cli {

/// Writes the outputs of a run into `folder` as "npy", "pb" or "npz", and removes those that earlier runs left there.
/// A sequence or an optional is one "pb" file, and otherwise its several tensors.
/// Refuses, before it writes anything, if one would replace a file of `inputs`; those are never removed either.
void write_outputs(const std::string& folder, const std::string& extension, const std::vector<module::Port>& ports,
                   const std::vector<io::NamedTensor>& outputs, const std::vector<std::string>& inputs);

}  // namespace isorun::tools::cli
