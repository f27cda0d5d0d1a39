#include "tools/harness/bench/scratch.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"

namespace isorun::tools::harness::bench {

Scratch::Scratch() : folder_(std::filesystem::temp_directory_path() / "isorun-bench-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) user_error("{}: cannot make the folder: {}", folder_, std::strerror(errno));
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::new_path(std::string_view name) { return format("{}/{}-{}", folder_, count_++, name); }

}  // namespace isorun::tools::harness::bench
