#include "compiler/import/generation/model_folder.h"

#include "base/os/file_status.h"
#include "format/io/model_file.h"

namespace isorun::compiler::import {

std::string_view text_of(const Bytes& file) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

Json parse_object(const Bytes& file) {
  try {
    Json json = parse_json(text_of(file));
    if (!json.is_object()) user_error("it is not a JSON object");
    return json;
  } catch (const Json::exception& error) {
    user_error("it is not valid JSON: {}", json_problem(error));
  }
}

ModelFolder::ModelFolder(const Options& options) : options_(options) {
  const std::string path = io::model_file_of(options.path);
  if (os::file_status(path)) prefix_ = path.substr(0, path.rfind('/') + 1);
}

bool ModelFolder::has(std::string_view name) const {
  return prefix_ && os::file_status(format("{}{}", *prefix_, name));
}

}  // namespace isorun::compiler::import
