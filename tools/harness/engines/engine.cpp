#include "tools/harness/engines/engine.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "tools/protocol/message.h"

namespace isorun::tools::harness {
namespace {

using protocol::Message;

/// Starting an engine may take much longer than a small case does.
constexpr double kSecondsToOpen = 120;

class TemporaryFile {
 public:
  TemporaryFile() : path_(std::filesystem::temp_directory_path() / "isorun-module-XXXXXX") {
    const int descriptor = mkstemp(path_.data());
    if (descriptor < 0) user_error("{}: cannot make the file: {}", path_, std::strerror(errno));
    close(descriptor);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

Message make_request(Json header) { return {.header = std::move(header)}; }

/// The first message that is no news of a stage.
Message await_reply(Process& process, Stage& stage) {
  while (true) {
    Message message = receive(process);
    if (message.type() != "stage") return message;
    if (stage == Stage::Import && message.header.at("stage") == "compile") stage = Stage::Compile;
  }
}

Compilation compilation_in(const Message& reply) {
  return {reply.header.value("seconds", 0.0), reply.header.value("counters", std::map<std::string, int64_t>())};
}

std::vector<double> times_in(const Message& reply) {
  const Bytes& blob = reply.blob(reply.header.at("times"));
  std::vector<double> times(blob.size() / sizeof(double));
  if (!times.empty()) std::memcpy(times.data(), blob.data(), times.size() * sizeof(double));
  if (times.empty() || !std::ranges::all_of(times, [](double seconds) { return seconds > 0 && seconds < HUGE_VAL; }))
    user_error("it must give times, all above zero");
  return times;
}

}  // namespace

Engine::Engine(EngineSpec spec, EngineOptions options, const Interruption& interruption)
    : spec_(std::move(spec)), options_(std::move(options)), interruption_(interruption) {}

Engine::~Engine() = default;

template <typename Read>
auto Engine::ask(std::unique_ptr<Process>& process, const Message& request, Stage stage, const Read& read) {
  const auto give_up = [&](Stage kind, const std::string& what) {
    const std::string errors = process->take_errors();
    process.reset();
    return EngineFailure(kind, format("the worker {}{}{}{}", what, stage == Stage::None ? "" : " at the stage ",
                                      to_string(stage), errors.empty() ? "" : "\n" + errors));
  };
  std::string cause;
  std::string text;
  try {
    if (std::exchange(is_paused_, false)) process->set_paused(false);
    process->set_deadline(deadline_);
    send(*process, request);
    const Message reply = await_reply(*process, stage);
    if (reply.type() != "error") return read(reply);
    cause = reply.header.value("cause", "model");
    text = reply.header.at("message");
  } catch (const TimedOut&) {
    throw give_up(Stage::Timeout, format("was stopped after {} s", allowed_seconds_));
  } catch (const protocol::Closed&) {
    throw give_up(Stage::Crash, process->fate());
  } catch (const std::exception& error) {
    throw give_up(Stage::Crash, format("broke the protocol ({})", error.what()));
  }
  if (cause != "device") throw EngineFailure(stage, text, cause == "internal" ? Cause::Internal : Cause::Model);
  process.reset();
  throw EngineFailure(stage, text, Cause::Device);
}

void Engine::start() {
  if (worker_) return;
  worker_ = std::make_unique<Process>(spec_.worker, interruption_);
  is_open_ = false;
}

const protocol::Identity& Engine::open() {
  start();
  if (std::exchange(is_open_, true)) return identity_;
  allowed_seconds_ = std::max(kSecondsToOpen, options_.seconds);
  deadline_ = deadline_in(allowed_seconds_);
  Message request = make_request(
      {{"type", "open"}, {"protocol", protocol::kVersion}, {"device", spec_.device}, {"threads", options_.threads}});
  if (!options_.cores.empty()) request.header["cores"] = options_.cores;
  try {
    ask(worker_, request, Stage::None, [&](const Message& reply) {
      identity_ = reply.header.at("identity");
      architecture_ = reply.header.value("architecture", "");
      if (spec_.compiler || reply.header.contains("target")) target_ = reply.header.at("target").dump();
    });
  } catch (const EngineFailure& failure) {
    // A worker that is still there has its device, if any, and objects to the request.
    const bool is_misuse = std::exchange(worker_, nullptr) != nullptr;
    if (is_misuse) user_error("-d {}: {}", spec_.name, failure.what());
    const std::string_view message = failure.what();
    if (message.starts_with(format("device {} is not available", spec_.name))) throw DeviceError(failure.what());
    device_error("{} is not available: {}", spec_.name, failure.what());
  }
  return identity_;
}

void Engine::begin_case() {
  try {
    open();
  } catch (const std::runtime_error& error) {
    throw EngineFailure(Stage::Crash, error.what());
  }
  worker_->take_errors();
  allowed_seconds_ = options_.seconds;
  deadline_ = deadline_in(allowed_seconds_);
}

Message Engine::model_request(const char* type, const ModelSource& model) const {
  Message request = make_request({{"type", type}, {"path", model.path}, {"precision", options_.precision}});
  Json& header = request.header;
  if (options_.is_reproducible) header["reproducible"] = true;
  if (options_.tunes) header["tune"] = true;
  if (model.contents) header["model"] = request.attach(*model.contents);
  if (!model.sizes.dimensions.empty()) header["dimensions"] = model.sizes.dimensions;
  if (!model.sizes.shapes.empty()) header["shapes"] = model.sizes.shapes;
  if (model.examples) request.set_values("examples", *model.examples);
  if (const std::optional<Definition>& given = model.definition)
    header["definition"] = {{"file", given->file}, {"function", given->function}, {"name", given->name}};
  if (const std::optional<protocol::Generation>& what = model.generation)
    header["generation"] = {{"batch", what->batch}, {"length", what->length}, {"times_prompt", what->times_prompt}};
  return request;
}

Compilation Engine::compile_in(std::unique_ptr<Process>& process, const ModelSource& model, const std::string& target,
                               const std::string& output) {
  Message request = model_request("compile", model);
  request.header.update({{"target", parse_json(target)}, {"threads", options_.threads}, {"output", output}});
  return ask(process, request, Stage::Import, compilation_in);
}

Compilation Engine::compile(const ModelSource& model, const std::string& target, const std::string& output) {
  return compile_in(worker_, model, target, output);
}

Bytes Engine::compile_here(const ModelSource& model) {
  if (!compiler_) compiler_ = std::make_unique<Process>(spec_.compiler.value(), interruption_);
  const TemporaryFile module;
  compile_in(compiler_, model, target_, module.path());
  return map_file(module.path());
}

std::vector<protocol::Port> Engine::load(const ModelSource& model) {
  const Message request = model_request(
      "load", spec_.compiler
                  ? ModelSource{.path = model.path, .contents = compile_here(model), .generation = model.generation}
                  : model);
  return ask(worker_, request, spec_.compiler ? Stage::Compile : Stage::Import, [this](const Message& reply) {
    if (reply.type() != "loaded") user_error("it sent \"{}\" in place of \"loaded\"", reply.type());
    compilation_ = compilation_in(reply);
    host_operators_ = reply.header.value("host_operators", std::vector<std::string>());
    return reply.header.value("inputs", std::vector<protocol::Port>());
  });
}

Answer Engine::answer(const protocol::Values& inputs) {
  Message request = make_request({{"type", "run"}});
  request.set_values("inputs", inputs);
  return ask(worker_, request, Stage::Run, [](const Message& reply) {
    Answer answer = {.outputs = reply.values("outputs"), .seconds = reply.header.value("seconds", 0.0)};
    if (reply.header.contains("expected")) answer.expected = reply.values("expected");
    return answer;
  });
}

std::vector<double> Engine::time(double seconds) {
  return ask(worker_, make_request({{"type", "time"}, {"seconds", seconds}}), Stage::Run, times_in);
}

Usage Engine::usage(bool count_flops) {
  const Message request = make_request({{"type", "usage"}, {"count_flops", count_flops}});
  return ask(worker_, request, Stage::Run, [](const Message& reply) {
    return Usage{reply.header.value("peak_host_bytes", uint64_t{0}),
                 reply.header.value("peak_device_bytes", uint64_t{0}), reply.header.value("flops", 0.0),
                 reply.header.value("token_bytes", 0.0)};
  });
}

void Engine::pause() {
  if (worker_ && !std::exchange(is_paused_, true)) worker_->set_paused(true);
}

}  // namespace isorun::tools::harness
