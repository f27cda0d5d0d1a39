#pragma once

#include <map>

#include "ort.h"

namespace isorun::ort {

/// What a session's options say to this provider.
class Settings {
 public:
  /// `device` is that of the provider's memory, or "" for host memory, which serves any.
  Settings(const OrtSessionOptions* options, const std::string& device);

  const std::string& device() const { return device_; }
  /// For compiling a source model, or for a session of one.
  Options for_source() const;
  /// For a session of a compiled module.
  Options for_module() const;
  /// An entry of the session's configuration; "" if it is not set.
  std::string entry(const std::string& key) const;

 private:
  const std::string* option(const char* name) const;

  std::map<std::string, std::string> entries_;
  std::string device_;
};

}  // namespace isorun::ort
