#include "runtime/session/session.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/program.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "format/module/signature.h"
#include "format/target/compatibility.h"
#include "runtime/session/input_errors.h"
#include "runtime/session/interpreter.h"

namespace isorun::runtime {
namespace {

using module::Function;
using module::Port;

void require_size(std::string_view name, DType type, std::span<const int64_t> shape, size_t size) {
  if (tensor_bytes(type, shape) != size) {
    user_error("tensor \"{}\" is {}, which its {} bytes do not match", name, type_text(type, shape), size);
  }
}

/// Whether an output may keep the block it lies in: nothing else uses that, and little of it would be wasted.
bool can_give_away(const Buffer& buffer) {
  return MemoryPool::is_sole_user(buffer) &&
         (buffer.memory == nullptr || buffer.memory->size() <= 3 * buffer.size + 4096);
}

}  // namespace

const module::Executable& choose_executable(const module::Module& module, const DeviceInfo& device,
                                            std::string_view profile) {
  const module::Executable* best = nullptr;
  std::string refusals;
  for (const module::Executable& executable : module.executables) {
    const Target& target = executable.target;
    if (target.kind != device.target.kind || (!profile.empty() && target.name != profile)) continue;
    if (const std::string reason = why_not_runnable(target, device.target); !reason.empty()) {
      refusals += format("the code for {}: {}; ", to_string(target), reason);
    } else if (best == nullptr || target.features.size() > best->target.features.size()) {
      best = &executable;
    }
  }
  if (best != nullptr) return *best;
  const std::string_view kind = to_string(device.target.kind);
  if (!refusals.empty()) {
    const auto is_bytecode = [](const module::Executable& other) { return other.target.kind == DeviceKind::Vm; };
    device_error("{} cannot run {}compile with -t {} on this machine{}", device.id, refusals, kind,
                 std::ranges::any_of(module.executables, is_bytecode) ? ", or choose the device auto or vm" : "");
  }
  const std::string wanted = profile.empty() ? std::string(kind) : format("{}:{}", kind, profile);
  device_error(
      "the module has no code for device {0}, only for {1}; choose such a device with -d, or compile with -t {0}",
      wanted, join(module.executables, ", ", [](const auto& other) { return to_string(other.target); }));
}

/// Sole use of a session. A checkpoint that calls back into it, as a signal handler may, would wait for itself.
class Session::Turn {
 public:
  explicit Turn(Session& session) : session_(session) {
    if (session.user_ == std::this_thread::get_id()) user_error("the session cannot be used from within its own run");
    const int process = os::process_id();
    if (process == session.user_process_) {
      session.mutex_.lock();
    } else {
      lock_after_fork();
      session.user_process_ = process;
    }
    session.user_ = std::this_thread::get_id();
  }
  Turn(const Turn&) = delete;

  ~Turn() {
    session_.user_ = std::thread::id();
    session_.mutex_.unlock();
  }

 private:
  void lock_after_fork() {
    if (session_.is_lost_to_fork()) {
      device_error(
          "a session on {} cannot be used after a fork; start the process another way, such as multiprocessing's "
          "\"spawn\", or make the first session in it",
          session_.device_->info().id);
    }
    // Another thread of the child may be taking its first turn, and will have said so in a moment.
    for (const Stopwatch waited; waited.seconds() < 1; std::this_thread::yield()) {
      if (session_.mutex_.try_lock()) return;
      if (session_.user_process_ == os::process_id()) return session_.mutex_.lock();
    }
    user_error("the process forked while another thread was running this session; make a new session in the child");
  }

  Session& session_;
};

Session::Session(std::shared_ptr<const module::Module> module, std::shared_ptr<Device> device,
                 const SessionOptions& options)
    : module_(std::move(module)),
      device_(std::move(device)),
      executable_(choose_executable(*module_, device_->info(), options.profile)),
      maker_process_(os::process_id()),
      user_process_(maker_process_),
      interpreter_(std::make_unique<Interpreter>(*module_, executable_, *device_, options.threads,
                                                 options.host_functions, options.seed)) {}

Session::~Session() = default;

bool Session::is_lost_to_fork() const { return !interpreter_->is_synchronous() && maker_process_ != os::process_id(); }

std::vector<Tensor> Session::run(std::span<const Input> inputs, const RunOptions& options) {
  const Turn turn(*this);
  try {
    if (module_->require_intact) module_->require_intact();
    const Function& function = select_specialization(inputs, options.entry);
    bind_buffers(function);
    interpreter_->execute(options.profile, options.checkpoint);
    std::vector<Tensor> outputs = collect_outputs(function, options.outputs_on_device);
    if (module_->require_intact) module_->require_intact();
    interpreter_->commit();
    borrowed_.clear();
    return outputs;
  } catch (...) {
    interpreter_->abandon();
    borrowed_.clear();
    results_.clear();
    throw;
  }
}

const Function& Session::select_specialization(std::span<const Input> inputs, std::string_view entry) {
  const Function& general = module::general_specialization(executable_, entry);
  for (const Function& function : executable_.functions) {
    if (function.name != general.name) continue;
    interpreter_->begin(function);
    if (bind_sizes(function, inputs) && interpreter_->guard_holds()) return function;
  }
  refuse_inputs(general, inputs);
}

bool Session::bind_sizes(const Function& function, std::span<const Input> inputs) {
  given_.assign(function.inputs.size(), nullptr);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool in_order = i < function.inputs.size() && function.inputs[i].name == inputs[i].name;
    const int place = in_order ? static_cast<int>(i) : module::find_port(function.inputs, inputs[i].name);
    if (place < 0 || given_[place] != nullptr || !has_element_type(inputs[i].tensor, function.inputs[place]))
      return false;
    given_[place] = &inputs[i];
  }
  // Dimensions may share a register, so all are stored before any is compared.
  for (const bool storing : {true, false}) {
    for (size_t place = 0; place < function.inputs.size(); ++place) {
      const Port& port = function.inputs[place];
      if (given_[place] == nullptr && port.default_weight < 0) return false;
      const std::span<const int64_t> shape = given_[place] ? shape_of(given_[place]->tensor) : port.default_shape;
      if (shape.size() != port.shape.size()) return false;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const module::Dimension& dimension = port.shape[axis];
        if (storing && dimension.size < 0) interpreter_->scalar(dimension.scalar) = shape[axis];
        if (shape[axis] != interpreter_->size_of(dimension)) return false;
      }
    }
  }
  return true;
}

