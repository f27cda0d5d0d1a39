#include "api/core/compiler.h"

#include "base/error.h"

namespace isorun::api {

isorun_model compile(const isorun_model& model, const std::vector<Target>&, const isorun_options&, Purpose,
                     const std::shared_ptr<runtime::Device>&) {
  user_error(
      "{}: this is not a compiled module, and isorun::runtime has no compiler; use `isorun compile` first, or link "
      "isorun::isorun",
      model.path);
}

void check(const isorun_model& model, const std::function<void(std::string_view, std::string_view)>&) {
  compile(model, {}, {}, Purpose::Module);
}

}  // namespace isorun::api
