#include "import/onnx/open_lengths.h"

#include "ops/reshape.h"

namespace isorun::import::onnx {
namespace {

/// Enough for the pads of eight dimensions.
constexpr size_t kLongestList = 16;

bool has_declared_ranks(const NodeContext& node, const Values& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&outputs[i]);
    if (tensor && node.declared_rank(i).value_or(tensor->rank()) != tensor->rank()) return false;
  }
  return true;
}

class LengthCases {
 public:
  LengthCases(NodeContext& node, Lowering lower, size_t input)
      : node_(node), b_(node.builder), lower_(lower), input_(input), length_(node.input(input).elements()) {}

  Values lower() {
    for (size_t length = 0; length <= std::max(kLongestList, node_.output_count()); ++length) consider(length);
    if (valid_.empty()) user_error("input {} has an open length, and no short one is valid: {}", input_, failure_);
    b_.check(ops::is_among(length_, valid_), "input {} cannot have {} elements", {input_, length_});
    return unflatten(structure_, lower_from(0));
  }

 private:
  Values lower_with(const Expr& length) {
    NodeContext fixed = node_.with_input(input_, ops::reshape(b_, node_.input(input_), {length}));
    return packed(b_, lower_for_any_length(fixed, lower_).values);
  }

  void consider(const Expr& length) {
    if (b_.decide(eq(length_, length)) == false) return;
    Values outputs;
    try {
      b_.trial(eq(length_, length), [&] { outputs = lower_with(length); });
    } catch (const UserError& error) {
      if (length.as_int() <= 1) failure_ = error.what();
      return;
    }
    if (!has_declared_ranks(node_, outputs)) return;
    if (valid_.empty()) structure_ = outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::optional<Value> common = common_structure(structure_[i], outputs[i]);
      if (!common)
        user_error("the result's rank depends on the open length of input {}; fix that with --shape", input_);
      structure_[i] = std::move(*common);
    }
    valid_.push_back(length);
  }

  Tensors lower_from(size_t first) {
    const auto lower_first = [&] { return flatten(lower_with(valid_[first])); };
    if (first + 1 == valid_.size()) return lower_first();
    return b_.branch(eq(length_, valid_[first]), lower_first, [&] { return lower_from(first + 1); });
  }

  NodeContext& node_;
  Builder& b_;
  Lowering lower_;
  size_t input_;
  Expr length_;
  Exprs valid_;
  Values structure_;
  std::string failure_ = "none gives the declared rank";
};

}  // namespace

Outputs lower_for_any_length(NodeContext& node, Lowering lower) {
  try {
    return lower(node);
  } catch (const OpenLength& open) {
    return LengthCases(node, lower, open.input).lower();
  }
}

}  // namespace isorun::import::onnx