void Session::bind_buffers(const Function& function) {
  for (size_t place = 0; place < function.inputs.size(); ++place) {
    const Port& port = function.inputs[place];
    interpreter_->buffer(port.buffer) =
        given_[place] ? buffer_of(*given_[place]) : interpreter_->weight(port.default_weight);
  }
}

Buffer Session::buffer_of(const Input& input) {
  if (const auto* tensor = std::get_if<DeviceTensor>(&input.tensor)) {
    if (tensor->device != device_)
      user_error("input \"{}\" is not on this session's {}", input.name, device_->info().id);
    require_size(input.name, tensor->type, tensor->shape, tensor->buffer.size);
    return {tensor->buffer.memory, tensor->buffer.offset, tensor->buffer.size, Buffer::Owner::Caller};
  }
  const auto& [type, shape, bytes, is_text] = std::get<HostTensor>(input.tensor);
  require_size(input.name, type, shape, bytes.size());
  if (!bytes.empty() && reinterpret_cast<uintptr_t>(bytes.data()) % 64 == 0) {
    if (std::shared_ptr<Memory> memory = device_->borrow(bytes.span())) {
      borrowed_.push_back(memory);
      return {std::move(memory), 0, bytes.size(), Buffer::Owner::Caller};
    }
  }
  return interpreter_->upload(bytes.span());
}

std::vector<Tensor> Session::collect_outputs(const Function& function, bool on_device) {
  for (const Port& port : function.outputs) results_.push_back(interpreter_->buffer(port.buffer));
  interpreter_->release_buffers();

  std::vector<Tensor> outputs;
  outputs.reserve(function.outputs.size());
  for (size_t place = 0; place < function.outputs.size(); ++place) {
    const Port& port = function.outputs[place];
    std::vector<int64_t> shape(port.shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = interpreter_->size_of(port.shape[axis]);
    Buffer buffer = std::move(results_[place]);
    const std::optional<size_t> size = tensor_bytes(port.type, shape);
    if (!size) device_error("output \"{}\" would be {}, which is too large", port.name, type_text(port.type, shape));
    if (*size > buffer.size) {
      internal_error("output \"{}\" is {} but has {} bytes", port.name, type_text(port.type, shape), buffer.size);
    }
    buffer.size = *size;
    if (on_device) {
      if (!can_give_away(buffer)) buffer = interpreter_->copy_of(buffer);
      outputs.emplace_back(DeviceTensor{port.type, std::move(shape), std::move(buffer), device_, port.is_text});
    } else if (port.is_text) {
      const HostTensor padded{port.type, std::move(shape), download(buffer)};
      outputs.emplace_back(make_text(text_shape(padded), strings_of(padded)));
    } else if (buffer.size > 0 && buffer.memory->host() != nullptr && can_give_away(buffer)) {
      const std::span<const std::byte> view(buffer.memory->host() + buffer.offset, buffer.size);
      outputs.emplace_back(HostTensor{port.type, std::move(shape), Bytes(std::move(buffer.memory), view)});
    } else {
      outputs.emplace_back(HostTensor{port.type, std::move(shape), download(buffer)});
    }
  }
  results_.clear();
  return outputs;
}

Bytes Session::download(const Buffer& buffer) {
  const FreshBytes fresh(buffer.size);
  interpreter_->download(buffer.range(), fresh.writable);
  return fresh.bytes;
}

void Session::reset() {
  const Turn turn(*this);
  interpreter_->reset_variables();
}

DeviceTensor Session::to_device(const HostTensor& tensor) {
  const Turn turn(*this);
  require_size("", tensor.type, tensor.shape, tensor.bytes.size());
  Buffer buffer = interpreter_->upload(tensor.bytes.span());
  interpreter_->drain();
  return {tensor.type, tensor.shape, std::move(buffer), device_, tensor.is_text};
}

HostTensor Session::to_host(const DeviceTensor& tensor) {
  const Turn turn(*this);
  if (tensor.device != device_) user_error("the tensor is not on this session's {}", device_->info().id);
  return {tensor.type, tensor.shape, download(tensor.buffer), tensor.is_text};
}

size_t Session::pooled_bytes() {
  const Turn turn(*this);
  return interpreter_->pooled_bytes();
}

}  // namespace isorun::runtime
