#include "compiler/import/onnx/external_data.h"

#include <filesystem>

#include "base/error.h"

namespace isorun::compiler::import::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !folder.empty() && !relative.empty() && *relative.begin() != "..";
}

/// In a Hugging Face cache, the files below CACHE/models--NAME/snapshots are links into the repository's store or into
/// the one that all repositories share.
bool lies_in_store_of(const fs::path& file, const fs::path& folder) {
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    const fs::path repository = above.parent_path();
    if (above.filename() != "snapshots" || !repository.filename().string().starts_with("models--")) continue;
    return lies_in(file, repository / "blobs") || lies_in(file, repository.parent_path() / "blobs");
  }
  return false;
}

[[noreturn]] void refuse_escape(const std::string& location) {
  user_error("external data file \"{}\" lies outside the model's folder; put it beside the model", location);
}

}  // namespace

std::string ExternalData::resolve(const std::string& location) const {
  if (location.empty()) user_error("its external data has no location");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.has_root_path() || *relative.begin() == "..") refuse_escape(location);

  std::error_code error;
  if (!fs::is_regular_file(model_path_, error)) {
    user_error("external data file \"{}\" can only be found if the model is loaded from a file", location);
  }
  const fs::path folder = fs::canonical(fs::absolute(model_path_, error).parent_path(), error);
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) user_error("cannot open external data file \"{}\" in {}: {}", location, folder.string(), error.message());
  if (!lies_in(file, folder) && !lies_in(file, fs::canonical(model_path_, error).parent_path()) &&
      !lies_in_store_of(file, folder)) {
    refuse_escape(location);
  }
  if (!fs::is_regular_file(file, error)) user_error("external data \"{}\" is not a file", location);
  return file.string();
}

Bytes ExternalData::read(const std::string& location, uint64_t offset, uint64_t length) {
  const std::string normal = fs::path(location).lexically_normal().string();
  auto found = files_.find(normal);
  if (found == files_.end()) {
    found = files_.emplace(normal, map_file(resolve(location))).first;
    if (on_file_) on_file_((fs::path(model_path_).parent_path() / normal).string(), found->second);
  }
  const Bytes& file = found->second;
  if (offset > file.size() || length > file.size() - offset) {
    user_error("external data file \"{}\" is too short: it has {} bytes, and {} are needed from offset {}", location,
               file.size(), length, offset);
  }
  return parts_.emplace_back(file.slice(offset, length));
}

}  // namespace isorun::compiler::import::onnx
