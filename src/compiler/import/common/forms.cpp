#include "compiler/import/common/forms.h"

#include "compiler/import/common/errors.h"

namespace isorun::compiler::import {

bool try_add_form(FunctionRef<bool()> add) {
  try {
    return add();
  } catch (const LimitError&) {
    throw;
  } catch (const UserError&) {
    return false;
  }
}

void add_forms(FunctionRef<bool(bool speculate)> add) {
  bool is_general = false;
  const bool has_form = try_add_form([&] {
    is_general = add(true);
    return true;
  });
  if (!has_form) {
    add(false);
  } else if (!is_general) {
    try_add_form([&] { return add(false); });
  }
}

}  // namespace isorun::compiler::import
