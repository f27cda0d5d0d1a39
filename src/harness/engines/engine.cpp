#include "harness/engines/engine.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "protocol/message.h"

namespace isorun::harness {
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
  if (cause == "device") process.reset();
  throw EngineFailure(stage, text, cause != "internal");
}

const protocol::Identity& Engine::open() {
  if (worker_) return identity_;
  worker_ = std::make_unique<Process>(spec_.worker, interruption_);
  allowed_seconds_ = std::max(kSecondsToOpen, options_.seconds);
  deadline_ = deadline_in(allowed_seconds_);
  const Message request = make_request(
      {{"type", "open"}, {"protocol", protocol::kVersion}, {"device", spec_.device}, {"threads", options_.threads}});
  try {
    ask(worker_, request, Stage::None, [&](const Message& reply) {
      identity_ = reply.header.at("identity");
      if (spec_.compiler) target_ = reply.header.at("target").dump();
    });
  } catch (const EngineFailure& failure) {
    // A worker that is still there has its device, if any, and objects to the request.
    const bool is_misuse = std::exchange(worker_, nullptr) != nullptr;
    if (is_misuse) user_error("-d {}: {}", spec_.name, failure.what());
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

Bytes Engine::compile_here(Message request) {
  if (!compiler_) compiler_ = std::make_unique<Process>(spec_.compiler.value(), interruption_);
  const TemporaryFile module;
  request.header.update({{"type", "compile"},
                         {"target", Json::parse(target_)},
                         {"threads", options_.threads},
                         {"output", module.path()}});
  return ask(compiler_, request, Stage::Import, [&](const Message&) { return map_file(module.path()); });
}

std::vector<protocol::Port> Engine::load(const ModelSource& model) {
  const Json header = {{"type", "load"}, {"path", model.path}, {"precision", options_.precision}};
  Message request = make_request(header);
  if (model.contents) request.header["model"] = request.attach(*model.contents);
  if (spec_.compiler) {
    const Bytes module = compile_here(std::exchange(request, make_request(header)));
    request.header["model"] = request.attach(module);
  }
  return ask(worker_, request, spec_.compiler ? Stage::Compile : Stage::Import, [this](const Message& reply) {
    if (reply.type() != "loaded") user_error("it sent \"{}\" in place of \"loaded\"", reply.type());
    host_operators_ = reply.header.value("host_operators", std::vector<std::string>());
    return reply.header.value("inputs", std::vector<protocol::Port>());
  });
}

protocol::Values Engine::run(const protocol::Values& inputs) {
  Message request = make_request({{"type", "run"}});
  request.set_values("inputs", inputs);
  return ask(worker_, request, Stage::Run, [](const Message& reply) { return reply.values("outputs"); });
}

}  // namespace isorun::harness
