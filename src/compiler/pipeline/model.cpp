#include "compiler/pipeline/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/program.h"
#include "compiler/cache/module_cache.h"
#include "compiler/ir/tensor/builder.h"
#include "compiler/pipeline/compile.h"
#include "compiler/pipeline/model_format.h"
#include "format/module/file.h"
#include "format/target/limits.h"

namespace isorun::compiler {
namespace {

/// Covers all that decides a compiled module but its external data. The path counts, since messages quote it and
/// external data is found by it.
Hash cache_key(const Hash& build, const Bytes& model, const std::vector<Target>& targets, const ModelOptions& options) {
  Hash key = combine(build, module::checksum(model));
  const auto add = [&](std::string_view text) { key = combine(key, hash_text(text)); };
  add(options.import.path);
  add(format("precision {}", static_cast<int>(options.compiler.precision)));
  add(format("optimizes {}", optimizes()));
  for (const auto& [name, size] : options.import.dimensions) add(format("dimension {} {}", size, name));
  for (const auto& [name, shape] : options.import.shapes) add(format("shape [{}] {}", join(shape, ","), name));
  for (const Target& target : targets) {
    add(format("target {} {} {} {}", to_string(target), target.architecture, to_string(target.index_type),
               join(target.features, ",")));
    for_each_limit(target, [&](const char*, int64_t value) { key = combine(key, value); });
  }
  return key;
}

module::Module compile_through_cache(const Hash& key, const Bytes& model, const std::vector<Target>& targets,
                                     ModelOptions options) {
  const cache::ModuleCache cache(options.cache_folder, cache::default_capacity(), options.compiler.threads);
  if (std::optional<module::Module> found = cache.find(key)) return std::move(*found);

  std::vector<cache::Dependency> dependencies;
  options.import.on_external_file = [&, told = options.import.on_external_file](const std::string& path,
                                                                                const Bytes& contents) {
    if (told) told(path, contents);
    dependencies.push_back({path, module::checksum(contents)});
  };
  module::Module compiled = compile_model(model, targets, options);
  try {
    // The stored copy's weights are pages of a file, which the system can share and reclaim.
    return cache.store(key, compiled, dependencies);
  } catch (const UserError& error) {
    if (options.warn) options.warn(format("the compiled model is not cached: {}", error.what()));
    return compiled;
  }
}

}  // namespace

module::Module compile_model(const Bytes& model, const std::vector<Target>& targets, const ModelOptions& options) {
  const std::string& path = options.import.path;
  if (module::is_module_file(model)) user_error("{}: this is a compiled module; give the model it came from", path);
  if (options.compiler.progress) options.compiler.progress("importing", 0, 1);
  const tensor::Program program = import_model(model, options.import);
  model.evict();
  try {
    return compile(program, targets, options.compiler);
  } catch (const UserError& error) {
    if (std::string_view(error.what()).starts_with(path)) throw;
    user_error("{}: {}", path, error.what());
  }
}

module::Module load_model(const Bytes& file, const std::vector<Target>& targets, const ModelOptions& options) {
  if (module::is_module_file(file)) return module::read_module(file, options.import.path, options.compiler.threads);
  const std::span<const std::byte> build = os::build_id();
  if (build.empty() || options.cache_folder.empty() || !options.compiler.dump_folder.empty()) {
    return compile_model(file, targets, options);
  }
  return compile_through_cache(cache_key(hash_bytes(build), file, targets, options), file, targets, options);
}

module::Module compile_squares(int64_t elements, const Target& target) {
  tensor::Program program;
  tensor::Function& function = program.functions.emplace_back();
  function.name = "main";
  tensor::Builder builder(function);
  const tensor::Tensor x = builder.input({"x", {""}}, DType::F32, {elements});
  builder.output({"y", {""}}, builder.map(x.shape, [&](const tensor::Position& at) { return x.at(at) * x.at(at); }));
  return compile(program, {target}, {});
}

}  // namespace isorun::compiler
