#include "tools/harness/cases/self_checking.h"

#include "base/bytes.h"
#include "base/file_ending.h"

namespace isorun::tools::harness {
namespace {

constexpr std::string_view kPrefix = "check.expect_";
constexpr size_t kNone = std::string_view::npos;

}  // namespace

bool checks_itself(const std::string& model_path) {
  if (!has_ending(model_path, ".mlir")) return false;
  const Bytes file = map_file(model_path);
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  for (size_t at = text.find(kPrefix); at != kNone; at = text.find(kPrefix, at + 1)) {
    const size_t line = text.rfind('\n', at) + 1;
    if (text.substr(line, at - line).find("//") == kNone) return true;
  }
  return false;
}

bool reports_mismatch(std::string_view message) { return message.find(kPrefix) != kNone; }

}  // namespace isorun::tools::harness
