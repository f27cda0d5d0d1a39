#pragma once

#include "runtime/drivers/streams/api.h"

/// The part of HIP that isorun calls, declared here so that building needs no ROCm.
namespace isorun::runtime::hip {

using streams::Result;

inline constexpr Result kNoDevice = 100;

/// hipDeviceProp_tR0600, which ROCm 6 and 7 share. The runs of members that isorun does not read are left as bytes.
struct Properties {
  char name[256];
  std::byte identity[32];
  size_t memory_bytes;
  size_t shared_bytes_per_block;
  std::byte block_limits[84];
  /// Pairs of compute units on RDNA.
  int multiprocessors;
  std::byte texture_and_bus_limits[224];
  int l2_bytes;
  std::byte abilities[540];
  /// "gfx90a:sramecc+:xnack-"
  char architecture[256];
  std::byte amd_abilities[56];
};

struct Api : streams::Api {
  /// Opens the library, or throws a DeviceError that says what is missing.
  Api();

  Result (*runtime_version)(int*) = nullptr;
  Result (*device_properties)(Properties*, int device) = nullptr;
  Result (*get_device)(int*) = nullptr;
  Result (*set_device)(int) = nullptr;
  Result (*module_load)(streams::Module*, const void* image) = nullptr;
};

/// HIP has a current device for each thread. Its imitation of CUDA's contexts does not restore that when one is popped.
class Context final : public streams::Context {
 public:
  Context(const Api& api, int device) : api_(api), device_(device) {}

  const Api& api() const override { return api_; }

 private:
  int enter() const noexcept override;
  void leave(int previous) const noexcept override { api_.set_device(previous); }

  Api api_;
  int device_;
};

}  // namespace isorun::runtime::hip
