#pragma once

#include <map>

#include "compiler/import/stablehlo/syntax.h"
#include "compiler/ir/tensor/ir.h"

namespace isorun::compiler::import::stablehlo {

/// The functions of a file, once it is known that all they use is supported.
class Module {
 public:
  /// Lists in one UserError all that is unsupported. Appends an origin for each operation.
  Module(Region top, std::vector<tensor::Origin>& origins);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const std::string& name() const { return name_; }
  /// The public functions, `main` first.
  const std::vector<const Operation*>& entry_points() const { return entry_points_; }
  /// Throws a UserError if there is none, or it has no body.
  const Operation& function(const std::string& name) const;
  /// Whether it is a test that compares its own results.
  bool checks_itself() const { return checks_itself_; }

 private:
  void collect(const Region& region);
  void add_main_of_tests();

  Region top_;
  std::string name_;
  std::map<std::string, const Operation*> functions_;
  std::vector<const Operation*> entry_points_;
  Operation main_of_tests_;
  bool checks_itself_ = false;
};

/// The name that the registry knows an operation by: "@TARGET" for a custom call.
std::string operator_name(const Operation& op);

/// Throws a NodeError: "12:5: stablehlo.add: CAUSE".
[[noreturn]] void fail_in(const Operation& op, std::string_view cause);

}  // namespace isorun::compiler::import::stablehlo
