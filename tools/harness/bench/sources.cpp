#include "tools/harness/bench/sources.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/output_file.h"
#include "tools/harness/bench/environment.h"
#include "tools/harness/bench/programs.h"
#include "tools/harness/cases/case.h"
#include "tools/harness/cases/files.h"

namespace isorun::tools::harness::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHub = "hf:";
constexpr size_t kSha256Digits = 64;

std::string url_of(const std::string& source) {
  if (!source.starts_with(kHub)) return source;
  const size_t owner_end = source.find('/');
  const size_t end = owner_end == std::string::npos ? owner_end : source.find('/', owner_end + 1);
  if (end == std::string::npos) user_error("{}: write hf:OWNER/REPOSITORY[@REVISION]/FILE", source);
  const std::string repository = source.substr(kHub.size(), end - kHub.size());
  const size_t at = repository.find('@');
  const char* endpoint = std::getenv("HF_ENDPOINT");
  return format("{}/{}/resolve/{}{}", endpoint != nullptr && *endpoint != '\0' ? endpoint : "https://huggingface.co",
                repository.substr(0, at), at == std::string::npos ? "main" : repository.substr(at + 1),
                source.substr(end));
}

std::string sha256_of(const std::string& path, const Interruption& interruption) {
  return lines_from({"/bin/sh", "-c", "sha256sum < \"$0\"", path}, interruption).at(0).substr(0, kSha256Digits);
}

/// Stores the file under its own hash, whatever that is, and gives the hash.
std::string download(const std::string& url, const std::string& folder, const Interruption& interruption) {
  make_folders(folder, 0700);
  const std::string partial = format("{}/partial-{}", folder, new_run_id());
  try {
    lines_from({"curl", "--fail", "--silent", "--show-error", "--location", "--globoff", "--output", partial, url},
               interruption);
    std::string hash = sha256_of(partial, interruption);
    fs::rename(partial, format("{}/{}", folder, hash));
    return hash;
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

}  // namespace

bool is_remote(std::string_view source) {
  return source.starts_with("https://") || source.starts_with("http://") || source.starts_with(kHub);
}

bool is_sha256(std::string_view text) {
  return text.size() == kSha256Digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string name_of_source(std::string_view source) {
  fs::path path = is_remote(source) ? fs::path(source.substr(0, source.find('?'))) : fs::absolute(source);
  path = (path / "").lexically_normal().parent_path();
  if (is_folder(path)) return path.filename();
  return path.stem() == "model" ? path.parent_path().filename() : path.stem();
}

std::string model_file(const std::string& path) {
  if (is_file(path)) return path;
  if (!is_folder(path)) user_error("{}: there is no such file or folder", path);
  if (std::optional<std::string> model = model_in(path)) return *model;
  user_error("{}: the folder has no model.onnx, or model file of another format", path);
}

std::string obtain(const Model& model, const std::string& cache_folder, const Interruption& interruption) {
  if (!is_remote(model.source)) return model_file(model.source);
  if (cache_folder.empty()) user_error("{}: there is no folder to download to; set ISORUN_CACHE_DIR", model.source);
  const std::string folder = cache_folder + "/models";
  std::string path = format("{}/{}", folder, model.sha256);
  if (is_file(path) && sha256_of(path, interruption) == model.sha256) return path;
  std::string hash;
  try {
    hash = download(url_of(model.source), folder, interruption);
  } catch (const std::runtime_error& error) {
    user_error("cannot download {}: {}", model.source, error.what());
  }
  if (model.sha256.empty())
    user_error("{} has the SHA-256 {}; if that is the file you mean, give this as its sha256", model.source, hash);
  if (hash != model.sha256) user_error("{} has the SHA-256 {}, and should have {}", model.source, hash, model.sha256);
  return path;
}

}  // namespace isorun::tools::harness::bench
