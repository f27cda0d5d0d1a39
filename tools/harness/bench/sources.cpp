#include "tools/harness/bench/sources.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>

#include "base/error.h"
#include "base/hash.h"
#include "base/output_file.h"
#include "tools/harness/bench/environment.h"
#include "tools/harness/bench/programs.h"
#include "tools/harness/cases/case.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/onnx/outline.h"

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

/// The token goes to curl through a pipe, since any user can read a command line. curl sends it to no other host.
std::vector<std::string> curl_for(const std::string& source) {
  const char* token = std::getenv("HF_TOKEN");
  if (!source.starts_with(kHub) || token == nullptr || *token == '\0') return {"curl"};
  return {
      "/bin/sh", "-c",
      R"sh(printf 'Authorization: Bearer %s\n' "$(printf %s "$HF_TOKEN" | tr -d '[:space:]')" | curl --header @- "$@")sh",
      "curl"};
}

/// Fetches into `folder`, and moves the whole file to the path that `place` gives for it.
void download(const std::string& source, const std::string& folder, const Interruption& interruption,
              const std::function<std::string(const std::string& partial)>& place) {
  const std::string url = url_of(source);
  make_folders(folder, 0700);
  const std::string partial = format("{}/partial-{}", folder, new_run_id());
  std::vector<std::string> command = curl_for(source);
  command.insert(command.end(),
                 {"--fail", "--silent", "--show-error", "--location", "--globoff", "--output", partial, url});
  try {
    lines_from(command, interruption);
    fs::rename(partial, place(partial));
  } catch (const std::runtime_error& error) {
    unlink(partial.c_str());
    const std::string_view why = error.what();
    const bool is_denied =
        why.find("error: 401") != std::string_view::npos || why.find("error: 403") != std::string_view::npos;
    user_error("cannot download {}: {}{}", source, why,
               is_denied && source.starts_with(kHub)
                   ? "\nfor a private or gated repository, set HF_TOKEN to a token that may read it"
                   : "");
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

std::string url_encoded(std::string_view path) {
  std::string text;
  for (const unsigned char c : path) {
    const bool is_plain =
        std::isalnum(c) != 0 || std::string_view("/._-").find(static_cast<char>(c)) != std::string_view::npos;
    text += is_plain ? std::string(1, static_cast<char>(c)) : format("%{:02X}", c);
  }
  return text;
}

/// `path`, or if that model has external data, a copy of it in a folder that has those files too.
std::string with_external_data(const std::string& source, const std::string& path, const Interruption& interruption) {
  const std::set<std::string> locations = onnx::external_files(map_file(path));
  if (locations.empty()) return path;
  // Models that differ only in their weights have the same file.
  const std::string folder = format("{}-{:016x}", path, hash_text(url_of(source)).low);
  const std::string base = source.substr(0, source.rfind('/', source.find('?')) + 1);
  for (const std::string& location : locations) {
    const fs::path relative = fs::path(location).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
      user_error("{}: its external data, \"{}\", lies outside the model's folder", source, location);
    }
    const fs::path target = folder / relative;
    if (is_file(target)) continue;
    download(base + url_encoded(relative.string()), target.parent_path(), interruption,
             [&](const std::string&) { return target; });
  }
  const std::string copy = format("{}/{}", folder, fs::path(path).filename().string());
  if (!is_file(copy) || !std::ranges::equal(map_file(copy).span(), map_file(path).span()))
    write_file(copy, onnx::as_text(map_file(path)));
  return copy;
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
  const std::string path = format("{}/{}", folder, model.sha256);
  if (is_file(path) && sha256_of(path, interruption) == model.sha256)
    return with_external_data(model.source, path, interruption);
  std::string hash;
  download(model.source, folder, interruption, [&](const std::string& partial) {
    hash = sha256_of(partial, interruption);
    return format("{}/{}", folder, hash);
  });
  if (model.sha256.empty())
    user_error("{} has the SHA-256 {}; if that is the file you mean, give this as its sha256", model.source, hash);
  if (hash != model.sha256) user_error("{} has the SHA-256 {}, and should have {}", model.source, hash, model.sha256);
  return with_external_data(model.source, path, interruption);
}

}  // namespace isorun::tools::harness::bench
