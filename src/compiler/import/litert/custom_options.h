#pragma once

#include <vector>

#include "base/bytes.h"

namespace isorun::compiler::import::litert {

/// The options of a custom operator that keeps them in a FlexBuffer's map. Faults raise a UserError.
class CustomOptions {
 public:
  explicit CustomOptions(const Bytes& options);

  double number(const char* name, double fallback = 0) const;
  /// A whole number from `least` to the greatest I32.
  int64_t count(const char* name, double fallback = 0, int64_t least = 1) const;
  /// Whole numbers from 0 to the greatest I32; none if the option is missing.
  std::vector<int32_t> counts(const char* name) const;

 private:
  /// A copy, which is aligned.
  std::vector<uint8_t> bytes_;
};

}  // namespace isorun::compiler::import::litert
