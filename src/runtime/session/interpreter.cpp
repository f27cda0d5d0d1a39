#include "runtime/session/interpreter.h"

#include <algorithm>
#include <utility>

#include <bit>
#include "base/error.h"
#include "base/os/program.h"
#include "base/stopwatch.h"
#include "format/module/origins.h"
#include "runtime/device/trace.h"
#include "runtime/session/weights.h"

namespace isorun::runtime {
namespace {

using module::HostInstruction;
using module::HostOp;

constexpr size_t kMaxBatch = 4096;
/// Cutting a loop's launches between iterations makes its batches alike, so a GPU records one and replays it.
constexpr size_t kLoopBatch = 512;
/// Operations and bytes between checkpoints: some milliseconds of native code, and about a second of bytecode.
constexpr uint64_t kCheckpointWork = uint64_t{1} << 28;

/// Saturates, so that on a 32-bit machine too much stays too much.
size_t as_size(Bits bytes) { return static_cast<size_t>(std::min<Bits>(bytes, SIZE_MAX)); }

Bits coarsen(Bits value) {
  const Bits unit = std::max<Bits>(std::bit_floor(value) / 4, 1);
  return static_cast<int64_t>(value) < 0 ? value : (value + unit - 1) / unit * unit;
}

std::vector<std::string> node_names(const module::Module& module, const std::vector<int32_t>& origins) {
  std::vector<std::string> names;
  names.reserve(origins.size());
  for (const int32_t place : origins) names.push_back(module::origin_text(module.origins[place]));
  return names;
}

/// A GPU times its work by its own clock, so on its queue's track the work ends when this thread learns that it has.
void trace_on_queue(const LoadedCode& code, const Queue& queue, const TraceSpan& span, double seconds) {
  if (code.is_synchronous()) return;
  const double end = span.trace().now();
  const double start = std::max(span.start(), end - seconds);
  span.trace().add(span.event(), start, end - start, &queue, code.device->info().id);
}

/// While this thread is being traced, it also waits for the copy.
void queue_copy(const LoadedCode& code, Queue& queue, const char* name, size_t bytes, FunctionRef<void()> copy) {
  const TraceSpan* outer = TraceSpan::innermost();
  if (outer == nullptr) return copy();
  const TraceSpan span(outer->trace(), {.name = name, .category = "copy", .bytes = bytes});
  copy();
  queue.wait();
  trace_on_queue(code, queue, span, span.trace().now() - span.start());
}

}  // namespace

Interpreter::Interpreter(const LoadedCode& code)
    : code_(code), pool_(*code.device, [this] { drain(); }), queue_(code.program->create_queue()) {}

void Interpreter::enter(StreamHandle stream, bool has_company) {
  queue_->expect_company(has_company);
  queue_->use_stream(stream);
  // Taking a reference orders this thread after the one that lowered them.
  const auto idle =
      std::ranges::find_if(flags_, [](const auto& flags) { return std::shared_ptr(flags).use_count() == 2; });
  if (idle != flags_.end()) return std::swap(flags_.front(), *idle);
  flags_.insert(flags_.begin(), std::make_shared<FaultFlags>(code_.executable, *code_.device, *queue_));
}

void Interpreter::begin(const module::Function& function) {
  function_ = &function;
  scalars_ = function.scalars;
  buffers_.resize(function.buffer_count);
}

std::optional<Buffer> Interpreter::borrow(std::span<const std::byte> bytes, Buffer::Owner owner) {
  const bool is_aligned = owner == Buffer::Owner::Caller
                              ? is_aligned_for_kernels(bytes.data(), code_.executable.code.input_alignment)
                              : is_aligned_for_kernels(bytes.data());
  if (bytes.empty() || !is_aligned) return std::nullopt;
  const std::shared_ptr<Memory> memory = code_.device->borrow(bytes);
  if (memory == nullptr) return std::nullopt;
  kept_.push_back(memory);
  return Buffer{owner == Buffer::Owner::Lent ? lease(memory) : memory, 0, bytes.size(), owner};
}

void Interpreter::bind_host_input(int32_t index, std::span<const std::byte> bytes) {
  std::optional<Buffer> borrowed = borrow(bytes, Buffer::Owner::Caller);
  // A copy counts as the caller's too, so that all devices do the same work in place.
  buffers_[index] = borrowed ? std::move(*borrowed) : upload(bytes);
  buffers_[index].owner = Buffer::Owner::Caller;
  host_inputs_.emplace_back(index, bytes);
}

void Interpreter::offer(int32_t index, Buffer buffer) { offers_.emplace_back(index, std::move(buffer)); }

void Interpreter::keep(const Buffer& buffer) {
  if (buffer.memory != nullptr) kept_.push_back(buffer.memory->shared_from_this());
}

bool Interpreter::guard_holds() {
  for (const HostInstruction& instruction : function_->guard) compute(instruction);
  return scalars_[function_->applies] != 0;
}

void Interpreter::execute(std::span<Buffer> variables, Profile* profile, FunctionRef<void()> checkpoint) {
  profile_ = profile;
  if (profile != nullptr) profile->assign(function_->launches.size() + function_->host_calls.size(), {});

  const std::vector<HostInstruction>& body = function_->body;
  for (size_t next = 0; next < body.size();) {
    const HostInstruction& instruction = body[next++];
    const int32_t* a = instruction.a.data();
    switch (instruction.op) {
      case HostOp::Scalar:
      case HostOp::Move: compute(instruction); break;
      case HostOp::JumpUnless:
        if (scalars_[a[1]] != 0) break;
        [[fallthrough]];
      case HostOp::Jump:
        if (static_cast<size_t>(a[0]) < next) {
          if (batch_.dispatches.size() >= kLoopBatch) flush();
          if (checkpoint) checkpoint();
        }
        next = a[0];
        break;
      case HostOp::Check:
        if (scalars_[a[0]] == 0) fail_check(instruction);
        break;
      case HostOp::Allocate: allocate_into(a[0], as_size(scalars_[a[1]])); break;
      case HostOp::Slice: slice(instruction); break;
      case HostOp::Weight: buffers_[a[0]] = code_.weights[a[1]]; break;
      case HostOp::Share: buffers_[a[0]] = buffers_[a[1]]; break;
      case HostOp::Release: buffers_[a[0]] = {}; break;
      case HostOp::Take: take(a[0], a[1]); break;
      case HostOp::ReadVariable: buffers_[a[0]] = variables[a[1]]; break;
      case HostOp::MoveVariable: buffers_[a[0]] = std::exchange(variables[a[1]], {}); break;
      case HostOp::WriteVariable: {
        const Buffer& value = buffers_[a[1]];
        const bool is_callers = value.owner == Buffer::Owner::Caller || value.owner == Buffer::Owner::Lent;
        variables[a[0]] = is_callers ? copy_of(value) : value;
        break;
      }
      case HostOp::Launch:
        launch(a[0]);
        if (checkpoint && batch_work_ >= kCheckpointWork && code_.is_synchronous()) {
          flush();
          checkpoint();
        }
        break;
      case HostOp::Read: read(instruction); break;
      case HostOp::HostCall: call_host(a[0]); break;
      case HostOp::Flag: watch_flag(instruction); break;
      case HostOp::Grow: grow(instruction); break;
      case HostOp::StoreWords: store_words(instruction); break;
      case HostOp::Threads: scalars_[a[0]] = code_.device->threads(); break;
      case HostOp::Coarsen: scalars_[a[0]] = coarsen(scalars_[a[1]]); break;
    }
  }
  flush();
  if (profile != nullptr) std::erase_if(*profile, [](const LaunchProfile& entry) { return entry.calls == 0; });
  profile_ = nullptr;
}

void Interpreter::compute(const HostInstruction& instruction) {
  const std::vector<int32_t>& a = instruction.a;
  const auto operand = [&](size_t place) { return place < a.size() ? scalars_[a[place]] : 0; };
  Bits& result = scalars_[a[0]];
  // Most of a host program is sums of products of sizes.
  const bool is_size = instruction.type == DType::Index || instruction.type == DType::I64;
  if (instruction.op == HostOp::Move) {
    result = operand(1);
  } else if (is_size && instruction.scalar == ScalarOp::Add) {
    result = operand(1) + operand(2);
  } else if (is_size && instruction.scalar == ScalarOp::Mul) {
    result = operand(1) * operand(2);
  } else {
    result = apply(instruction.scalar, instruction.type, instruction.operand_type, operand(1), operand(2), operand(3));
  }
}

void Interpreter::fail_check(const HostInstruction& instruction) {
  // A fault that a kernel has found came first.
  check_flags();
  std::vector<std::string> values;
  for (const int32_t shown : std::span(instruction.a).subspan(2)) {
    values.push_back(std::to_string(static_cast<int64_t>(scalars_[shown])));
  }
  throw UserError(fill_in(function_->messages[instruction.a[1]], values));
}

void Interpreter::watch_flag(const HostInstruction& instruction) {
  const std::vector<int32_t>& a = instruction.a;
  shown_.clear();
  for (const int32_t shown : std::span(a).subspan(3)) shown_.push_back(static_cast<int64_t>(scalars_[shown]));
  buffers_[a[0]] = flags_.front()->watch(a[1], function_->messages[a[2]], shown_);
}

void Interpreter::check_flags() {
  if (!flags_.front()->is_watching()) return;
  drain();
  if (const std::optional<std::string> fault = flags_.front()->find_fault(queue_.get())) throw UserError(*fault);
}

void Interpreter::allocate_into(int32_t index, size_t bytes) {
  // Emptied first, so that the block it held can be used again.
  buffers_[index] = {};
  const auto offer = std::ranges::find(offers_, index, &decltype(offers_)::value_type::first);
  const bool is_offered = offer != offers_.end() && offer->second.size == bytes;
  buffers_[index] = is_offered ? std::exchange(offer->second, {}) : pool_.allocate(bytes);
}

void Interpreter::slice(const HostInstruction& instruction) {
  const std::vector<int32_t>& a = instruction.a;
  const Buffer& whole = buffers_[a[1]];
  const Bits offset = scalars_[a[2]];
  const Bits size = scalars_[a[3]];
  if (size > 0 && (offset > whole.size || size > whole.size - offset)) {
    internal_error("a slice of {} bytes at {} leaves its buffer of {}", static_cast<int64_t>(size),
                   static_cast<int64_t>(offset), whole.size);
  }
  buffers_[a[0]] =
      size == 0 ? Buffer{} : Buffer{whole.memory, whole.offset + as_size(offset), as_size(size), whole.owner};
}

void Interpreter::take(int32_t destination, int32_t source) {
  Buffer taken = std::exchange(buffers_[source], {});
  buffers_[destination] = {};
  buffers_[destination] = taken.is_writable() ? std::move(taken) : copy_of(taken);
}

void Interpreter::grow(const HostInstruction& instruction) {
  // The pool would hold on to each block that a cache has outgrown.
  constexpr size_t kLeastApart = size_t{256} << 10;
  const std::vector<int32_t>& a = instruction.a;
  const size_t bytes = as_size(scalars_[a[3]]);
  const bool is_in_place = scalars_[a[4]] != 0 && buffers_[a[2]].size >= bytes && buffers_[a[2]].is_writable();
  scalars_[a[0]] = is_in_place ? 0 : 1;
  if (is_in_place) {
    buffers_[a[1]] = buffers_[a[2]];
  } else if (scalars_[a[5]] == 0 || bytes < kLeastApart) {
    allocate_into(a[1], bytes);
  } else {
    // All the caches of a model grow in one run. Each old one goes before the next new one comes.
    if (code_.is_synchronous()) {
      drain();
      std::erase_if(kept_, [](const std::shared_ptr<Memory>& block) { return block.use_count() == 1; });
    }
    keep(buffers_[a[1]] = pool_.allocate_apart(bytes));
  }
}

void Interpreter::store_words(const HostInstruction& instruction) {
  words_.clear();
  for (const int32_t index : std::span(instruction.a).subspan(1))
    words_.push_back(static_cast<uint32_t>(scalars_[index]));
  buffers_[instruction.a[0]] = {};
  buffers_[instruction.a[0]] = upload(std::as_bytes(std::span(words_)));
}

void Interpreter::launch(int32_t index) {
  const module::Launch& launch = function_->launches[index];
  const auto groups = static_cast<int64_t>(scalars_[launch.groups]);
  if (groups <= 0) return;
  batch_.dispatches.push_back({launch.kernel, static_cast<uint32_t>(batch_.buffers.size()),
                               static_cast<uint32_t>(batch_.scalars.size()), groups});
  // Written in place, since a range that passes through the stack stalls the processor.
  for (const int32_t buffer : launch.buffers) {
    const Buffer& argument = buffers_[buffer];
    Range& range = batch_.buffers.emplace_back();
    range.memory = argument.memory.get();
    range.offset = argument.offset;
    range.size = argument.size;
  }
  for (const int32_t scalar : launch.scalars) batch_.scalars.push_back(scalars_[scalar]);
  batch_work_ += scalars_[launch.flops] + scalars_[launch.bytes];
  if (profile_ != nullptr) {
    LaunchProfile& entry = (*profile_)[index];
    entry.launch = &launch;
    entry.kernel = &code_.executable.code.kernels[launch.kernel];
    entry.calls += 1;
    entry.groups += groups;
    entry.flops += static_cast<double>(static_cast<int64_t>(scalars_[launch.flops]));
    entry.bytes += static_cast<double>(static_cast<int64_t>(scalars_[launch.bytes]));
    profiled_launches_.push_back(index);
  }
  // A profile has its own use for the batch's times.
  if (const TraceSpan* outer = TraceSpan::innermost(); outer != nullptr && profile_ == nullptr) {
    const TraceSpan span(outer->trace(),
                         {code_.executable.code.kernels[launch.kernel].name, "kernel",
                          node_names(*code_.module, launch.origins), scalars_[launch.bytes], scalars_[launch.flops]});
    busy_ = true;
    trace_on_queue(code_, *queue_, span, queue_->profile(batch_).back());
    clear_batch();
  }
  if (batch_.dispatches.size() >= kMaxBatch) flush();
}

void Interpreter::read(const HostInstruction& instruction) {
  const Buffer& source = buffers_[instruction.a[1]];
  const Bits element = scalars_[instruction.a[2]];
  const size_t size = byte_size(instruction.type);
  if (element >= source.size / size)
    internal_error("a read of element {} leaves its buffer of {} bytes", element, source.size);
  for (const auto& [index, input] : host_inputs_) {
    if (index != instruction.a[1]) continue;
    scalars_[instruction.a[0]] = load_scalar(instruction.type, input.data() + as_size(element) * size);
    return;
  }
  std::byte bytes[sizeof(Bits)];
  download({source.memory.get(), source.offset + as_size(element) * size, size}, {bytes, size});
  check_flags();
  scalars_[instruction.a[0]] = load_scalar(instruction.type, bytes);
}

void Interpreter::call_host(int32_t index) {
  const module::HostCall& call = function_->host_calls[index];
  std::vector<HostTensor> operands;
  for (const module::Port& port : call.operands) operands.push_back(download_operand(port));
  check_flags();
  std::optional<TraceSpan> span;
  if (const TraceSpan* outer = TraceSpan::innermost())
    span.emplace(outer->trace(), TraceEvent{call.function, "host call", node_names(*code_.module, call.origins)});
  const Stopwatch stopwatch;
  const std::vector<HostTensor> results = code_.host_calls.run(call, operands);
  span.reset();
  if (profile_ != nullptr) {
    LaunchProfile& entry = (*profile_)[function_->launches.size() + index];
    entry.host_call = &call;
    entry.calls += 1;
    entry.seconds += stopwatch.seconds();
  }
  if (results.size() != call.results.size()) internal_error("{} gave {} results", call.function, results.size());
  for (size_t i = 0; i < results.size(); ++i) upload_result(call, call.results[i], results[i]);
}

HostTensor Interpreter::download_operand(const module::Port& port) {
  HostTensor operand{port.type};
  for (const module::Dimension& dimension : port.shape) operand.shape.push_back(size_of(dimension));
  const Buffer& source = buffers_[port.buffer];
  const std::optional<size_t> size = tensor_bytes(port.type, operand.shape);
  if (!size || *size > source.size) {
    internal_error("an operand is {} but has {} bytes", type_text(port.type, operand.shape), source.size);
  }
  const FreshBytes fresh(*size);
  download({source.memory.get(), source.offset, *size}, fresh.writable);
  operand.bytes = fresh.bytes;
  return operand;
}

void Interpreter::upload_result(const module::HostCall& call, const module::Port& port, const HostTensor& result) {
  bool fits = result.type == port.type && result.shape.size() == port.shape.size();
  for (size_t axis = 0; fits && axis < port.shape.size(); ++axis) {
    const module::Dimension& dimension = port.shape[axis];
    if (std::ranges::count(call.sizes, dimension.scalar) > 0) scalars_[dimension.scalar] = result.shape[axis];
    fits = size_of(dimension) == result.shape[axis];
  }
  if (!fits) internal_error("{} gave an unexpected {}", call.function, type_text(result.type, result.shape));
  buffers_[port.buffer] = {};
  buffers_[port.buffer] = upload(result.bytes.span());
}

Buffer Interpreter::upload(std::span<const std::byte> bytes) {
  Buffer buffer = pool_.allocate(bytes.size());
  upload(bytes, buffer.range());
  return buffer;
}

void Interpreter::upload(std::span<const std::byte> bytes, const Range& destination) {
  if (bytes.empty()) return;
  flush();
  busy_ = true;
  queue_copy(code_, *queue_, "upload", bytes.size(), [&] { queue_->upload(bytes, destination); });
}

void Interpreter::download(const Range& source, std::span<std::byte> destination) {
  if (destination.empty()) return;
  flush();
  queue_copy(code_, *queue_, "download", destination.size(), [&] { queue_->download(source, destination); });
}

void Interpreter::copy(const Range& source, const Range& destination) {
  if (source.size == 0) return;
  flush();
  busy_ = true;
  queue_copy(code_, *queue_, "copy", source.size, [&] { queue_->copy(source, destination); });
}

Buffer Interpreter::copy_of(const Buffer& source) {
  Buffer result = pool_.allocate(source.size);
  copy(source.range(), result.range());
  return result;
}

void Interpreter::flush() {
  if (batch_.dispatches.empty()) return;
  busy_ = true;
  if (profile_ == nullptr) {
    queue_->submit(batch_);
  } else {
    const std::vector<double> seconds = queue_->profile(batch_);
    for (size_t i = 0; i < profiled_launches_.size(); ++i) (*profile_)[profiled_launches_[i]].seconds += seconds.at(i);
  }
  clear_batch();
}

void Interpreter::clear_batch() {
  batch_.dispatches.clear();
  batch_.buffers.clear();
  batch_.scalars.clear();
  batch_work_ = 0;
  profiled_launches_.clear();
}

void Interpreter::drain() {
  flush();
  if (std::exchange(busy_, false)) queue_->wait();
}

void Interpreter::release_buffers() {
  buffers_.clear();
  host_inputs_.clear();
  offers_.clear();
}

void Interpreter::finish() {
  drain();
  check_flags();
  kept_.clear();
  pool_.end_run();
}

std::shared_ptr<Completion> Interpreter::leave() {
  flush();
  pool_.end_run();
  std::shared_ptr<const Fence> fence = queue_->mark();
  if (fence == nullptr) {
    drain();
    check_flags();
    kept_.clear();
    return nullptr;
  }
  return std::make_shared<Completion>(*queue_, std::move(fence), std::exchange(kept_, {}),
                                      flags_.front()->is_watching() ? flags_.front() : nullptr);
}

void Interpreter::abandon() noexcept {
  clear_batch();
  profile_ = nullptr;
  try {
    drain();
    flags_.front()->lower_all(queue_.get());
    queue_->use_stream(0);
  } catch (const std::exception&) {
    // The failure that ended the run is the one to report.
  }
  release_buffers();
  kept_.clear();
}

}  // namespace isorun::runtime
