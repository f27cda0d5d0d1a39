#include "tools/harness/cases/files.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file_ending.h"

namespace isorun::tools::harness {

std::string read_text(const std::string& path) {
  const Bytes file = map_file(path);
  std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  if (bytes.find('\0') != std::string_view::npos) user_error("{}: this is not UTF-8 text; save it as UTF-8", path);
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (!bytes.substr(i).starts_with("\r\n")) text += bytes[i];
  }
  return text;
}

bool is_file(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

bool is_folder(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_stream(const std::string& path) {
  return access(path.c_str(), F_OK) == 0 && !is_file(path) && !is_folder(path);
}

std::vector<std::string> folder_contents(const std::string& folder) {
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) user_error("{}: cannot open the folder: {}", folder, std::strerror(errno));
  std::vector<std::string> names;
  while (const dirent* item = readdir(listing)) {
    if (item->d_name[0] != '.') names.emplace_back(item->d_name);
  }
  closedir(listing);
  std::ranges::sort(names);
  return names;
}

std::vector<std::pair<size_t, std::string>> numbered_paths(const std::string& folder, std::string_view prefix,
                                                           std::string_view suffix) {
  std::vector<std::pair<size_t, std::string>> paths;
  for (const std::string& name : folder_contents(folder)) {
    if (!name.starts_with(prefix)) continue;
    size_t number = 0;
    const auto [rest, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
    if (error == std::errc() && lower_case(rest) == suffix) paths.emplace_back(number, format("{}/{}", folder, name));
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace isorun::tools::harness
