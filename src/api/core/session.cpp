#include "api/core/compiler.h"
#include "api/core/host_plugin.h"
#include "api/core/shared_device.h"
#include "api/core/status.h"
#include "api/core/tensor.h"
#include "base/work.h"
#include "format/module/signature.h"
#include "runtime/drivers/registry.h"

using namespace isorun;
using api::required;
using runtime::DeviceTensor;

struct isorun_port {
  const module::Port* port;
  std::vector<int64_t> shape;
};

struct isorun_session {
  std::shared_ptr<api::Engine> engine;
  isorun_options options;
  std::vector<std::string> entry_names;
  /// In the engine's module.
  std::string_view entry;
  std::vector<isorun_port> inputs;
  std::vector<isorun_port> outputs;

  const runtime::DeviceInfo& device() const { return engine->session.device()->info(); }
  const auto& metadata() const { return engine->session.module().metadata; }
};

namespace {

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
      model.module ? model.module : api::compile(model, {target}, options, api::Caching::AsOptionsSay).module;
  const runtime::SessionOptions settings{name.profile, threads, api::prepare_host_function, options.seed};
  const auto destroy = [](api::Engine* engine) {
    if (!engine->session.is_lost_to_fork()) delete engine;
  };
  return std::shared_ptr<api::Engine>(
      new api::Engine{runtime::Session(module, device, settings),
                      name.kind == DeviceKind::Cuda ? std::make_unique<api::CudaSharing>(name.index) : nullptr},
      destroy);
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

/// An input in the form that `session` takes.
runtime::Tensor admit(const isorun_session& session, const char* name, const isorun_tensor& input) {
  if (std::holds_alternative<HostTensor>(input.value) || input.engine == session.engine) return input.value;
  if (input.device != session.device().id) {
    user_error("input \"{}\" is on {}, and the session is on {}; copy it to the host first", name, input.device,
               session.device().id);
  }
  DeviceTensor tensor = std::get<DeviceTensor>(input.value);
  if (tensor.device == session.engine->session.device()) return tensor;
  // What the caller wrapped on an NVIDIA GPU lies in the primary context too. Each session on sim has its own memory.
  if (!session.engine->cuda) return input.engine->session.to_host(tensor);
  tensor.device = session.engine->session.device();
  return tensor;
}

std::vector<runtime::Input> admit_all(const isorun_session& session, std::span<const char* const> names,
                                      std::span<const isorun_tensor* const> tensors) {
  std::vector<runtime::Input> inputs;
  inputs.reserve(names.size());
  bool others_may_write = false;
  for (size_t i = 0; i < names.size(); ++i) {
    const isorun_tensor& tensor = *required(tensors[i], "inputs");
    const char* name = required(names[i], "names");
    inputs.push_back({name, admit(session, name, tensor)});
    others_may_write |=
        std::holds_alternative<DeviceTensor>(tensor.value) && (!tensor.engine || tensor.is_address_taken);
  }
  if (others_may_write && session.engine->cuda) session.engine->cuda->wait_for_inputs();
  return inputs;
}

void hand_over(const isorun_session& session, std::vector<runtime::Tensor> results, std::span<isorun_tensor*> outputs) {
  std::vector<std::unique_ptr<isorun_tensor>> handles;
  handles.reserve(results.size());
  for (runtime::Tensor& result : results) {
    isorun_tensor& handle = *handles.emplace_back(new isorun_tensor{std::move(result)});
    if (std::holds_alternative<HostTensor>(handle.value)) continue;
    handle.device = session.device().id;
    handle.engine = session.engine;
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = handles[i].release();
}

isorun_status run(isorun_session* session, const char* const* names, const isorun_tensor* const* inputs,
                  size_t input_count, isorun_tensor** outputs, size_t output_count, bool on_device) {
  return api::attempt([&] {
    if (output_count != required(session, "session")->outputs.size()) {
      user_error("there is room for {} outputs, and the model has {}", output_count, session->outputs.size());
    }
    const std::span<isorun_tensor*> results = required(outputs, output_count, "outputs");
    const std::vector<runtime::Input> admitted =
        admit_all(*session, required(names, input_count, "names"), required(inputs, input_count, "inputs"));
    // These two compute in host memory, so their outputs are on the device as they are.
    const DeviceKind kind = session->device().target.kind;
    const bool has_own_memory = kind != DeviceKind::Cpu && kind != DeviceKind::Vm;
    api::InterruptPoll poll(session->options);
    const auto check_interrupt = [&] { poll(); };
    const runtime::RunOptions options{
        .entry = session->entry, .outputs_on_device = on_device && has_own_memory, .checkpoint = check_interrupt};
    hand_over(*session, session->engine->session.run(admitted, options), results);
  });
}

}  // namespace

isorun_status isorun_session_create(const isorun_model* model, const isorun_options* options,
                                    isorun_session** session) {
  return api::create(session, [&] {
    isorun_options settings = api::or_defaults(options);
    // Counted once, since that reads several of the system's files.
    settings.threads = settings.thread_count();
    return open_entry(start_engine(*required(model, "model"), settings), settings, "");
  });
}

isorun_status isorun_session_for_entry(const isorun_session* session, const char* entry, isorun_session** other) {
  return api::create(other, [&] {
    required(session, "session");
    return open_entry(session->engine, session->options, required(entry, "entry"));
  });
}

void isorun_session_free(isorun_session* session) { delete session; }

isorun_status isorun_session_reset(isorun_session* session) {
  return api::attempt([&] { required(session, "session")->engine->session.reset(); });
}

isorun_status isorun_session_run(isorun_session* session, const char* const* names, const isorun_tensor* const* inputs,
                                 size_t input_count, isorun_tensor** outputs, size_t output_count) {
  return run(session, names, inputs, input_count, outputs, output_count, false);
}

isorun_status isorun_session_run_on_device(isorun_session* session, const char* const* names,
                                           const isorun_tensor* const* inputs, size_t input_count,
                                           isorun_tensor** outputs, size_t output_count) {
  return run(session, names, inputs, input_count, outputs, output_count, true);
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
