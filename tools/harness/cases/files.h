#pragma once

#include <string>
#include <vector>

namespace isorun::tools::harness {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// The contents of a UTF-8 file, without a byte order mark, and with Windows line ends as "\n".
std::string read_text(const std::string& path);

bool is_file(const std::string& path);
bool is_folder(const std::string& path);
/// Whether it is a pipe, a terminal or the like.
bool is_stream(const std::string& path);

/// The names in a folder, sorted, without hidden ones.
std::vector<std::string> folder_contents(const std::string& folder);

/// The paths FOLDER/PREFIX<number>SUFFIX that exist, by ascending number.
std::vector<std::pair<size_t, std::string>> numbered_paths(const std::string& folder, std::string_view prefix,
                                                           std::string_view suffix);

}  // namespace isorun::tools::harness
