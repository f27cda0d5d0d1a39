#include "compiler/interface/options.h"

#include "base/error.h"

namespace isorun::compiler {

Precision parse_precision(std::string_view name) {
  using enum Precision;
  if (name == "model") return Model;
  if (name == "tf32") return Tf32;
  if (name == "f16") return F16;
  if (name == "bf16") return BF16;
  user_error("unknown precision \"{}\"; choose model, tf32, f16 or bf16", name);
}

}  // namespace isorun::compiler
