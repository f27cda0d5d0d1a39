#include "import/onnx/open_lengths.h"

#include "import/onnx/alternatives.h"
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
  LengthCases(NodeContext& node, NodeLowering lower, size_t input)
      : node_(node), b_(node.builder), lower_(lower), input_(input), length_(node.input(input).elements()) {}

  /// Passes the outputs of each case through `next`, if that is given.
  Values lower(Continuation next) {
    for (size_t length = 0; length <= std::max(kLongestList, node_.output_count()); ++length) consider(length);
    if (valid_.empty()) user_error("input {} has an open length, and no short one is valid: {}", input_, failure_);
    b_.check(ops::is_among(length_, valid_), "input {} cannot have {} elements", {input_, length_});
    return lower_from(0, next);
  }

 private:
  /// `next` may be null.
  Values lower_with(const Expr& length, Continuation next) const {
    // An earlier case may have gone on through other nodes.
    b_.set_origin(node_.node().origin, describe(node_.node()));
    NodeContext fixed = node_.with_input(input_, ops::reshape(b_, node_.input(input_), {length}));
    try {
      Values outputs = lower_(fixed).values;
      return next ? next(std::move(outputs)) : outputs;
    } catch (const OpenLength& open) {
      return LengthCases(fixed, lower_, open.input).lower(next);
    }
  }

  void consider(const Expr& length) {
    if (b_.decide(eq(length_, length)) == false) return;
    bool fits = false;
    // Nothing is kept of a trial, so its cases need no results to agree on.
    const auto judge = [&](const Values& outputs) {
      fits = fits || has_declared_ranks(node_, outputs);
      return Values();
    };
    try {
      b_.trial(eq(length_, length), [&] { lower_with(length, judge); });
    } catch (const UserError& error) {
      if (length.as_int() <= 1) failure_ = error.what();
      return;
    }
    if (fits) valid_.push_back(length);
  }

  Values lower_from(size_t first, Continuation next) {
    const auto lower_first = [&] { return lower_with(valid_[first], next); };
    if (first + 1 == valid_.size()) return lower_first();
    return choose(node_, eq(length_, valid_[first]), lower_first, [&] { return lower_from(first + 1, next); });
  }

  NodeContext& node_;
  Builder& b_;
  NodeLowering lower_;
  size_t input_;
  Expr length_;
  Exprs valid_;
  std::string failure_ = "none gives the declared rank";
};

}  // namespace

Outputs lower_for_any_length(NodeContext& node, NodeLowering lower) {
  try {
    return lower(node);
  } catch (const OpenLength& open) {
    return lower_alternatives(node,
                              [&](Continuation next) { return LengthCases(node, lower, open.input).lower(next); });
  }
}

}  // namespace isorun::import::onnx
