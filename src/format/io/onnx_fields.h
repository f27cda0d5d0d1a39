#pragma once

#include <cstdint>

/// The field numbers of onnx.proto, by message.
namespace isorun::io::onnx_fields {

namespace model {
inline constexpr uint32_t kIrVersion = 1, kProducer = 2, kGraph = 7, kOperatorSet = 8, kMetadata = 14;
inline constexpr uint32_t kFunction = 25;
}  // namespace model

namespace operator_set {
inline constexpr uint32_t kDomain = 1, kVersion = 2;
}  // namespace operator_set

namespace graph {
inline constexpr uint32_t kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12;
inline constexpr uint32_t kValueInfo = 13, kSparseInitializer = 15;
}  // namespace graph

namespace node {
inline constexpr uint32_t kInput = 1, kOutput = 2, kName = 3, kOperator = 4, kAttribute = 5;
inline constexpr uint32_t kDomain = 7, kOverload = 8;
}  // namespace node

namespace attribute {
inline constexpr uint32_t kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5;
inline constexpr uint32_t kGraph = 6, kFloats = 7, kInts = 8, kStrings = 9, kTensors = 10;
inline constexpr uint32_t kGraphs = 11, kTypeProto = 14, kTypeProtos = 15, kKind = 20, kReference = 21;
inline constexpr uint32_t kSparseTensor = 22, kSparseTensors = 23;
// Values of kKind.
inline constexpr int64_t kFloatKind = 1, kIntKind = 2, kStringKind = 3;
}  // namespace attribute

namespace function {
inline constexpr uint32_t kName = 1, kInput = 4, kOutput = 5, kAttributeName = 6, kNode = 7;
inline constexpr uint32_t kOperatorSet = 9, kDomain = 10, kDefault = 11, kOverload = 13;
}  // namespace function

namespace value_info {
inline constexpr uint32_t kName = 1, kType = 2;
}  // namespace value_info

namespace type {
inline constexpr uint32_t kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9;
// Of the message that kTensor, kSequence or kOptional holds.
inline constexpr uint32_t kElement = 1, kShape = 2;
}  // namespace type

namespace shape {
inline constexpr uint32_t kDimension = 1;
// Of a dimension.
inline constexpr uint32_t kSize = 1, kName = 2;
}  // namespace shape

namespace tensor {
inline constexpr uint32_t kDimensions = 1, kType = 2, kStrings = 6, kName = 8, kRawData = 9;
inline constexpr uint32_t kDocumentation = 12, kExternalData = 13;
inline constexpr uint32_t kFloatData = 4, kInt32Data = 5, kInt64Data = 7, kDoubleData = 10, kUint64Data = 11;
inline constexpr uint32_t kDataLocation = 14;
// A value of kType.
inline constexpr int64_t kStringType = 8;
}  // namespace tensor

namespace sparse_tensor {
inline constexpr uint32_t kValues = 1, kIndices = 2, kDimensions = 3;
}  // namespace sparse_tensor

namespace entry {
inline constexpr uint32_t kKey = 1, kValue = 2;
}  // namespace entry

}  // namespace isorun::io::onnx_fields
