#include "api/core/engine.h"

#include "api/core/host_plugin.h"
#include "api/core/shared_device.h"
#include "base/work.h"
#include "format/module/reproducibility.h"
#include "runtime/drivers/registry.h"

namespace isorun::api {
namespace {

std::shared_ptr<Engine> share(Engine* engine) {
  return {engine, [](Engine* ended) {
            if (!ended->session.is_lost_to_fork()) delete ended;
          }};
}

std::vector<runtime::Input> admit_weights(const isorun_options& options, const std::shared_ptr<runtime::Device>& device,
                                          const CudaSharing* cuda) {
  std::vector<runtime::Input> weights;
  if (!options.weights) return weights;
  options.weight_files.require_unchanged();
  bool others_may_write = false;
  for (const auto& [name, placed] : *options.weights) {
    weights.push_back({name, Placed(placed).admit_to(device, "weight", name)});
    others_may_write |= placed.is_exposed;
  }
  if (others_may_write && cuda != nullptr) cuda->wait_for_inputs();
  return weights;
}

}  // namespace

std::shared_ptr<Engine> start_engine(const isorun_model& model, const isorun_options& options, Purpose purpose) {
  if (model.module && (options.precision != "model" || !options.dimensions.empty() || !options.shapes.empty())) {
    user_error("{}: the module is already compiled; set its precision and sizes when compiling it", model.path);
  }
  if (model.module && options.tunes)
    user_error("{}: the module is already compiled; tune when compiling it", model.path);
  if (model.module && options.is_reproducible) module::require_reproducible(*model.module, model.path);
  model.require_unchanged();
  const WorkMeter meter{InterruptPoll(options)};
  const runtime::DeviceName name = runtime::choose_device(options.device, model.module.get());
  const int threads = options.threads;
  const std::shared_ptr<runtime::Device> device = shared_device(name, threads);
  const Target target = name.profile.empty() ? device->info().target : runtime::find_target(name);
  const isorun_model compiled = model.module ? model : compile(model, {target}, options, purpose, device);
  const auto cuda = name.kind == DeviceKind::Cuda ? std::make_shared<CudaSharing>(name.index) : nullptr;
  const runtime::SessionOptions settings{
      name.profile,    threads, prepare_host_function, options.seed, admit_weights(options, device, cuda.get()),
      options.progress};
  return share(new Engine{runtime::Session(compiled.module, device, settings), cuda, nullptr, compiled.sources});
}

std::shared_ptr<Engine> clone_engine(const Engine& engine, const isorun_options& options) {
  const runtime::SessionOptions settings{.seed = options.seed,
                                         .weights = admit_weights(options, engine.session.device(), engine.cuda.get())};
  return share(new Engine{runtime::Session(engine.session, settings), engine.cuda, nullptr, engine.sources});
}

}  // namespace isorun::api
