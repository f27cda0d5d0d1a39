#pragma once

#include "compiler/import/onnx/node_context.h"

namespace isorun::compiler::import::onnx {

using Lowering = Outputs (*)(NodeContext& node);

/// One meaning of an operator. It holds from version `since` of its domain until another entry takes over.
struct Operator {
  std::string_view name;
  int since = 1;
  Lowering lower = nullptr;
  /// "" for ai.onnx.
  std::string_view domain;
};

/// The operators that the importer knows.
///
/// Each file operators/NAME.cpp defines `void add_NAME_operators(Registry&)`, which the build finds by that name.
class Registry {
 public:
  static const Registry& built_in();

  void add(std::string_view name, int since, Lowering lower) { add("", name, since, lower); }
  void add(std::string_view domain, std::string_view name, int since, Lowering lower);

  const Operator* find(std::string_view domain, std::string_view name, int64_t opset) const;
  /// Sorted by domain, name and version.
  const std::vector<Operator>& operators() const { return operators_; }

 private:
  std::vector<Operator> operators_;
};

/// The newest version of `domain` whose operators are known; nothing if the domain sets no limit.
std::optional<int64_t> newest_opset(std::string_view domain);

}  // namespace isorun::compiler::import::onnx
