#include "tools/worker/worker.h"

#include "base/error.h"
#include "base/os/machine.h"
#include "base/stopwatch.h"
#include "format/io/model_file.h"
#include "format/module/file.h"
#include "format/module/footprint.h"
#include "format/module/reproducibility.h"
#include "format/module/signature.h"
#include "runtime/device/host_limits.h"
#include "runtime/drivers/inventory.h"
#include "runtime/session/input_errors.h"
#include "tools/protocol/message.h"
#include "tools/worker/generation_timer.h"
#include "tools/worker/measurement.h"
#include "tools/worker/ports.h"

namespace isorun::tools::worker {
namespace {

using protocol::Message;

Message reply(Json header) { return {.header = std::move(header)}; }

Message error_reply(std::string_view cause, std::string_view text) {
  return reply({{"type", "error"}, {"cause", cause}, {"message", text}});
}

protocol::Port describe(const module::Port& port) {
  protocol::Port result = {
      port.name, port.is_text ? std::nullopt : std::optional(port.type), {}, port.default_weight >= 0};
  for (const module::Dimension& dimension : visible_shape(port)) result.shape.push_back(dimension.size);
  return result;
}

/// The members of an object that may be left out.
template <typename Value>
std::vector<std::pair<std::string, Value>> members_of(const Json& header, const char* key) {
  const auto members = header.value(key, std::map<std::string, Value>());
  return {members.begin(), members.end()};
}

/// `target` is a name, or what another worker said of its device.
Target requested_target(const Json& target) {
  if (target.is_string()) return runtime::resolve_targets(target).at(0);
  return runtime::targets_from_json(target.at("inventory").get<std::string>(), target.at("id").get<std::string>())
      .at(0);
}

/// Checks and benchmarks must repeat, and agree between devices.
constexpr uint64_t kSeed = 0;

class Worker {
 public:
  Worker(protocol::Stream& stream, Compiler compiler, runtime::HostFunctionTable host_functions)
      : stream_(stream), compiler_(compiler), host_functions_(host_functions) {}

  Message answer(const Message& request) {
    try {
      const std::string type = request.type();
      if (type == "open") return open(request.header);
      if (type == "compile") return compile_for_another(request);
      if (type == "load" && device_) return load(request);
      if (type == "run" && timer_) return run_generation(request);
      if (type == "run" && session_) return run(request);
      if (type == "time" && (inputs_ || timer_)) return time(request.header);
      if (type == "usage" && (inputs_ || timer_)) return usage(request.header);
      user_error("a \"{}\" request is unknown, or out of turn", type);
    } catch (const UserError& error) {
      return error_reply("model", error.what());
    } catch (const DeviceError& error) {
      return error_reply("device", error.what());
    } catch (const std::bad_alloc&) {
      return error_reply("device", "out of host memory");
    } catch (const std::exception& error) {
      return error_reply("internal", format("internal error: {}", error.what()));
    }
  }

 private:
  Message open(const Json& request) {
    if (request.at("protocol") != protocol::kVersion)
      user_error("this worker speaks version {} of the protocol", protocol::kVersion);
    name_ = runtime::choose_device(request.at("device").get<std::string>());
    if (request.contains("cores")) pin_to_cores(request["cores"]);
    threads_ = request.value("threads", 1);
    if (threads_ == 0) threads_ = runtime::available_cpus();
    device_ = runtime::open_device(name_, {threads_});
    runtime::DeviceInfo info = device_->info();
    if (!name_.profile.empty()) info.target = runtime::find_target(name_);
    target_ = info.target;
    protocol::Identity identity = {"isorun",      ISORUN_VERSION,  std::string(to_string(name_.kind)),
                                   info.name,     info.vendor,     info.driver,
                                   info.software, target_.features};
    // For expectations to name the cases that such a runtime refuses.
    if (host_functions_ == nullptr) identity.capabilities.emplace_back("no-host-functions");
    const runtime::Backend backend = {name_.kind, {info}};
    return reply({{"type", "opened"},
                  {"identity", identity},
                  {"architecture", os::architecture()},
                  {"target", {{"id", info.id}, {"inventory", runtime::inventory_to_json({&backend, 1})}}}});
  }

  void announce(std::string_view stage) { send(stream_, reply({{"type", "stage"}, {"stage", stage}})); }

  /// `examples` is set for a module that this worker runs itself.
  module::Module module_for(const Message& request, const Target& target,
                            const std::optional<runtime::InputShapes>& examples = {}) {
    const Json& header = request.header;
    const std::string path = header.at("path");
    const Bytes model = header.contains("model") ? request.blob(header["model"]) : map_file(io::model_file_of(path));
    const bool is_reproducible = header.value("reproducible", false);
    if (module::is_module_file(model)) {
      module::Module module = module::read_module(model, path, threads_);
      if (is_reproducible) module::require_reproducible(module, path);
      return module;
    }
    if (compiler_ == nullptr) user_error("{}: this worker has no compiler, and takes only modules", path);
    return compiler_({path, model, target, header.value("precision", "model"), threads_, [&] { announce("compile"); },
                      members_of<int64_t>(header, "dimensions"), members_of<std::vector<int64_t>>(header, "shapes"),
                      examples.value_or(runtime::InputShapes()), examples.has_value(), header.contains("generation"),
                      is_reproducible, header.value("tune", false)});
  }

