#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/bytes.h"

namespace isorun::test {

/// A new folder that is removed with all its contents.
class ScratchFolder {
 public:
  ScratchFolder() : path_(testing::TempDir() + "isorun-test-XXXXXX") { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  std::vector<std::string> files(const std::string& below = "") const {
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::directory_iterator(*this / below)) paths.push_back(entry.path());
    return paths;
  }

 private:
  std::string path_;
};

template <typename Element>
Bytes bytes_of(const std::vector<Element>& elements) {
  return Bytes::copy_of(std::as_bytes(std::span(elements)));
}

inline Bytes bytes_of(std::string_view text) { return Bytes::copy_of(std::as_bytes(std::span(text))); }

template <typename Element>
std::vector<Element> elements_of(const Bytes& bytes) {
  std::vector<Element> elements(bytes.size() / sizeof(Element));
  if (!elements.empty()) std::memcpy(elements.data(), bytes.data(), bytes.size());
  return elements;
}

inline std::string text_of(const Bytes& bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

inline testing::AssertionResult contains(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

/// Whether `action` throws an Error whose message contains `part`.
template <typename Error, typename Action>
testing::AssertionResult fails_with(std::string_view part, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return contains(error.what(), part);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace isorun::test
