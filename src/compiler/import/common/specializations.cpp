#include "compiler/import/common/specializations.h"

#include "compiler/import/common/errors.h"

namespace isorun::compiler::import {

bool try_add_specialization(FunctionRef<bool()> add) {
  try {
    return add();
  } catch (const LimitError&) {
    throw;
  } catch (const UserError&) {
    return false;
  }
}

void add_specializations(FunctionRef<bool(bool speculate)> add) {
  bool is_general = false;
  const bool has_specialization = try_add_specialization([&] {
    is_general = add(true);
    return true;
  });
  if (!has_specialization) {
    add(false);
  } else if (!is_general) {
    try_add_specialization([&] { return add(false); });
  }
}

}  // namespace isorun::compiler::import
