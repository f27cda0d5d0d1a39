#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace isorun::runtime {

/// A library opened at run time. It stays loaded until the process ends, since GPU libraries leave threads and exit
/// handlers behind.
class SharedLibrary {
 public:
  /// Opens the first of `names` that loads. If none does, the DeviceError gives the cause and then `advice`.
  SharedLibrary(std::initializer_list<const char*> names, std::string_view advice);

  /// Null if the library has no such symbol.
  void* find(const char* symbol) const;
  /// Throws a DeviceError if the library has no such symbol.
  void* require(const char* symbol) const;

  template <typename Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }

 private:
  void* handle_ = nullptr;
  std::string name_;
};

}  // namespace isorun::runtime
