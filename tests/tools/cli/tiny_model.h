#pragma once

#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

/// Just enough of onnx.proto to write a small model.
namespace isorun::test {

inline std::string field(int number, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_bytes(number, bytes);
  return message;
}

inline std::string field(int number, int64_t value) {
  std::string message;
  protozero::pbf_writer(message).add_int64(number, value);
  return message;
}

/// y = second(first(x, w), x), where x and y are f32[n,2]. The weight is {10, 20}, or else is in the file `external`.
inline std::string tiny_model(const std::string& first = "Mul", const std::string& second = "Add",
                              const std::string& external = "") {
  const auto node = [](const std::string& name, const std::string& type, const char* a, const char* b,
                       const char* result) {
    return field(1, field(1, a) + field(1, b) + field(2, result) + field(3, name) + field(4, type));
  };
  const std::string type = field(2, field(1, field(1, 1) + field(2, field(1, field(2, "n")) + field(1, field(1, 2)))));
  const float weights[] = {10, 20};
  const std::string data = external.empty()
                               ? field(9, std::string(reinterpret_cast<const char*>(weights), sizeof weights))
                               : field(13, field(1, "location") + field(2, external)) + field(14, 1);
  const std::string graph = node("scale", first, "x", "w", "t") + node("skip", second, "t", "x", "y") +
                            field(5, field(1, 2) + field(2, 1) + field(8, "w") + data) +
                            field(11, field(1, "x") + type) + field(12, field(1, "y") + type);
  return field(1, 8) + field(7, graph) + field(8, field(2, 17));
}

}  // namespace isorun::test
