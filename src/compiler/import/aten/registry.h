#pragma once

#include "compiler/import/aten/context.h"

namespace isorun::compiler::import::aten {

using Lower = std::function<Results(Context& c)>;

struct Found {
  /// Null if the operator is not supported.
  const Lower* lower = nullptr;
  /// Whether the result is written into the first argument.
  bool is_in_place = false;
};

/// The operators that the importer knows, each overload by itself. One such as `aten.add_.Tensor` needs no entry: it
/// is `aten.add.Tensor`, written in place.
///
/// Each file operators/NAME.cpp defines `void add_NAME_operators(Registry&)`, which the build finds by that name.
class Registry {
 public:
  static const Registry& built_in();

  /// `names` have spaces between them. "relu" is aten.relu.default, and "add.Tensor,Scalar" two overloads of aten.add.
  void add(std::string_view names, const Lower& lower);
  /// For a target outside ATen, by its full name.
  void add_other(std::string_view target, Lower lower);
  /// For the nodes that take or give complex tensors, and for all if the operator has no other entry.
  void add_complex(std::string_view names, const Lower& lower);

  Found find(const std::string& target, bool is_complex = false) const;
  /// Sorted.
  std::vector<std::string> targets() const;

 private:
  using Table = std::map<std::string, Lower>;

  static void add_overloads(Table& table, std::string_view names, const Lower& lower);

  Table operators_;
  Table complex_operators_;
};

/// Throws one UserError that lists every operator that is not supported, with the lines of code that use it.
void require_supported_operators(const Program& program);

}  // namespace isorun::compiler::import::aten
