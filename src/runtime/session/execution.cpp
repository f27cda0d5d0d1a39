#include "runtime/session/execution.h"

#include <algorithm>

#include "base/text.h"
#include "format/module/signature.h"
#include "runtime/session/input_errors.h"
#include "runtime/session/overlap.h"

namespace isorun::runtime {
namespace {

using module::Function;
using module::Port;

/// Whether an output may keep the block it lies in: nothing else uses that, and little of it would be wasted.
bool can_give_away(const Buffer& buffer) {
  return buffer.owner == Buffer::Owner::Run && buffer.is_writable() &&
         (buffer.memory == nullptr || buffer.memory->size() <= 3 * buffer.size + 4096);
}

/// The spare room of an input, if `port` can take it.
const Room* room_for(const Port& port, const Input* input) {
  const auto* tensor = input != nullptr ? std::get_if<DeviceTensor>(&input->tensor) : nullptr;
  const bool fits = tensor != nullptr && tensor->room && tensor->room->axis == port.growth.axis &&
                    port.shape[port.growth.axis].size < 0;
  return fits ? &*tensor->room : nullptr;
}

const Tensor* destination_of(const RunOptions& options, size_t output) {
  return options.destinations.empty() ? nullptr : options.destinations[output];
}

}  // namespace

const Function& Execution::select_specialization(std::span<const Input> inputs, const RunOptions& options) {
  const Function& general = module::general_specialization(code_.executable, options.entry);
  for (const Function& function : code_.executable.functions) {
    if (function.name != general.name) continue;
    interpreter_.begin(*(function_ = &function));
    if (bind_sizes(inputs, options) && interpreter_.guard_holds()) return function;
  }
  refuse_inputs(general, inputs);
}

bool Execution::bind_sizes(std::span<const Input> inputs, const RunOptions& options) {
  const std::vector<Port>& ports = function_->inputs;
  given_.assign(ports.size(), nullptr);
  size_t next = 0;
  for (const Input& input : inputs) {
    // Callers mostly keep runs of inputs in the model's order.
    const bool is_next = next < ports.size() && ports[next].name == input.name;
    const int place = is_next ? static_cast<int>(next) : module::find_port(ports, input.name);
    if (place < 0 || given_[place] != nullptr || !has_element_type(input.tensor, ports[place])) return false;
    given_[place] = &input;
    next = place + 1;
  }
  // Dimensions may share a register, so all are stored before any is compared.
  for (const bool storing : {true, false}) {
    for (size_t place = 0; place < ports.size(); ++place) {
      const Port& port = ports[place];
      const Input* input = given_[place];
      if (input == nullptr && port.default_weight < 0) return false;
      const std::span<const int64_t> shape = input != nullptr ? shape_of(input->tensor) : port.default_shape;
      if (shape.size() != port.shape.size()) return false;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const module::Dimension& dimension = port.shape[axis];
        if (storing && dimension.size < 0) interpreter_.scalar(dimension.scalar) = shape[axis];
        if (shape[axis] != interpreter_.size_of(dimension)) return false;
      }
      if (!storing || port.growth.axis < 0) continue;
      const Room* room = room_for(port, input);
      interpreter_.scalar(port.growth.capacity) = room != nullptr ? room->capacity : shape[port.growth.axis];
      interpreter_.scalar(port.growth.wants_room) =
          input != nullptr && input->is_donated && options.outputs_on_device ? 1 : 0;
    }
  }
  return true;
}

void Execution::check_tensor(std::string_view role, std::string_view name, const Tensor& tensor) const {
  if (const auto* host = std::get_if<HostTensor>(&tensor))
    return require_size(name, host->type, host->shape, host->bytes.size());
  const auto& resident = std::get<DeviceTensor>(tensor);
  if (resident.device != code_.device)
    user_error("{} \"{}\" is not on this session's {}", role, name, code_.device->info().id);
  if (!resident.room) require_size(name, resident.type, resident.shape, resident.buffer.size);
}

void Execution::follow_writer(const Tensor& tensor, const RunOptions& options, bool is_donated) {
  const auto* resident = std::get_if<DeviceTensor>(&tensor);
  if (resident == nullptr) return;
  // Otherwise the caller has it until the work is done.
  if (is_donated || (options.may_stay_queued() && !resident->is_foreign)) interpreter_.keep(resident->buffer);
  if (resident->writer == nullptr) return;
  if (options.stream == 0) return resident->writer->wait();
  interpreter_.wait_for(resident->writer->fence());
}

