#pragma once

#include <map>
#include <string>

#include "base/hash.h"

namespace isorun::compiler::cache {

/// For each group, by the text of its hash, the name of the candidate that was fastest.
using Winners = std::map<std::string, std::string>;

/// The winners for one target, in one file of a cache folder. It holds no weight and no name from a model.
class TuningTable {
 public:
  /// Another build has other candidates, and starts the table afresh.
  TuningTable(std::string folder, const Hash& target, const Hash& build);

  /// Empty if the file is missing, damaged, or in a folder that others can write to.
  Winners read() const;
  /// Adds the groups that the file lacks. Throws a UserError if it cannot be written.
  void add(const Winners& winners) const;

 private:
  std::string folder_;
  std::string name_;
  std::string heading_;
};

}  // namespace isorun::compiler::cache
