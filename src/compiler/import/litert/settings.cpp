// The subset of LiteRT's schema that holds the options of operators. Each case lists the fields of one table in order.
#include "compiler/import/litert/settings.h"

#include "base/error.h"
#include "compiler/import/litert/flat_table.h"

namespace isorun::compiler::import::litert {
namespace {

/// Stands for a field that is not needed.
struct Skipped {};

void read_field(const FlatTable&, int, Skipped) {}
void read_field(const FlatTable& t, int field, int32_t& value) { value = t.scalar(field, value); }
void read_field(const FlatTable& t, int field, float& value) { value = t.scalar(field, value); }
void read_field(const FlatTable& t, int field, bool& value) { value = t.scalar<uint8_t>(field, value) != 0; }
void read_field(const FlatTable& t, int field, std::string_view& value) { value = t.text(field); }
void read_field(const FlatTable& t, int field, std::vector<float>& value) { value = t.list<float>(field); }
void read_field(const FlatTable& t, int field, std::vector<int64_t>& value) { value = t.list<int32_t, int64_t>(field); }

void read_field(const FlatTable& t, int field, Activation& value) {
  const auto code = t.scalar<uint8_t>(field);
  if (code > static_cast<uint8_t>(Activation::Tanh)) user_error("fused activation {} is not supported", code);
  value = static_cast<Activation>(code);
}

/// The members of the union BuiltinOptions that have fields we use.
enum Table : uint8_t {
  kConv2D = 1,
  kDepthwiseConv2D = 2,
  kPool2D = 5,
  kSvdf = 6,
  kRnn = 7,
  kFullyConnected = 8,
  kSoftmax = 9,
  kConcatenation = 10,
  kAdd = 11,
  kL2Norm = 12,
  kLocalResponseNormalization = 13,
  kLstm = 14,
  kResizeBilinear = 15,
  kReshape = 17,
  kSpaceToDepth = 19,
  kMul = 21,
  kGather = 23,
  kReducer = 27,
  kSub = 28,
  kDiv = 29,
  kSqueeze = 30,
  kSequenceRnn = 31,
  kStridedSlice = 32,
  kSplit = 35,
  kTransposeConv = 49,
  kFakeQuant = 58,
  kPack = 59,
  kOneHot = 61,
  kUnpack = 64,
  kBidirectionalLstm = 69,
  kBidirectionalRnn = 70,
  kUnidirectionalLstm = 71,
  kResizeNearestNeighbor = 74,
  kLeakyRelu = 75,
  kMirrorPad = 77,
  kSplitV = 79,
  kReverseSequence = 87,
  kIf = 92,
  kWhile = 93,
  kDepthToSpace = 94,
  kBatchMatMul = 101,
  kCumsum = 102,
  kCallOnce = 103,
  kConv3D = 106,
  kHashTable = 107,
  kVarHandle = 111,
  kBucketize = 115,
  kGelu = 116,
};

/// The same for BuiltinOptions2.
enum SecondTable : uint8_t {
  kScatterSlices = 7,
  kPadSlices = 10,
  kReduceWindow = 13,
  kGatherSlices = 16,
  kComposite = 21
};

void read_second_table(uint8_t type, const FlatTable& table, Settings& s) {
  const auto lists = [&](std::initializer_list<int> fields) {
    for (const int field : fields) s.lists.push_back(table.list<int64_t>(field));
  };
  switch (type) {
    case kScatterSlices:
      s.index_vector = table.scalar<int64_t>(4);
      read_field(table, 5, s.has_unique_indices);
      read_field(table, 6, s.subgraphs[0]);
      return lists({1, 2, 3});
    case kGatherSlices: s.index_vector = table.scalar<int64_t>(3); return lists({0, 1, 2, 4});
    case kPadSlices: return lists({0, 1, 2});
    case kReduceWindow: read_field(table, 5, s.subgraphs[0]); return lists({0, 1, 2, 3, 4});
    case kComposite: return read_field(table, 1, s.subgraphs[0]);
    default: return;
  }
}

void read_table(uint8_t type, const FlatTable& table, Settings& s) {
  const auto fields = [&](auto&&... values) {
    int field = 0;
    (read_field(table, field++, values), ...);
  };
  constexpr Skipped kSkip;
  auto& [stride_d, stride_h, stride_w] = s.strides;
  auto& [dilation_d, dilation_h, dilation_w] = s.dilations;
  switch (type) {
    case kConv2D: return fields(s.is_unpadded, stride_w, stride_h, s.activation, dilation_w, dilation_h);
    case kDepthwiseConv2D:
      return fields(s.is_unpadded, stride_w, stride_h, kSkip, s.activation, dilation_w, dilation_h);
    case kConv3D:
      return fields(s.is_unpadded, stride_d, stride_w, stride_h, s.activation, dilation_d, dilation_w, dilation_h);
    case kTransposeConv: return fields(s.is_unpadded, stride_w, stride_h, s.activation);
    case kPool2D: return fields(s.is_unpadded, stride_w, stride_h, s.window[2], s.window[1], s.activation);
    case kFullyConnected:
      return fields(s.activation, s.has_shuffled_weights, s.keeps_dimensions, s.asymmetric_inputs, kSkip,
                    s.quantization_scheme);
    case kBatchMatMul: return fields(s.transposes_first, s.transposes_second, s.asymmetric_inputs);

    case kSvdf: return fields(s.count, s.activation, s.asymmetric_inputs);
    case kRnn: return fields(s.activation, s.asymmetric_inputs);
    case kSequenceRnn: return fields(s.is_time_major, s.activation, s.asymmetric_inputs);
    case kBidirectionalRnn: return fields(s.is_time_major, s.activation, s.merges_outputs, s.asymmetric_inputs);
    case kLstm: return fields(s.activation, s.cell_clip, s.projection_clip, s.is_basic_cell, s.asymmetric_inputs);
    case kUnidirectionalLstm:
      return fields(s.activation, s.cell_clip, s.projection_clip, s.is_time_major, s.asymmetric_inputs,
                    s.has_diagonal_recurrence);
    case kBidirectionalLstm:
      s.is_time_major = true;
      return fields(s.activation, s.cell_clip, s.projection_clip, s.merges_outputs, s.is_time_major,
                    s.asymmetric_inputs);

    case kAdd:
    case kSub: return fields(s.activation, s.prefers_shifts);
    case kMul:
    case kDiv:
    case kL2Norm: return fields(s.activation);
    case kSoftmax: return fields(s.beta);
    case kLeakyRelu: return fields(s.alpha);
    case kGelu: return fields(s.is_approximate);
    case kLocalResponseNormalization: return fields(s.count, s.bias, s.alpha, s.beta);
    case kFakeQuant: return fields(s.low, s.high, s.count, s.has_narrow_range);
    case kBucketize: return fields(s.boundaries);
    case kReducer: return fields(s.keeps_dimensions);
    case kCumsum: return fields(s.is_exclusive, s.is_backward);

    case kConcatenation: return fields(s.axis, s.activation);
    case kReshape:
    case kSqueeze: return fields(s.dimensions);
    case kHashTable:
    case kSplit:
    case kSplitV:
    case kSpaceToDepth:
    case kDepthToSpace: return fields(s.count);
    case kPack:
    case kUnpack: return fields(s.count, s.axis);
    case kOneHot: return fields(s.axis);
    case kGather: return fields(s.axis, s.batch_rank);
    case kReverseSequence: return fields(s.axis, s.batch_axis);
    case kMirrorPad: return fields(s.is_symmetric);
    case kStridedSlice:
      return fields(s.begin_mask, s.end_mask, s.ellipsis_mask, s.new_axis_mask, s.shrink_mask, s.ends_are_offsets);
    case kResizeBilinear: return fields(kSkip, kSkip, s.aligns_corners, s.has_half_pixels);
    case kResizeNearestNeighbor: return fields(s.aligns_corners, s.has_half_pixels);

    case kIf:
    case kWhile: return fields(s.subgraphs[0], s.subgraphs[1]);
    case kCallOnce: return fields(s.subgraphs[0]);
    case kVarHandle: return fields(s.container, s.name);
    default: return;
  }
}

}  // namespace

Settings read_settings(const FlatTable& node) {
  enum Field : uint8_t { kOptionsType = 3, kOptions, kSecondOptionsType = 11, kSecondOptions };
  Settings settings;
  read_table(node.scalar<uint8_t>(kOptionsType), node.table(kOptions), settings);
  read_second_table(node.scalar<uint8_t>(kSecondOptionsType), node.table(kSecondOptions), settings);
  return settings;
}

}  // namespace isorun::compiler::import::litert
