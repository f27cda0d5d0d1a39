#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "format/io/onnx_fields.h"

/// What the harness knows of ONNX files. It shares nothing with the importer, which it is there to check.
namespace isorun::tools::harness::onnx {

/// A protobuf message as a list of its fields, which can be edited without losing those that are not understood.
class Fields {
 public:
  Fields() = default;
  /// `bytes` must outlive this. Throws a UserError if they are no message.
  explicit Fields(std::string_view bytes);

  bool has(uint32_t number) const;
  /// The strings or messages in the fields of that number.
  std::vector<std::string_view> texts(uint32_t number) const;
  std::vector<Fields> messages(uint32_t number) const;
  /// Whether they are packed or not.
  std::vector<int64_t> integers(uint32_t number) const;

  // The last such field, or else an empty one.
  std::string_view text(uint32_t number) const;
  Fields message(uint32_t number) const { return Fields(text(number)); }
  int64_t integer(uint32_t number) const;

  Fields& remove(uint32_t number);
  Fields& add(uint32_t number, std::string_view text);
  Fields& add(uint32_t number, int64_t integer);
  Fields& add(uint32_t number, const Fields& message) { return add(number, message.encode()); }
  template <typename Content>
  Fields& set(uint32_t number, const Content& content) {
    return remove(number).add(number, content);
  }

  std::string encode() const;

 private:
  struct Field {
    uint32_t number = 0;
    uint32_t wire_type = 0;
    /// Without its tag and length.
    std::string_view content;
    std::shared_ptr<const std::string> owner;
  };

  Fields& add_owned(uint32_t number, uint32_t wire_type, std::string content);

  std::vector<Field> fields_;
};

inline std::string_view as_text(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes as_bytes(std::string_view text) { return Bytes::copy_of(std::as_bytes(std::span(text))); }

using namespace io::onnx_fields;

}  // namespace isorun::tools::harness::onnx