  Message compile_for_another(const Message& request) {
    threads_ = request.header.value("threads", 1);
    const Target target = requested_target(request.header.at("target"));
    const std::string path = request.header.at("output");
    const Stopwatch stopwatch;
    const module::Module module = module_for(request, target);
    OutputFile file(path);
    module::write_module(module, file, threads_);
    const double seconds = stopwatch.seconds();
    Json counters = counters_of(module);
    counters["module_bytes"] = map_file(path).size();
    return reply({{"type", "compiled"}, {"seconds", seconds}, {"counters", std::move(counters)}});
  }

  void start_session(const Message& request, const runtime::InputShapes& examples) {
    const auto module = std::make_shared<module::Module>(module_for(request, target_, examples));
    announce("compile");
    session_ = std::make_unique<runtime::Session>(
        module, device_, runtime::SessionOptions{name_.profile, threads_, host_functions_, kSeed});
  }

  Message load(const Message& request) {
    repeater_.reset();
    inputs_.reset();
    timer_.reset();
    session_.reset();
    source_.reset();
    start_session(request, {});
    if (request.header.contains("generation")) {
      const Json& what = request.header["generation"];
      timer_.emplace(*session_, protocol::Generation{what.at("batch"), what.at("length"), what.at("times_prompt")});
      return reply({{"type", "loaded"}});
    }
    if (compiler_ != nullptr && module::serves_only_some_shapes(session_->executable())) source_ = request;
    Json inputs = Json::array();
    for (const module::Port& port : entry().inputs) inputs.push_back(describe(port));
    return reply({{"type", "loaded"},
                  {"inputs", std::move(inputs)},
                  {"host_operators", module::host_operators(session_->module())}});
  }

  Message run(const Message& request) {
    repeater_.reset();
    inputs_ = to_tensors(request.values("inputs"), entry().inputs);
    try {
      return run_once(*inputs_);
    } catch (const runtime::UnservedShapes&) {
      if (!source_) throw;
      start_session(*source_, runtime::shapes_of(*inputs_));
      return run_once(*inputs_);
    }
  }

  Message run_once(const std::vector<runtime::Input>& inputs) {
    session_->reset();
    const Stopwatch stopwatch;
    const std::vector<runtime::Tensor> outputs = session_->run(inputs);
    Message message = reply({{"type", "outputs"}, {"seconds", stopwatch.seconds()}});
    message.set_values("outputs", from_tensors(outputs, entry().outputs));
    return message;
  }

  Message run_generation(const Message& request) {
    const Stopwatch stopwatch;
    HostTensor logits = timer_->logits_after(request.values("inputs").at(0).value.tensor);
    Message message = reply({{"type", "outputs"}, {"seconds", stopwatch.seconds()}});
    message.set_values("outputs", {{"logits", protocol::Value::of(std::move(logits))}});
    return message;
  }

  Repeater& repeater() { return repeater_ ? *repeater_ : repeater_.emplace(*session_, inputs_.value()); }

  Message time(const Json& request) {
    const std::vector<double> times =
        timer_ ? timer_->time(request.at("seconds")) : repeater().time(request.at("seconds"));
    Message message = reply({{"type", "timed"}});
    message.header["times"] = message.attach(Bytes::copy_of(std::as_bytes(std::span(times))));
    return message;
  }

  Message usage(const Json& request) {
    Json header = {{"type", "used"}, {"peak_host_bytes", os::peak_resident_bytes()}};
    if (name_.kind != DeviceKind::Cpu && name_.kind != DeviceKind::Vm)
      header["peak_device_bytes"] = module::weight_bytes(session_->module()) + session_->pooled_bytes();
    if (request.value("count_flops", false))
      header[timer_ ? "token_bytes" : "flops"] = timer_ ? timer_->token_bytes() : repeater().flops();
    return reply(std::move(header));
  }

  const module::Function& entry() const { return module::general_specialization(session_->executable(), ""); }

  protocol::Stream& stream_;
  Compiler compiler_;
  runtime::HostFunctionTable host_functions_;
  runtime::DeviceName name_;
  int threads_ = 1;
  Target target_;
  std::shared_ptr<runtime::Device> device_;
  std::unique_ptr<runtime::Session> session_;
  /// The request to load, while a run may need the model compiled again.
  std::optional<Message> source_;
  /// Those of the last `run`.
  std::optional<std::vector<runtime::Input>> inputs_;
  std::optional<Repeater> repeater_;
  /// Set if the model was loaded to generate tokens.
  std::optional<GenerationTimer> timer_;
};

}  // namespace

void serve(protocol::Stream& stream, Compiler compiler, runtime::HostFunctionTable host_functions) {
  Worker worker(stream, compiler, host_functions);
  try {
    while (true) send(stream, worker.answer(receive(stream)));
  } catch (const protocol::Closed&) {
    return;
  }
}

}  // namespace isorun::tools::worker
