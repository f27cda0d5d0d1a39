#include "runtime/session/loaded_module.h"

#include <algorithm>

#include "base/format.h"
#include "format/target/compatibility.h"
#include "runtime/session/parameters.h"
#include "runtime/session/weights.h"

namespace isorun::runtime {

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

LoadedModule::LoadedModule(const std::shared_ptr<const module::Module>& module, const std::shared_ptr<Device>& device,
                           const SessionOptions& options)
    : free_at_end_{device},
      code_(module, choose_executable(*module, device->info(), options.profile), device, options.host_functions) {
  with_execution(0, [&](Execution& execution) {
    BoundParameters bound = bind_parameters(code_, options.weights, execution);
    load_weights(code_, bound.tensors, execution.interpreter(), options.threads, options.progress);
    bound_weights_ = std::move(bound.taken);
  });
}

/// An execution that last ran on another stream may still have work there, which this run would have to follow.
std::unique_ptr<Execution> LoadedModule::acquire(StreamHandle stream) {
  constexpr size_t kMostIdleStreams = 8;
  std::unique_ptr<Execution> execution;
  if (const std::lock_guard lock(turn_); !idle_.empty()) {
    const auto last_on = [&](StreamHandle wanted) {
      const auto found = std::ranges::find(idle_.rbegin(), idle_.rend(), wanted, &Idle::stream);
      return found == idle_.rend() ? idle_.end() : std::prev(found.base());
    };
    auto chosen = last_on(stream);
    if (chosen == idle_.end()) chosen = last_on(0);
    if (chosen == idle_.end() && idle_.size() >= kMostIdleStreams) chosen = idle_.begin();
    if (chosen != idle_.end()) {
      execution = std::move(chosen->execution);
      idle_.erase(chosen);
    }
  }
  return execution ? std::move(execution) : std::make_unique<Execution>(code_);
}

void LoadedModule::with_execution(StreamHandle stream, FunctionRef<void(Execution&)> work) {
  if (is_lost_to_fork()) {
    device_error(
        "a session on {} cannot be used after a fork; start the process another way, such as multiprocessing's "
        "\"spawn\", or make the first session in it",
        code_.device->info().id);
  }
  std::unique_ptr<Execution> execution = acquire(stream);
  const auto release = [&] {
    const std::lock_guard lock(turn_);
    idle_.push_back({std::move(execution), stream});
  };
  struct Counted {
    std::atomic<int>& count;
    bool has_company = count++ > 0;
    ~Counted() { --count; }
  };
  const Counted counted{in_flight_};
  execution->interpreter().enter(stream, counted.has_company);
  try {
    work(*execution);
  } catch (...) {
    execution->interpreter().abandon();
    release();
    throw;
  }
  release();
}

size_t LoadedModule::pooled_bytes() {
  const std::lock_guard lock(turn_);
  size_t bytes = 0;
  for (const Idle& idle : idle_) bytes += idle.execution->interpreter().pooled_bytes();
  return bytes;
}

}  // namespace isorun::runtime
