// What a tensor's handle holds, and how runs change that. tensor.cpp has the C functions.
#include "api/core/tensor.h"
#include "base/error.h"
#include "base/text.h"

using namespace isorun;
using api::Placed;
using runtime::DeviceTensor;

namespace {

uint64_t next_wrap_number() {
  static std::atomic<uint64_t> count = 0;
  return count.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace

HostTensor Placed::to_host() const {
  const auto* remote = std::get_if<DeviceTensor>(&value);
  if (remote == nullptr) return std::get<HostTensor>(value);
  if (device == "cpu") return runtime::host_view(*remote);
  if (!engine) user_error("a tensor that wraps memory on {} cannot be copied to the host", device);
  if (is_exposed) engine->cuda->wait_for_inputs();
  return engine->session.to_host(*remote);
}

runtime::Tensor Placed::admit_to(const std::shared_ptr<runtime::Device>& target, std::string_view role,
                                 std::string_view name) && {
  auto* resident = std::get_if<DeviceTensor>(&value);
  if (resident == nullptr || resident->device == target) return std::move(value);
  const runtime::DeviceInfo& info = target->info();
  if (device != "cpu" && device != info.id) {
    user_error("{} \"{}\" is on {}, and the session is on {}; copy it to the host first", role, name, device, info.id);
  }
  // What the caller wrapped on an NVIDIA GPU lies in the primary context too. Each session on sim has its own memory.
  const DeviceKind kind = info.target.kind;
  if (device == "cpu" ? kind != DeviceKind::Cpu && kind != DeviceKind::Vm : kind != DeviceKind::Cuda) return to_host();
  resident->device = target;
  return std::move(value);
}

isorun_tensor::isorun_tensor(Placed placed)
    : type(runtime::type_of(placed.value)),
      is_text(runtime::is_text(placed.value)),
      shape(runtime::shape_of(placed.value).begin(), runtime::shape_of(placed.value).end()),
      device(placed.device),
      wrap_number_(placed.is_wrapped ? next_wrap_number() : 0),
      placed_(std::move(placed)) {}

isorun_tensor::~isorun_tensor() {
  if (exposed_block_ && placed_.engine) placed_.engine->cuda->protect_from_reuse(*exposed_block_);
}

void isorun_tensor::require_kept() const {
  if (is_given_up_) user_error("the tensor has been donated to a run; use that run's output");
}

void isorun_tensor::close_up() const {
  require_kept();
  const auto* resident = std::get_if<DeviceTensor>(&placed_.value);
  if (resident == nullptr || !resident->room) return;
  placed_.value =
      placed_.engine ? runtime::Tensor(placed_.engine->session.make_dense(*resident)) : runtime::host_view(*resident);
}

Placed isorun_tensor::contents() const {
  const std::lock_guard lock(mutex_);
  require_kept();
  return placed_;
}

Placed isorun_tensor::dense_contents() const {
  const std::lock_guard lock(mutex_);
  close_up();
  return placed_;
}

std::string_view isorun_tensor::string(size_t index) const {
  const std::lock_guard lock(mutex_);
  require_kept();
  const auto* host = std::get_if<HostTensor>(&placed_.value);
  if (host == nullptr || !is_text) user_error("the tensor does not hold strings in host memory");
  if (strings_.empty()) strings_ = strings_of(*host);
  if (index >= strings_.size()) user_error("{} has no string {}", type_text(*host), index);
  return strings_[index];
}

void* isorun_tensor::expose() const {
  const std::lock_guard lock(mutex_);
  if (is_text || (placed_.engine && !placed_.engine->cuda)) return nullptr;
  close_up();
  if (const auto* host = std::get_if<HostTensor>(&placed_.value)) return const_cast<std::byte*>(host->bytes.data());
  const runtime::Buffer& buffer = std::get<DeviceTensor>(placed_.value).buffer;
  if (!buffer.memory) return nullptr;
  exposed_block_ = buffer.memory->shared_from_this();
  placed_.is_exposed = device != "cpu";
  return reinterpret_cast<void*>(buffer.memory->address() + buffer.offset);
}

void isorun_tensor::give_up() const {
  const std::lock_guard lock(mutex_);
  is_given_up_ = true;
  wrap_number_ = 0;
  if (const auto* host = std::get_if<HostTensor>(&placed_.value); host != nullptr && !host->bytes.empty())
    donated_bytes_ = host->bytes;
  placed_.value = HostTensor();
}

void isorun_tensor::set_writer(std::shared_ptr<runtime::Completion> writer) const {
  const std::lock_guard lock(mutex_);
  if (writer != nullptr) wrap_number_ = 0;
  if (auto* resident = std::get_if<DeviceTensor>(&placed_.value)) resident->writer = std::move(writer);
}
