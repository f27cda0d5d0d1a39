#include "runtime/session/weights.h"

#include <algorithm>
#include <mutex>

#include "base/host_tensor.h"
#include "base/parallel.h"

namespace isorun::runtime {
namespace {

/// GPUs allow few allocations, and make each slowly, so weights share blocks of up to this size.
constexpr size_t kSlabBytes = size_t{128} << 20;
/// Suits every interface's rule for the offset of a binding.
constexpr size_t kAlignment = 256;
constexpr size_t kUploadPiece = size_t{8} << 20;

std::vector<bool> used_weights(const module::Module& module, const module::Executable& executable) {
  std::vector<bool> used(module.weights.size());
  for (const module::Variable& variable : module.variables) used[variable.initial] = true;
  for (const module::Function& function : executable.functions) {
    for (const module::Port& port : function.inputs) {
      if (port.default_weight >= 0) used[port.default_weight] = true;
    }
    for (const module::HostInstruction& instruction : function.body) {
      if (instruction.op == module::HostOp::Weight) used[instruction.a[1]] = true;
    }
  }
  return used;
}

/// Gives memory to the buffers at `places`, whose sizes are set.
void allocate_slabs(std::span<const size_t> places, std::vector<Buffer>& buffers, Device& device) {
  while (!places.empty()) {
    size_t count = 0;
    size_t bytes = 0;
    for (; count < places.size() && (count == 0 || bytes + buffers[places[count]].size <= kSlabBytes); ++count) {
      Buffer& buffer = buffers[places[count]];
      buffer.offset = bytes;
      bytes += (buffer.size + kAlignment - 1) / kAlignment * kAlignment;
    }
    const std::shared_ptr<Memory> slab = device.allocate(bytes);
    for (const size_t place : places.first(count)) buffers[place].memory = slab;
    places = places.subspan(count);
  }
}

void fill(const module::Weight& weight, const Buffer& buffer, Queue& queue, std::mutex& queue_mutex) {
  Bytes bytes = weight.bytes;
  if (weight.produce) {
    if (std::byte* host = buffer.memory->host()) return weight.produce({host + buffer.offset, buffer.size});
    const FreshBytes fresh(weight.size);
    weight.produce(fresh.writable);
    bytes = fresh.bytes;
  }
  const std::lock_guard lock(queue_mutex);
  for (size_t offset = 0; offset < bytes.size(); offset += kUploadPiece) {
    const Bytes piece = bytes.slice(offset, std::min(kUploadPiece, bytes.size() - offset));
    queue.upload(piece.span(), {buffer.memory.get(), buffer.offset + offset, piece.size()});
    piece.evict();
  }
}

}  // namespace

std::vector<Buffer> load_weights(const module::Module& module, const module::Executable& executable, Device& device,
                                 Queue& queue, int threads) {
  const std::vector<bool> used = used_weights(module, executable);
  std::vector<Buffer> buffers(module.weights.size());
  std::vector<size_t> to_fill;
  for (size_t place = 0; place < buffers.size(); ++place) {
    const module::Weight& weight = module.weights[place];
    if (!used[place] || weight.size == 0) continue;
    const bool can_lend = !weight.produce && reinterpret_cast<uintptr_t>(weight.bytes.data()) % 64 == 0;
    buffers[place] = {can_lend ? device.borrow(weight.bytes.span()) : nullptr, 0, weight.size, Buffer::Owner::Session};
    if (buffers[place].memory == nullptr) to_fill.push_back(place);
  }
  allocate_slabs(to_fill, buffers, device);

  // Only producing gains from threads: uploads go through the one queue.
  const bool produces = std::ranges::any_of(to_fill, [&](size_t place) { return bool(module.weights[place].produce); });
  std::mutex queue_mutex;
  parallel_for(to_fill.size(), produces ? threads : 1,
               [&](size_t i) { fill(module.weights[to_fill[i]], buffers[to_fill[i]], queue, queue_mutex); });
  queue.wait();
  return buffers;
}

}  // namespace isorun::runtime
