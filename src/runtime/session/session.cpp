#include "runtime/session/session.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "format/module/signature.h"
#include "runtime/session/parameters.h"

namespace isorun::runtime {
namespace {

/// Each holds some memory, so the host may run only this far ahead of the device.
constexpr size_t kMostQueuedRuns = 64;

}  // namespace

Session::Session(const std::shared_ptr<const module::Module>& module, const std::shared_ptr<Device>& device,
                 const SessionOptions& options)
    : loaded_(std::make_shared<LoadedModule>(module, device, options)) {
  start(options, true);
}

Session::Session(const Session& other, const SessionOptions& options)
    : loaded_(other.loaded_), presets_(other.presets_) {
  start(options, false);
}

Session::~Session() {
  while (!queued_.empty()) {
    try {
      wait();
    } catch (const std::exception&) {
      // Whoever holds an output of the failed run still hears of it there.
    }
  }
}

void Session::start(const SessionOptions& options, bool has_bound_parameters) {
  for (const Input& weight : options.weights) {
    if (has_bound_parameters && loaded_->has_bound(weight.name)) continue;
    if (!has_default(executable().functions, weight.name)) {
      user_error("\"{}\" cannot be given as a weight: {}", weight.name,
                 has_bound_parameters ? "the module has no parameter of that name, and no such input with a default"
                                      : "a clone shares the weights, and can only set inputs that have a default");
    }
    const auto* host = std::get_if<HostTensor>(&weight.tensor);
    std::erase_if(presets_, [&](const Input& preset) { return preset.name == weight.name; });
    presets_.push_back(
        {weight.name, to_device(host != nullptr ? *host : to_host(std::get<DeviceTensor>(weight.tensor)))});
  }
  if (std::ranges::any_of(module().variables, &module::Variable::is_seed)) {
    const uint64_t value = options.seed ? *options.seed : os::random_seed();
    seed_ = to_device({DType::U64, {}, Bytes::copy_of(std::as_bytes(std::span(&value, 1)))}).buffer;
  }
  reset();
}

std::vector<Input> Session::with_presets(std::span<const Input> inputs, std::string_view entry) const {
  const module::Function& general = module::general_specialization(executable(), entry);
  std::unordered_set<std::string_view> given;
  for (const Input& input : inputs) given.insert(input.name);
  std::vector<Input> all(inputs.begin(), inputs.end());
  for (const Input& preset : presets_) {
    if (!given.contains(preset.name) && has_default({&general, 1}, preset.name)) all.push_back(preset);
  }
  return all;
}

std::vector<Tensor> Session::run(std::span<const Input> inputs, const RunOptions& options) {
  if (options.may_stay_queued()) retire_queued(kMostQueuedRuns - 1);
  std::optional<std::lock_guard<Turn>> state;
  if (!module().variables.empty()) state.emplace(state_turn_);
  if (variables_.size() != module().variables.size()) {
    user_error("the session's variables were donated to a run that failed; reset the session");
  }
  std::vector<Tensor> outputs;
  loaded_->with_execution(options.stream, [&](Execution& execution) {
    if (module().require_intact) module().require_intact();
    if (options.follows_default_stream) execution.interpreter().follow_default_stream();
    if (presets_.empty()) {
      execution.bind(inputs, options);
    } else {
      execution.bind(with_presets(inputs, options.entry), options);
    }
    outputs = run_bound(execution, options);
  });
  return outputs;
}

std::vector<Tensor> Session::run_bound(Execution& execution, const RunOptions& options) {
  Interpreter& interpreter = execution.interpreter();
  if (state_writer_) interpreter.wait_for(state_writer_->fence());
  for (const Buffer& variable : variables_) interpreter.keep(variable);
  if (options.on_start) options.on_start();
  const bool has_state = !variables_.empty();
  std::vector<Buffer> variables = has_state && options.donates_variables ? std::exchange(variables_, {}) : variables_;

  interpreter.execute(variables, options.profile, options.checkpoint);
  std::vector<Tensor> outputs = execution.collect(options);
  if (module().require_intact) module().require_intact();

  std::shared_ptr<Completion> completion;
  if (options.may_stay_queued() &&
      std::ranges::all_of(outputs, [](const Tensor& output) { return std::holds_alternative<DeviceTensor>(output); })) {
    completion = interpreter.leave();
    const std::lock_guard lock(queued_mutex_);
    if (completion && !queued_.empty() && queued_.back()->is_covered_by(*completion)) queued_.pop_back();
    if (completion) queued_.push_back(completion);
  } else {
    interpreter.finish();
  }
  for (Tensor& output : outputs) {
    if (auto* resident = std::get_if<DeviceTensor>(&output)) resident->writer = completion;
  }
  if (has_state) {
    variables_ = std::move(variables);
    state_writer_ = std::move(completion);
  }
  return outputs;
}

void Session::retire_queued(size_t most) {
  while (true) {
    std::shared_ptr<Completion> oldest;
    bool must_end = false;
    if (const std::lock_guard lock(queued_mutex_); !queued_.empty()) {
      oldest = queued_.front();
      must_end = queued_.size() > most;
      // Asking the driver takes as long as a launch.
      if (!must_end && queued_.size() == 1 && oldest->is_bare()) return;
    }
    if (oldest == nullptr) return;
    // It stays listed until it has ended, so that another thread's wait does not pass it by.
    const auto drop = [&] {
      const std::lock_guard lock(queued_mutex_);
      if (!queued_.empty() && queued_.front() == oldest) queued_.pop_front();
    };
    try {
      if (!must_end && !oldest->fence().has_passed()) return;
      oldest->retire();
    } catch (...) {
      drop();
      throw;
    }
    drop();
  }
}

size_t Session::weight_bytes() const {
  size_t bytes = 0;
  for (const Buffer& weight : loaded_->code().weights) bytes += weight.size;
  return bytes;
}

void Session::wait() { retire_queued(0); }

void Session::reset() {
  if (module().variables.empty()) return;
  const std::lock_guard lock(state_turn_);
  variables_.clear();
  for (const module::Variable& variable : module().variables) {
    variables_.push_back(variable.is_seed ? seed_ : loaded_->code().weights[variable.initial]);
  }
}

DeviceTensor Session::to_device(const HostTensor& tensor) {
  require_size("", tensor.type, tensor.shape, tensor.bytes.size());
  DeviceTensor result{tensor.type, tensor.shape, {}, device(), tensor.is_text};
  loaded_->with_execution(0, [&](Execution& execution) {
    result.buffer = execution.interpreter().upload(tensor.bytes.span());
    execution.interpreter().drain();
  });
  return result;
}

HostTensor Session::to_host(const DeviceTensor& tensor) {
  if (tensor.device != device()) user_error("the tensor is not on this session's {}", device()->info().id);
  if (tensor.writer) tensor.writer->wait();
  HostTensor result;
  loaded_->with_execution(0, [&](Execution& execution) { result = execution.download(tensor); });
  return result;
}

DeviceTensor Session::allocate(size_t bytes) {
  DeviceTensor result{DType::U8, {static_cast<int64_t>(bytes)}, {}, device()};
  loaded_->with_execution(0, [&](Execution& execution) { result.buffer = execution.interpreter().allocate(bytes); });
  return result;
}

void Session::copy(std::span<const Tensor> sources, std::span<const Tensor> destinations, StreamHandle stream) {
  loaded_->with_execution(stream, [&](Execution& execution) {
    for (size_t i = 0; i < sources.size(); ++i) execution.copy(sources[i], destinations[i]);
    execution.interpreter().finish();
  });
}

OutputShapes Session::output_shapes(std::span<const Input> inputs, std::string_view entry) {
  OutputShapes shapes;
  loaded_->with_execution(0, [&](Execution& execution) {
    const module::Function& function =
        execution.select_specialization(presets_.empty() ? inputs : with_presets(inputs, entry), {.entry = entry});
    shapes = foresee_output_shapes(function, execution.interpreter());
  });
  return shapes;
}

DeviceTensor Session::make_dense(DeviceTensor tensor) {
  if (tensor.writer) tensor.writer->wait();
  loaded_->with_execution(0, [&](Execution& execution) {
    Buffer dense = execution.dense_buffer(tensor);
    execution.interpreter().drain();
    tensor.buffer = std::move(dense);
  });
  tensor.room.reset();
  return tensor;
}

}  // namespace isorun::runtime
