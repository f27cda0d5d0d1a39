#pragma once

#include <map>
#include <vector>

#include "base/error.h"

namespace isorun::compiler::import {

/// An error whose message already names its node.
class NodeError : public UserError {
 public:
  using UserError::UserError;
};

/// Lowering has grown past a limit. No operator may catch this to try another way.
class LimitError : public NodeError {
 public:
  using NodeError::NodeError;
};

/// Gives what `read` gives, and starts the message of a UserError with the model's path.
auto naming_the_file(const std::string& path, auto read) {
  try {
    return read();
  } catch (const UserError& error) {
    user_error("{}: {}", path.empty() ? "model" : path, error.what());
  }
}

/// For each operator that an importer lacks, the names of the nodes that use it.
using Unsupported = std::map<std::string, std::vector<std::string_view>>;

/// Whether `word` is one of `words`, which have spaces between them.
bool has_word(std::string_view words, std::string_view word);

/// Throws one UserError that lists them all, if there are any.
void refuse_unsupported(const Unsupported& operators);

}  // namespace isorun::compiler::import
