#include "api/core/session.h"

#include "api/core/compiler.h"
#include "api/core/host_plugin.h"
#include "api/core/shared_device.h"
#include "api/core/status.h"
#include "base/work.h"
#include "format/module/signature.h"
#include "runtime/drivers/registry.h"

using namespace isorun;
using api::required;

namespace {

std::shared_ptr<api::Engine> share(api::Engine* engine) {
  return {engine, [](api::Engine* ended) {
            if (!ended->session.is_lost_to_fork()) delete ended;
          }};
}

std::vector<runtime::Input> admit_weights(const isorun_options& options, const std::shared_ptr<runtime::Device>& device,
                                          const api::CudaSharing* cuda) {
  std::vector<runtime::Input> weights;
  if (!options.weights) return weights;
  options.weight_files.require_unchanged();
  bool others_may_write = false;
  for (const auto& [name, placed] : *options.weights) {
    weights.push_back({name, api::Placed(placed).admit_to(device, "weight", name)});
    others_may_write |= placed.is_exposed;
  }
  if (others_may_write && cuda != nullptr) cuda->wait_for_inputs();
  return weights;
}

std::shared_ptr<api::Engine> start_engine(const isorun_model& model, const isorun_options& options) {
  if (model.module && (options.precision != "model" || !options.dimensions.empty() || !options.shapes.empty())) {
    user_error("{}: the module is already compiled; set its precision and sizes when compiling it", model.path);
  }
  model.require_unchanged();
  const WorkMeter meter{api::InterruptPoll(options)};
  const runtime::DeviceName name = runtime::choose_device(options.device, model.module.get());
  const int threads = options.threads;
  const std::shared_ptr<runtime::Device> device = api::shared_device(name, threads);
  const Target target = name.profile.empty() ? device->info().target : runtime::find_target(name);
  const std::shared_ptr<const module::Module> module =
      model.module ? model.module : api::compile(model, {target}, options, api::Purpose::Session).module;
  const auto cuda = name.kind == DeviceKind::Cuda ? std::make_shared<api::CudaSharing>(name.index) : nullptr;
  const runtime::SessionOptions settings{name.profile, threads, api::prepare_host_function, options.seed,
                                         admit_weights(options, device, cuda.get())};
  return share(new api::Engine{runtime::Session(module, device, settings), cuda});
}

std::vector<isorun_port> describe(const std::vector<module::Port>& ports) {
  std::vector<isorun_port> described;
  for (const module::Port& port : ports) {
    std::vector<int64_t> shape;
    for (const module::Dimension& dimension : module::visible_shape(port)) shape.push_back(dimension.size);
    described.push_back({&port, std::move(shape)});
  }
  return described;
}

isorun_session open_entry(const std::shared_ptr<api::Engine>& engine, const isorun_options& options,
                          std::string_view name) {
  const module::Executable& executable = engine->session.executable();
  const module::Function& entry = module::general_specialization(executable, name);
  return {
      engine, options, module::entry_names(executable), entry.name, describe(entry.inputs), describe(entry.outputs)};
}

}  // namespace

isorun_status isorun_session_create(const isorun_model* model, const isorun_options* options,
                                    isorun_session** session) {
  return api::create(session, [&] {
    isorun_options settings = api::or_defaults(options);
    // Counted once, since that reads several of the system's files.
    settings.threads = settings.thread_count();
    const std::shared_ptr<api::Engine> engine = start_engine(*required(model, "model"), settings);
    settings.weights.reset();
    return open_entry(engine, settings, "");
  });
}

isorun_status isorun_session_for_entry(const isorun_session* session, const char* entry, isorun_session** other) {
  return api::create(other, [&] {
    required(session, "session");
    return open_entry(session->engine, session->options, required(entry, "entry"));
  });
}

isorun_status isorun_session_clone(const isorun_session* session, const isorun_options* options,
                                   isorun_session** clone) {
  return api::create(clone, [&] {
    const api::Engine& engine = *required(session, "session")->engine;
    const isorun_options given = api::or_defaults(options);
    const runtime::SessionOptions settings{.seed = given.seed,
                                           .weights = admit_weights(given, engine.session.device(), engine.cuda.get())};
    return open_entry(share(new api::Engine{runtime::Session(engine.session, settings), engine.cuda}), session->options,
                      session->entry);
  });
}

void isorun_session_free(isorun_session* session) { delete session; }

isorun_status isorun_session_reset(isorun_session* session) {
  return api::attempt([&] { required(session, "session")->engine->session.reset(); });
}

const char* isorun_session_device(const isorun_session* session) { return session->device().id.c_str(); }

size_t isorun_session_input_count(const isorun_session* session) { return session->inputs.size(); }

size_t isorun_session_output_count(const isorun_session* session) { return session->outputs.size(); }

const char* isorun_session_entry_name(const isorun_session* session, size_t index) {
  return index < session->entry_names.size() ? session->entry_names[index].c_str() : nullptr;
}

const isorun_port* isorun_session_input(const isorun_session* session, size_t index) {
  return index < session->inputs.size() ? &session->inputs[index] : nullptr;
}

const isorun_port* isorun_session_output(const isorun_session* session, size_t index) {
  return index < session->outputs.size() ? &session->outputs[index] : nullptr;
}

const char* isorun_session_metadata_key(const isorun_session* session, size_t index) {
  return index < session->metadata().size() ? session->metadata()[index].first.c_str() : nullptr;
}

const char* isorun_session_metadata_value(const isorun_session* session, size_t index) {
  return index < session->metadata().size() ? session->metadata()[index].second.c_str() : nullptr;
}

const char* isorun_port_name(const isorun_port* port) { return port->port->name.c_str(); }

isorun_type isorun_port_type(const isorun_port* port) {
  return api::public_type(port->port->type, port->port->is_text);
}

size_t isorun_port_rank(const isorun_port* port) { return port->shape.size(); }

const int64_t* isorun_port_shape(const isorun_port* port) { return port->shape.data(); }

const char* isorun_port_dimension_name(const isorun_port* port, size_t axis) {
  return axis < port->shape.size() ? port->port->shape[axis].name.c_str() : "";
}

int isorun_port_has_default(const isorun_port* port) { return port->port->default_weight >= 0; }