void Execution::bind(std::span<const Input> inputs, const RunOptions& options) {
  interpreter_.save_memory(options.saves_memory);
  select_specialization(inputs, options);
  for (const Input& input : inputs) check_tensor("input", input.name, input.tensor);
  for (size_t place = 0; place < options.destinations.size(); ++place) {
    const Tensor* destination = options.destinations[place];
    if (destination == nullptr) continue;
    const Port& port = function_->outputs[place];
    check_tensor("the buffer for output", port.name, *destination);
    if (port.is_text) user_error("output \"{}\" holds strings, and so cannot be given a buffer", port.name);
    const auto fits = [](int64_t size, const module::Dimension& dimension) {
      return dimension.size < 0 || dimension.size == size;
    };
    if (!has_element_type(*destination, port) || !std::ranges::equal(shape_of(*destination), port.shape, fits)) {
      user_error("the buffer for output \"{}\" is {}, and must be {}", port.name,
                 type_text(type_of(*destination), shape_of(*destination)), module::type_text(port));
    }
    follow_writer(*destination, options);
  }
  is_updated_.assign(inputs.size(), false);
  holds_input_.assign(options.destinations.size(), false);
  for (const Update& update : require_apart(inputs, options.destinations, *function_)) {
    is_updated_[update.input] = holds_input_[update.output] = true;
  }

  for (size_t place = 0; place < given_.size(); ++place) {
    const Port& port = function_->inputs[place];
    const Input* input = given_[place];
    if (input == nullptr) {
      interpreter_.buffer(port.buffer) = code_.weights[port.default_weight];
      continue;
    }
    follow_writer(input->tensor, options, input->is_donated);
    bind_input(port, *input, is_updated_[input - inputs.data()]);
  }
  for (size_t place = 0; place < holds_input_.size(); ++place) {
    if (options.destinations[place] == nullptr || holds_input_[place]) continue;
    if (std::optional<Buffer> buffer = lend(*options.destinations[place]))
      interpreter_.offer(function_->outputs[place].buffer, std::move(*buffer));
  }
}

/// A tensor of the caller's as memory that kernels may write, if they can reach it.
std::optional<Buffer> Execution::lend(const Tensor& tensor) {
  if (const auto* host = std::get_if<HostTensor>(&tensor)) {
    // A simulated GPU may write whole words.
    const bool is_safe = host->bytes.size() % 4 == 0 || !code_.executable.target.has_workgroups();
    return is_safe ? interpreter_.borrow(host->bytes.span(), Buffer::Owner::Lent) : std::nullopt;
  }
  const Buffer& buffer = std::get<DeviceTensor>(tensor).buffer;
  if (buffer.memory == nullptr) return std::nullopt;
  return Buffer{lease(buffer.memory->shared_from_this()), buffer.offset, buffer.size, Buffer::Owner::Lent};
}

void Execution::bind_input(const Port& port, const Input& input, bool is_destination) {
  Buffer& bound = interpreter_.buffer(port.buffer);
  const auto* host = std::get_if<HostTensor>(&input.tensor);
  if (is_destination) {
    if (host != nullptr && code_.is_synchronous() && !is_aligned_for_kernels(host->bytes.data())) {
      user_error("input \"{}\" must be aligned to 64 bytes to be updated in place", input.name);
    }
    std::optional<Buffer> lent = lend(input.tensor);
    bound = lent ? std::move(*lent) : interpreter_.upload(host->bytes.span());
    return;
  }
  if (host != nullptr) return interpreter_.bind_host_input(port.buffer, host->bytes.span());
  const auto& tensor = std::get<DeviceTensor>(input.tensor);
  const bool is_taken_as_it_is = !tensor.room || room_for(port, &input) != nullptr;
  if (is_taken_as_it_is && !input.is_donated) {
    bound = {uncounted(tensor.buffer.memory), tensor.buffer.offset, tensor.buffer.size, Buffer::Owner::Caller};
    return;
  }
  bound = is_taken_as_it_is ? tensor.buffer : dense_buffer(tensor);
  if (!input.is_donated) bound.owner = Buffer::Owner::Caller;
}

void Execution::copy_runs(const DeviceTensor& tensor, const Range& destination) {
  Runs runs = runs_of(tensor);
  if (runs.is_dense()) runs = {1, runs.dense_bytes()};
  for (size_t i = 0; i < runs.count; ++i) {
    interpreter_.copy({tensor.buffer.memory.get(), tensor.buffer.offset + i * runs.pitch, runs.bytes},
                      {destination.memory, destination.offset + i * runs.bytes, runs.bytes});
  }
}

Buffer Execution::dense_buffer(const DeviceTensor& tensor) {
  const Runs runs = runs_of(tensor);
  if (runs.is_dense()) return {tensor.buffer.memory, tensor.buffer.offset, runs.dense_bytes(), tensor.buffer.owner};
  Buffer dense = interpreter_.allocate(runs.dense_bytes());
  copy_runs(tensor, dense.range());
  return dense;
}

void Execution::download_runs(const DeviceTensor& tensor, std::span<std::byte> destination) {
  const Runs runs = runs_of(tensor);
  if (runs.is_dense())
    return interpreter_.download({tensor.buffer.memory.get(), tensor.buffer.offset, destination.size()}, destination);
  const FreshBytes all(tensor.buffer.size);
  interpreter_.download(tensor.buffer.range(), all.writable);
  gather_runs(runs, all.writable.data(), destination);
}

