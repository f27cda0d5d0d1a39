#pragma once

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "base/error.h"

namespace isorun::tools::harness {

/// Reads the values of one TOML file. Every failure is a UserError with the file, the line and the cause.
class TomlReader {
 public:
  explicit TomlReader(std::string path) : path_(std::move(path)) {}

  toml::table parse(std::string_view contents) const;

 protected:
  const std::string& path() const { return path_; }
  [[noreturn]] void fail(const toml::node& node, const std::string& message) const;

  /// A file with no "version" is of version 1. This comes first, since a newer file may have keys that are unknown.
  void require_version(const toml::table& file, int64_t newest) const;

  std::string text(std::string_view key, const toml::node& node) const;
  /// One value stands for a list of it.
  std::vector<const toml::node*> items(std::string_view key, const toml::node& node) const;
  std::vector<std::string> texts(std::string_view key, const toml::node& node) const;

 private:
  std::string path_;
};

}  // namespace isorun::tools::harness
