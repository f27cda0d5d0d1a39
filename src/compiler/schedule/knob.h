#pragma once
#include <cstdlib>
#include <string>
namespace isorun::compiler {
inline int knob(const char* name, int usual) {
  const char* text = std::getenv((std::string("K_") + name).c_str());
  return text != nullptr ? std::atoi(text) : usual;
}
}  // namespace isorun::compiler