HostTensor Execution::download(const DeviceTensor& tensor) {
  const FreshBytes fresh(runs_of(tensor).dense_bytes());
  download_runs(tensor, fresh.writable);
  return {tensor.type, tensor.shape, fresh.bytes, tensor.is_text};
}

void Execution::copy(const Tensor& source, const Tensor& destination) {
  for (const Tensor* tensor : {&source, &destination}) {
    check_tensor("tensor", "", *tensor);
    follow_writer(*tensor, {});
  }
  const auto* host = std::get_if<HostTensor>(&source);
  if (const auto* resident = std::get_if<DeviceTensor>(&destination)) {
    if (host != nullptr) return interpreter_.upload(host->bytes.span(), resident->buffer.range());
    return copy_runs(std::get<DeviceTensor>(source), resident->buffer.range());
  }
  const Bytes& bytes = std::get<HostTensor>(destination).bytes;
  const std::span written(const_cast<std::byte*>(bytes.data()), bytes.size());
  if (host == nullptr) return download_runs(std::get<DeviceTensor>(source), written);
  std::ranges::copy(host->bytes.span(), written.begin());
}

DeviceTensor Execution::result_of(const Port& port) {
  DeviceTensor result{port.type, std::vector<int64_t>(port.shape.size()), interpreter_.buffer(port.buffer), nullptr,
                      port.is_text};
  for (size_t axis = 0; axis < port.shape.size(); ++axis) result.shape[axis] = interpreter_.size_of(port.shape[axis]);
  std::optional<size_t> size = tensor_bytes(port.type, result.shape);
  if (const int axis = port.growth.axis; axis >= 0) {
    std::vector<int64_t> stored = result.shape;
    stored[axis] = static_cast<int64_t>(interpreter_.scalar(port.growth.capacity));
    if (stored[axis] > result.shape[axis]) {
      result.room = {axis, stored[axis]};
      size = tensor_bytes(port.type, stored);
    }
  }
  if (!size)
    device_error("output \"{}\" would be {}, which is too large", port.name, type_text(port.type, result.shape));
  if (*size > result.buffer.size) {
    internal_error("output \"{}\" is {} but has {} bytes", port.name, type_text(port.type, result.shape),
                   result.buffer.size);
  }
  result.buffer.size = *size;
  return result;
}

void Execution::deliver(const Port& port, const DeviceTensor& result, const Tensor& destination) {
  if (!std::ranges::equal(result.shape, shape_of(destination))) {
    user_error("the buffer for output \"{}\" is {}, and must be {}", port.name,
               type_text(port.type, shape_of(destination)), type_text(port.type, result.shape));
  }
  // Memory that was lent holds its own output by now.
  if (result.buffer.owner == Buffer::Owner::Lent) return;
  const auto* host = std::get_if<HostTensor>(&destination);
  if (host == nullptr) return copy_runs(result, std::get<DeviceTensor>(destination).buffer.range());
  download_runs(result, {const_cast<std::byte*>(host->bytes.data()), host->bytes.size()});
}

Tensor Execution::hand_over(DeviceTensor result, bool on_device) {
  if (on_device) {
    if (!can_give_away(result.buffer)) result.buffer = interpreter_.copy_of(result.buffer);
    result.device = code_.device;
    return result;
  }
  if (result.is_text) {
    const HostTensor padded{result.type, result.shape, download(result).bytes};
    return make_text(text_shape(padded), strings_of(padded));
  }
  const bool is_shared = result.buffer.host() != nullptr && !result.room && can_give_away(result.buffer);
  if (!is_shared) return download(result);
  const std::span<const std::byte> bytes(result.buffer.host(), result.buffer.size);
  return HostTensor{result.type, std::move(result.shape), Bytes(std::move(result.buffer.memory), bytes)};
}

std::vector<Tensor> Execution::collect(const RunOptions& options) {
  const std::vector<Port>& ports = function_->outputs;
  std::vector<Tensor> outputs;
  outputs.reserve(ports.size());
  for (const Port& port : ports) outputs.emplace_back(result_of(port));
  interpreter_.release_buffers();

  // A result that lies in another output's destination moves out before anything is written there.
  for (size_t place = 0; place < options.destinations.size(); ++place) {
    auto& result = std::get<DeviceTensor>(outputs[place]);
    if (result.buffer.owner != Buffer::Owner::Lent) continue;
    result.device = code_.device;
    const Tensor* destination = options.destinations[place];
    if (destination == nullptr || !is_same_memory(outputs[place], *destination))
      result.buffer = interpreter_.copy_of(result.buffer);
  }
  for (size_t place = 0; place < ports.size(); ++place) {
    DeviceTensor result = std::get<DeviceTensor>(std::move(outputs[place]));
    if (const Tensor* destination = destination_of(options, place)) {
      deliver(ports[place], result, *destination);
      outputs[place] = *destination;
    } else {
      outputs[place] = hand_over(std::move(result), options.outputs_on_device);
    }
  }
  return outputs;
}

}  // namespace isorun::runtime
