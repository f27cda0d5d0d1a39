#include "api/core/session.h"

#include <algorithm>

#include "api/core/engine.h"
#include "api/core/status.h"
#include "api/core/variants.h"
#include "base/text.h"
#include "format/module/signature.h"

using namespace isorun;
using api::required;

namespace {

/// The caller's tensors last only for the call, so these options have copies.
isorun_options with_own_weights(isorun_options options) {
  if (!options.weights) return options;
  for (auto& [name, placed] : *options.weights) {
    HostTensor copy = placed.to_host();
    copy.bytes = Bytes::copy_of(copy.bytes.span());
    placed = {std::move(copy)};
  }
  options.weight_files = {};
  return options;
}

/// Callers have read the outputs from the session's first module, which may have had to guess them.
void require_same_outputs(const std::vector<module::Port>& first, const api::Engine& variant) {
  const auto are_alike = [](const module::Port& a, const module::Port& b) {
    return a.name == b.name && a.integer_keys == b.integer_keys && a.string_keys == b.string_keys;
  };
  if (!std::ranges::equal(first, module::general_specialization(variant.session.executable(), "").outputs, are_alike)) {
    user_error("the model does not say what its outputs are; give the shapes of its inputs when creating the session");
  }
}

std::shared_ptr<api::Variants> variants_of(const isorun_model& model, const isorun_options& options,
                                           const api::Engine& first) {
  if (model.module || !module::serves_only_some_shapes(first.session.executable())) return nullptr;
  const std::vector<module::Port>& outputs = module::general_specialization(first.session.executable(), "").outputs;
  return std::make_shared<api::Variants>(
      [model, outputs, kept = with_own_weights(options)](const runtime::InputShapes& examples) {
        isorun_options settings = kept;
        settings.examples = examples;
        std::shared_ptr<api::Engine> engine = api::start_engine(model, settings, api::Purpose::Session);
        require_same_outputs(outputs, *engine);
        return engine;
      });
}

/// Calls `visit` with the session of the engine, and those of its variants.
void for_each_session(api::Engine& engine, void (runtime::Session::*visit)()) {
  (engine.session.*visit)();
  if (!engine.variants) return;
  for (const std::shared_ptr<api::Engine>& variant : engine.variants->engines()) (variant->session.*visit)();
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
    const std::shared_ptr<api::Engine> engine =
        api::start_engine(*required(model, "model"), settings, api::Purpose::Session);
    engine->variants = variants_of(*model, settings, *engine);
    settings.weights.reset();
    if (settings.is_traced) settings.trace = std::make_shared<runtime::Trace>();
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
    const std::shared_ptr<api::Engine> cloned = api::clone_engine(engine, given);
    if (engine.variants) {
      cloned->variants = std::make_shared<api::Variants>(
          [source = engine.variants, kept = with_own_weights(given)](const runtime::InputShapes& examples) {
            return api::clone_engine(*source->obtain(examples), kept);
          });
    }
    return open_entry(cloned, session->options, session->entry);
  });
}

void isorun_session_free(isorun_session* session) { delete session; }

isorun_status isorun_session_reset(isorun_session* session) {
  return api::attempt([&] { for_each_session(*required(session, "session")->engine, &runtime::Session::reset); });
}

isorun_status isorun_session_wait(isorun_session* session) {
  return api::attempt([&] { for_each_session(*required(session, "session")->engine, &runtime::Session::wait); });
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

const char* isorun_session_source_file(const isorun_session* session, size_t index) {
  return session->engine->sources.path(index);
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

int isorun_port_has_open_rank(const isorun_port* port) { return port->port->has_open_rank; }

isorun_status isorun_port_map_keys(const isorun_port* port, isorun_tensor** keys) {
  return api::attempt([&] {
    const std::vector<std::string>& words = required(port, "port")->port->string_keys;
    const std::span numbers(port->port->integer_keys);
    *required(keys, "keys") = nullptr;
    *keys = new isorun_tensor(api::Placed{
        words.empty() ? HostTensor{DType::I64, {std::ssize(numbers)}, Bytes::copy_of(std::as_bytes(numbers))}
                      : make_text({std::ssize(words)}, words)});
  });
}
