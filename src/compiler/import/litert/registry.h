#pragma once

#include <map>

#include "compiler/import/litert/node_context.h"

namespace isorun::compiler::import::litert {

using Lowering = Outputs (*)(NodeContext& node);

/// What an operator does about the meaning of its elements.
enum class Treatment : uint8_t {
  /// It moves or makes elements without reading them, or knows complex numbers. Only these are given any.
  Opaque,
  /// It computes on the elements as they are stored.
  Stored,
  /// It has arithmetic of its own for quantised tensors.
  Quantized,
  /// It computes on real numbers: quantised inputs reach it as F32, and its result is quantised if the file says so.
  Real,
};

struct Operator {
  Treatment treatment = Treatment::Stored;
  Lowering lower = nullptr;
};

/// The operators that the importer knows, by the name of the builtin or the custom operator.
///
/// Each file operators/NAME.cpp defines `void add_NAME_operators(Registry&)`, which the build finds by that name.
class Registry {
 public:
  static const Registry& built_in();

  void add(std::string_view name, Treatment treatment, Lowering lower);
  const Operator* find(std::string_view name) const;
  const std::map<std::string_view, Operator>& operators() const { return operators_; }

 private:
  std::map<std::string_view, Operator> operators_;
};

}  // namespace isorun::compiler::import::litert
