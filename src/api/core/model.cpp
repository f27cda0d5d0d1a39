#include <algorithm>

#include "api/core/compiler.h"
#include "api/core/status.h"
#include "api/core/weight_files.h"
#include "base/host_tensor.h"
#include "base/work.h"
#include "format/io/model_file.h"
#include "format/module/file.h"
#include "runtime/device/host_limits.h"
#include "runtime/drivers/inventory.h"

using namespace isorun;
using api::required;

namespace {

isorun_model model_of(const std::string& path, const Bytes& file, decltype(module::read_module) read) {
  if (!module::is_module_file(file)) return {path, file};
  return {path, {}, std::make_shared<module::Module>(read(file, path, runtime::available_cpus()))};
}

std::vector<Target> targets_of(std::span<const char* const> names) {
  if (names.empty()) user_error("no target is given; name at least one, such as \"cpu\"");
  std::vector<std::string> texts;
  for (const char* name : names) texts.emplace_back(required(name, "targets"));
  return runtime::distinct_targets(texts);
}

}  // namespace

isorun_status isorun_model_from_file(const char* path, isorun_model** model) {
  return api::create(model, [&] {
    const std::string file = io::model_file_of(required(path, "path"));
    isorun_model read = model_of(file, map_file(file), module::read_module_file);
    if (!read.module) read.sources.add(file);
    return read;
  });
}

isorun_status isorun_model_from_bytes(const void* bytes, size_t size, const char* name, isorun_model** model) {
  return api::create(model, [&] {
    const std::span<const std::byte> source = required(static_cast<const std::byte*>(bytes), size, "bytes");
    const FreshBytes copy(size);
    std::ranges::copy(source, copy.writable.begin());
    return model_of(required(name, "name"), copy.bytes, module::read_module);
  });
}

isorun_status isorun_model_compile(const isorun_model* model, const char* const* targets, size_t count,
                                   const isorun_options* options, isorun_model** compiled) {
  return api::create(compiled, [&] {
    if (required(model, "model")->module) {
      user_error("{}: this is a compiled module; give the model it came from", model->path);
    }
    model->sources.require_unchanged();
    const isorun_options settings = api::or_defaults(options);
    const WorkMeter meter{api::InterruptPoll(settings)};
    return api::compile(*model, targets_of(required(targets, count, "targets")), settings, api::Purpose::Module);
  });
}

isorun_status isorun_model_save(const isorun_model* compiled, const char* path) {
  return api::attempt([&] {
    if (!required(compiled, "compiled")->module) user_error("{}: compile the model before saving it", compiled->path);
    compiled->require_unchanged();
    if (compiled->sources.contains(required(path, "path")))
      user_error("{}: the module would replace its own model", path);
    const WorkMeter meter{api::InterruptPoll(compiled->options)};
    OutputFile file(path);
    module::write_module(*compiled->module, file, runtime::available_cpus());
  });
}

isorun_status isorun_model_save_weights(const isorun_model* compiled, const char* path) {
  return api::attempt([&] {
    const auto lacks_value = [](const module::Parameter& parameter) { return !parameter.value; };
    if (!required(compiled, "compiled")->module || std::ranges::any_of(compiled->module->parameters, lacks_value)) {
      user_error("{}: weights can only be saved from a model that has just been compiled", compiled->path);
    }
    compiled->require_unchanged();
    if (compiled->sources.contains(required(path, "path")))
      user_error("{}: the weights would replace their own model", path);
    api::write_weight_file(path, compiled->module->parameters);
  });
}

void isorun_model_free(isorun_model* model) { delete model; }
