#include "compiler/import/onnx/unread.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/import/common/errors.h"

namespace isorun::compiler::import::onnx {
namespace {

/// Both are words with spaces between. An input is given by its number.
struct Harmless {
  std::string_view operators;
  std::string_view settings;
};

constexpr Harmless kHarmless[] = {
    // Hints on speed or precision. Results are computed in at least F32, and come sorted.
    {"QMoE", "accuracy_level"},
    {"MatMulBnb4", "training_mode"},
    {"LinearAttention GatedDeltaNet", "chunk_size"},
    {"TopK", "sorted"},
    {"GroupNormalization RMSNormalization Range", "stash_type"},
    {"TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor", "nodes_hitrates nodes_hitrates_as_tensor"},

    // They repeat what the shapes, or the outputs that are asked for, say.
    {"RNN GRU LSTM DynamicQuantizeLSTM", "hidden_size output_sequence"},
    {"Attention", "q_num_heads kv_num_heads"},
    {"RotaryEmbedding", "num_heads"},
    {"BatchNormalization", "is_test spatial"},
    {"Gemm", "broadcast"},
    {"Optional", "type"},
    {"EmbedLayerNormalization", "mask_index_type"},
    {"GroupQueryAttention", "qk_output kv_cache_bit_width"},

    // They belong to a mode that the node is not in. The operator reads them when it is.
    {"Attention", "mask_filter_value right_window_size rotary_embedding_dim 6"},
    {"QAttention", "mask_filter_value"},
    {"MultiHeadAttention", "mask_filter_value"},
    {"GroupQueryAttention", "rotary_interleaved smooth_softmax qk_norm_epsilon q_norm_epsilon k_norm_epsilon 7 8 9"},
    {"BatchNormalization", "momentum"},
    {"Cast CastLike", "saturate round_mode"},
    {"Dropout", "is_test ratio seed 1"},
    {"EmbedLayerNormalization", "4"},
    {"FusedMatMul TransposeMatMul", "transA transB transBatchA transBatchB"},
    {"GatherBlockQuantized MatMulNBits", "bits block_size"},
    {"MaxPool", "storage_order"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax", "noop_with_empty_axes"},
    {"ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare", "noop_with_empty_axes"},
    {"Resize", "keep_aspect_ratio_policy 1 2"},
    {"SplitToSequence", "keepdims"},
    {"CategoryMapper LabelEncoder", "default_float default_int64 default_string"},
    {"Imputer", "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"SVMClassifier SVMRegressor", "kernel_params kernel_type prob_a prob_b support_vectors"},
    {"TfIdfVectorizer", "weights"},

    // ONNX Runtime takes no notice of these either.
    {"LinearClassifier", "multi_class"},
    {"RotaryEmbedding", "scale"},
    // Case follows Unicode's own mappings.
    {"StringNormalizer", "locale"},
};

bool is_harmless(const Node& node, std::string_view setting) {
  if (const Function* function = node.callee) {
    return std::ranges::count(function->attribute_names, setting) != 0 ||
           std::ranges::count(function->defaults, setting, &Attribute::name) != 0;
  }
  return std::ranges::any_of(kHarmless, [&](const Harmless& entry) {
    return has_word(entry.operators, node.op_type) && has_word(entry.settings, setting);
  });
}

/// Empty lists, which converters write for every alternative; the standard's own annotations; and the hint of opset 1.
bool says_nothing(const Attribute& attribute) {
  return (attribute.size() == 0 && attribute.reference.empty()) || attribute.name.starts_with("__") ||
         attribute.name == "consumed_inputs";
}

}  // namespace

void require_all_read(const Node& node, const Reads& reads) {
  for (size_t i = 0; i < node.attributes.size(); ++i) {
    const Attribute& attribute = node.attributes[i];
    if (reads.attributes[i] || says_nothing(attribute) || is_harmless(node, attribute.name)) continue;
    user_error("attribute \"{}\" is unknown to this operator, is given twice, or conflicts with another",
               attribute.name);
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (reads.inputs[i] || node.inputs[i].empty() || is_harmless(node, std::to_string(i))) continue;
    user_error("input {} (\"{}\") is more than this operator takes", i, node.inputs[i]);
  }
}

}  // namespace isorun::compiler::import::onnx
