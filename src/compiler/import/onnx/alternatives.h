#pragma once

#include "compiler/import/onnx/value.h"

/// Code that a run chooses between. Ranks are static, so where the alternatives give different ones, the result is
/// Cases. A node that reads it is lowered once for each case, and cases merge again as soon as their ranks agree.
namespace isorun::compiler::import::onnx {

/// Whether cases that could share a tensor stay apart where more would be known of each: lists of sizes that differ in
/// length, and sequences whose items differ in rank.
enum class Merging : uint8_t { KeepKnowledge, Always };

/// Alternatives of whose conditions at most one holds.
class Alternatives {
 public:
  explicit Alternatives(Builder& b) : b_(b) {}

  /// Lowers `side` for where `condition` holds. If the model is invalid there, gives why, and nothing is added.
  std::optional<std::string> add(const Expr& condition, FunctionRef<Values()> side);
  bool empty() const { return arms_.empty(); }
  /// The caller has checked that one condition holds.
  Values join(Merging merging = Merging::KeepKnowledge);

 private:
  Builder& b_;
  std::vector<tensor::Arm> arms_;
  std::vector<Values> values_;
};

/// Lowers `side` for each of `conditions`, of which exactly one holds. One that is invalid becomes a check that no run
/// takes it.
Values choose(Builder& b, const Exprs& conditions, FunctionRef<Values(size_t)> side,
              Merging merging = Merging::KeepKnowledge);

/// `side` of each case of `value`, or of `value` itself if it has none.
Values for_each_case(Builder& b, const Value& value, FunctionRef<Values(const Value&)> side,
                     Merging merging = Merging::KeepKnowledge);

/// `value` without the cases for which `require` throws a UserError, and with the others merged if they can be.
Value settle(Builder& b, const Value& value, FunctionRef<void(const Value&)> require);

}  // namespace isorun::compiler::import::onnx
