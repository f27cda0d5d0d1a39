#pragma once

#include <atomic>
#include <mutex>
#include <thread>
#include <variant>

#include "base/function_ref.h"
#include "base/host_tensor.h"
#include "runtime/device/host_function.h"
#include "runtime/session/buffer.h"
#include "runtime/session/profile.h"

namespace isorun::runtime {

class Interpreter;

/// A dense row-major tensor in a device's memory. Any session on that Device may use it, and it may outlive them all.
struct DeviceTensor {
  DType type = DType::F32;
  std::vector<int64_t> shape;
  Buffer buffer;
  std::shared_ptr<Device> device;
  /// As in HostTensor.
  bool is_text = false;
};

using Tensor = std::variant<HostTensor, DeviceTensor>;

struct Input {
  std::string name;
  /// It is only read, and only during the run. Host bytes that are aligned to 64 are used in place where the device
  /// can.
  Tensor tensor;
};

struct RunOptions {
  /// "" for the first entry point.
  std::string_view entry;
  /// Whether outputs are DeviceTensors rather than HostTensors.
  bool outputs_on_device = false;
  /// If set, each launch is timed, which slows the run.
  Profile* profile = nullptr;
  /// If set, is called between the trips of the model's loops and, on a device that computes on the caller's thread,
  /// between large launches. It may end the run by throwing.
  FunctionRef<void()> checkpoint;
};

struct SessionOptions {
  /// If not "", only code compiled for the profile of this name will do.
  std::string profile;
  /// How many threads may prepare weights.
  int threads = 1;
  /// Without it, a module that makes host calls is refused.
  HostFunctionTable host_functions = nullptr;
  /// For the random operators that have no seed of their own. Without it, one is drawn.
  std::optional<uint64_t> seed;
};

/// The executable that makes most use of a device. If there is none that it can run, a DeviceError says why.
const module::Executable& choose_executable(const module::Module& module, const DeviceInfo& device,
                                            std::string_view profile = "");

/// A module loaded on a device, with its variables. Any thread may use it; runs take turns.
class Session {
 public:
  /// `module` has passed module::verify, as one from a file has.
  Session(std::shared_ptr<const module::Module> module, std::shared_ptr<Device> device,
          const SessionOptions& options = {});
  ~Session();

  const module::Module& module() const { return *module_; }
  const module::Executable& executable() const { return executable_; }
  const std::shared_ptr<Device>& device() const { return device_; }

  /// Gives the outputs in the entry point's order, complete. Each has memory of its own, which no later run touches.
  /// A run that fails leaves the session, and its variables, as they were.
  std::vector<Tensor> run(std::span<const Input> inputs, const RunOptions& options = {});

  /// Gives the variables their initial values again.
  void reset();

  DeviceTensor to_device(const HostTensor& tensor);
  HostTensor to_host(const DeviceTensor& tensor);

  /// Whether this is the child of a fork and the device did not come along. Such a session refuses all work, and must
  /// be leaked: its destructor would wait for threads that only the parent has.
  bool is_lost_to_fork() const;

  /// The device memory held for inputs, outputs and intermediate tensors.
  size_t pooled_bytes();

 private:
  class Turn;

  const module::Function& select_specialization(std::span<const Input> inputs, std::string_view entry);
  bool bind_sizes(const module::Function& function, std::span<const Input> inputs);
  void bind_buffers(const module::Function& function);
  Buffer buffer_of(const Input& input);
  std::vector<Tensor> collect_outputs(const module::Function& function, bool on_device);
  Bytes download(const Buffer& buffer);

  std::shared_ptr<const module::Module> module_;
  std::shared_ptr<Device> device_;
  const module::Executable& executable_;
  std::mutex mutex_;
  /// The thread that holds `mutex_`.
  std::atomic<std::thread::id> user_;
  /// The process that made the session, and the last one to hold `mutex_`.
  int maker_process_;
  std::atomic<int> user_process_;
  std::unique_ptr<Interpreter> interpreter_;

  // Of the present run. They are members only so that their storage is reused.
  /// For each input of the specialization, what was given, or null.
  std::vector<const Input*> given_;
  /// Keeps borrowed memory alive until the queue is done with it.
  std::vector<std::shared_ptr<Memory>> borrowed_;
  std::vector<Buffer> results_;
};

}  // namespace isorun::runtime
