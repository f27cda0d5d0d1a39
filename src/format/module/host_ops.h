#pragma once

#include "format/module/module.h"

namespace isorun::module {

struct HostOpInfo {
  std::string_view name;
  /// A letter for each operand: r and b are registers, i an instruction, m a message, w a weight, v a variable, l a
  /// launch, h a host call and f a fault flag. Any further operands are scalar registers.
  std::string_view operands;
};

/// Throws a UserError for an unknown operation.
HostOpInfo describe(const HostInstruction& instruction);

}  // namespace isorun::module
