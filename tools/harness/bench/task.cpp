#include "tools/harness/bench/task.h"

#include <algorithm>

#include "base/error.h"
#include "base/file_ending.h"

namespace isorun::tools::harness::bench {
namespace {

/// An engine that sets the limit for the others must itself be this near its own f32 answer.
constexpr double kLoosestLimit = 0.25;

/// Engines round a language model's activations to 16 or 8 bits, each in its own way, in each of dozens of layers.
constexpr double kGenerationLimit = 0.1;

/// Short prompts, on whose logits engines are checked.
protocol::NamedValue checked_tokens(int64_t batch) {
  constexpr int64_t kLength = 24;
  constexpr int32_t kFewestTokens = 97;
  std::vector<int32_t> tokens(batch * kLength);
  for (int32_t token = 0; int32_t& place : tokens) place = token = (token * 5 + 1) % kFewestTokens;
  return {"tokens",
          protocol::Value::of({DType::I32, {batch, kLength}, Bytes::copy_of(std::as_bytes(std::span(tokens)))})};
}

}  // namespace

Task::Task(const Workload& workload, const EngineRegistry& registry, ArtifactCache& artifacts)
    : workload_(workload), registry_(registry), artifacts_(artifacts), path_(artifacts.file_of(workload.model)) {
  if (workload.generation) {
    set_.inputs = {checked_tokens(workload.generation->batch)};
    return;
  }
  std::vector<onnx::Slot> slots;
  if (std::optional<onnx::Outline> outline = onnx::read_outline(map_file(path_))) {
    is_onnx_ = true;
    slots = std::move(outline->inputs);
  } else {
    with_loaded(workload.entries.front().device.device, [&](Engine&, std::vector<protocol::Port> ports) {
      for (protocol::Port& port : ports) slots.push_back({std::move(port)});
    });
  }
  set_ = choose_inputs(workload.model, path_, slots);
}

void Task::with_loaded(const std::string& name,
                       const std::function<void(Engine&, std::vector<protocol::Port>)>& use) const {
  const RunOptions& options = artifacts_.options();
  Engine engine(registry_.find(name), {.threads = options.cpus, .seconds = options.timeout}, artifacts_.interruption());
  engine.open();
  engine.begin_case();
  ModelSource source = {.path = path_, .sizes = workload_.model.sizes};
  if (workload_.generation)
    source = {.path = path_, .generation = protocol::Generation{workload_.generation->batch, 1}};
  use(engine, engine.load(source));
}

void Task::ask_reference(const std::string& name) {
  with_loaded(name, [&](Engine& engine, const auto&) { set_.outputs = engine.run(set_.inputs); });
  reference_ = name;
}

void Task::find_expected() {
  if (set_.outputs) return;
  std::vector<std::string> choices = {artifacts_.options().reference};
  if (choices[0].empty() && workload_.generation) {
    choices = {"cpu", workload_.entries.front().device.device};
  } else if (choices[0].empty()) {
    // A compiled module may have no code for vm.
    choices = {"onnxruntime", "vm", workload_.entries.front().device.device};
    if (!is_onnx_) choices.erase(choices.begin());
    if (has_ending(path_, ".tflite")) choices.insert(choices.begin(), "litert/reference");
  }
  for (const std::string& name : choices) {
    try {
      return ask_reference(name);
    } catch (const EngineFailure& failure) {
      if (&name == &choices.back())
        throw EngineFailure(failure.stage, format("the reference, {}: {}", name, failure.what()), failure.cause);
    } catch (const DeviceError&) {
      if (&name == &choices.back()) throw;
    }
  }
}

std::string Task::reference_for(const Answer& answer) const {
  if (answer.expected) return "its own f32 answer";
  return reference_.empty() ? "the stored outputs" : reference_;
}

Accuracy Task::judge(const Answer& answer) {
  const bool is_demoted = workload_.precision != "model";
  const std::optional<double>& tolerance = workload_.model.tolerance;
  const protocol::Values& expected = answer.expected ? *answer.expected : set_.outputs.value();
  const double limit =
      tolerance.value_or(workload_.generation ? kGenerationLimit : usual_limit(workload_.precision, expected));
  if (answer.expected && is_demoted) {
    Accuracy accuracy = judge_by_norm(answer.outputs, expected, std::max(limit, kLoosestLimit));
    if (accuracy.fault.empty()) peer_error_ = std::min(peer_error_.value_or(accuracy.error), accuracy.error);
    return accuracy;
  }
  if (!answer.expected && reference_.empty() && !is_demoted && !tolerance)
    return judge_by_element(answer.outputs, expected, set_.settings);
  return judge_by_norm(answer.outputs, expected, std::max(limit, 2 * peer_error_.value_or(0)));
}

}  // namespace isorun::tools::harness::bench
