#include "compiler/import/stablehlo/import.h"

#include <algorithm>

#include "compiler/import/common/errors.h"
#include "compiler/import/common/input_shapes.h"
#include "compiler/import/common/specializations.h"
#include "compiler/import/stablehlo/parser.h"
#include "compiler/import/stablehlo/ports.h"
#include "compiler/import/stablehlo/scanner.h"

namespace isorun::compiler::import {
namespace stablehlo {
namespace {

std::string_view text_of(const Bytes& file) { return {reinterpret_cast<const char*>(file.data()), file.size()}; }

void check_options(const Module& module, const Options& options) {
  std::vector<std::string> names;
  for (const Operation* function : module.entry_points()) {
    std::ranges::move(argument_names(module, *function), std::back_inserter(names));
  }
  import::check_options(options, {names.begin(), names.end()}, {});
}

class Importer {
 public:
  Importer(const Bytes& file, const Options& options)
      : options_(options), module_(parse_text(text_of(file)), program_.origins), variables_(program_) {}

  tensor::Program run() {
    check_options(module_, options_);
    program_.metadata.emplace_back("format", "stablehlo");
    if (!module_.name().empty()) program_.metadata.emplace_back("module", module_.name());
    for (const Operation* function : module_.entry_points()) {
      add_specializations([&](bool speculate) {
        tensor::Function form = lower(*function, speculate, {});
        if (const EqualSizes equal = find_equal_sizes(form); !equal.empty()) form = lower(*function, speculate, equal);
        return program_.functions.emplace_back(std::move(form)).assumptions.empty();
      });
    }
    return std::move(program_);
  }

 private:
  tensor::Function lower(const Operation& function, bool speculate, const EqualSizes& equal) {
    try {
      tensor::Function form{function.attributes.text_at("sym_name")};
      Builder builder(form, speculate);
      const Values inputs = declare_inputs(builder, module_, function, options_, equal);
      declare_outputs(builder, function, Lowering(module_, variables_, builder).call(function, inputs));
      return form;
    } catch (const NodeError&) {
      throw;
    } catch (const UserError& error) {
      fail_in(function, error.what());
    }
  }

  const Options& options_;
  tensor::Program program_;
  Module module_;
  Variables variables_;
};

}  // namespace
}  // namespace stablehlo

bool is_mlir_text(const Bytes& file) {
  stablehlo::Scanner in(stablehlo::text_of(file));
  if (in.accept("#") || in.accept("!")) return in.sees_word() && !in.word().empty() && in.sees("=");
  return in.accept_word("module") || in.accept_word("builtin.module") || in.accept_word("func.func") ||
         in.accept_word("sdy.mesh") || in.sees("\"builtin.module\"") || in.sees("\"func.func\"");
}

tensor::Program import_stablehlo(const Bytes& model, const Options& options) {
  const std::string path = options.path.empty() ? "model" : options.path;
  try {
    return stablehlo::Importer(model, options).run();
  } catch (const NodeError& error) {
    user_error("{}:{}", path, error.what());
  } catch (const UserError& error) {
    user_error("{}: {}", path, error.what());
  }
}

}  // namespace isorun::compiler::import
