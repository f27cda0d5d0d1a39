#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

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

// Field numbers, from onnx.proto.
namespace model {
inline constexpr uint32_t kIrVersion = 1, kProducer = 2, kGraph = 7, kOperatorSet = 8;
}
namespace operator_set {
inline constexpr uint32_t kVersion = 2;
}
namespace graph {
inline constexpr uint32_t kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13;
inline constexpr uint32_t kSparseInitializer = 15;
}  // namespace graph
namespace node {
inline constexpr uint32_t kInput = 1, kOutput = 2, kName = 3, kOperator = 4, kAttribute = 5;
}
namespace attribute {
inline constexpr uint32_t kGraph = 6, kGraphs = 11;
}
namespace value_info {
inline constexpr uint32_t kName = 1, kType = 2;
}
namespace type {
inline constexpr uint32_t kTensor = 1, kSequence = 4, kMap = 5, kOptional = 9;
// Of the message that kTensor, kSequence or kOptional holds.
inline constexpr uint32_t kElement = 1, kShape = 2;
}  // namespace type
namespace shape {
inline constexpr uint32_t kDimension = 1;
// Of a dimension.
inline constexpr uint32_t kSize = 1, kName = 2;
}  // namespace shape
namespace tensor {
inline constexpr uint32_t kDimensions = 1, kType = 2, kStrings = 6, kName = 8, kRawData = 9, kExternalData = 13;
inline constexpr uint32_t kDocumentation = 12;
inline constexpr int64_t kStringType = 8;
}  // namespace tensor

}  // namespace isorun::tools::harness::onnx
