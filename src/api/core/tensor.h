#pragma once

#include <isorun/isorun.h>

#include <atomic>
#include <mutex>

#include "api/core/cuda_sharing.h"
#include "api/core/source_files.h"
#include "runtime/session/session.h"

namespace isorun::api {

class Variants;

/// What a session's handle and its outputs on the device keep alive.
struct Engine {
  runtime::Session session;
  /// Set on an NVIDIA GPU.
  std::shared_ptr<const CudaSharing> cuda;
  /// Set if the module serves only some shapes, and its model is at hand.
  std::shared_ptr<Variants> variants;
  SourceFiles sources;
};

/// The elements of a tensor, and where they lie.
struct Placed {
  /// A DeviceTensor in the caller's CUDA memory has no Device.
  runtime::Tensor value;
  std::string device = "cpu";
  /// Set for an output that is not in host memory.
  std::shared_ptr<Engine> engine;
  /// Whether other libraries know its address on a device.
  bool is_exposed = false;
  /// Whether it only refers to the caller's memory, and so keeps nothing alive.
  bool is_wrapped = false;

  HostTensor to_host() const;
  /// In the form that sessions on `target` take. Errors call it `role "name"`.
  runtime::Tensor admit_to(const std::shared_ptr<runtime::Device>& target, std::string_view role,
                           std::string_view name) &&;
};

isorun_type public_type(DType type, bool is_text);

}  // namespace isorun::api

/// Runs take const handles, so what they change is mutable.
struct isorun_tensor {
  isorun_tensor(isorun::api::Placed placed);
  ~isorun_tensor();

  /// Throws a UserError once the tensor has been donated, as the next does.
  isorun::api::Placed contents() const;
  /// Closes up any spare room first.
  isorun::api::Placed dense_contents() const;
  /// See isorun_tensor_string.
  std::string_view string(size_t index) const;
  /// See isorun_tensor_data.
  void* expose() const;
  /// Lets go of the elements, which a run now has.
  void give_up() const;
  /// Notes the queued run that writes it as a destination, or null.
  void set_writer(std::shared_ptr<isorun::runtime::Completion> writer) const;
  /// A number that no other handle has, while this one wraps the caller's memory and no run has changed it; else 0.
  uint64_t wrap_number() const { return wrap_number_.load(std::memory_order_relaxed); }

  const isorun::DType type;
  const bool is_text;
  const std::vector<int64_t> shape;
  const std::string device;

 private:
  // These two need the mutex.
  void require_kept() const;
  void close_up() const;

  mutable std::mutex mutex_;
  mutable std::atomic<uint64_t> wrap_number_;
  mutable isorun::api::Placed placed_;
  mutable bool is_given_up_ = false;
  /// Keeps alive what `expose` pointed to, though the elements are donated.
  mutable std::shared_ptr<isorun::runtime::Memory> exposed_block_;
  mutable isorun::Bytes donated_bytes_;
  /// Found when the first is asked for.
  mutable std::vector<std::string_view> strings_;
};
