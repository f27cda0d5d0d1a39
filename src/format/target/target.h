#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"

namespace isorun {

/// Module files store these numbers: add at the end only.
enum class DeviceKind : uint8_t { Cpu, Vm, Vulkan, Cuda, Hip, Metal, Sim };

inline constexpr int kDeviceKindCount = static_cast<int>(DeviceKind::Sim) + 1;

std::string_view to_string(DeviceKind kind);
std::optional<DeviceKind> parse_device_kind(std::string_view name);

/// Whether such a device is this process's own threads, and no GPU.
bool computes_in_process(DeviceKind kind);

/// Optional abilities that schedules and legalisation ask for. A CPU target's features also hold its instruction set
/// extensions, as LLVM spells them ("avx2"), and a driver may add names of its own.
namespace feature {
inline constexpr std::string_view kInt64 = "int64";           ///< Arithmetic on I64 and U64.
inline constexpr std::string_view kFloat64 = "float64";       ///< Arithmetic on F64.
inline constexpr std::string_view kFloat16 = "float16";       ///< F16 values, and casts between them and F32.
inline constexpr std::string_view kSmallInts = "small-ints";  ///< 8- and 16-bit values and memory access.
inline constexpr std::string_view kSubgroupShuffle = "subgroup-shuffle";
inline constexpr std::string_view kAsyncCopy = "async-copy";
inline constexpr std::string_view kWarpMatrix = "warp-matrix";  ///< MatrixLoad and MatrixMultiply.
/// Those two for F16 alone, by way of cooperative matrices that lie in registers as MatrixMultiply has its operands.
inline constexpr std::string_view kMatrixFragments = "matrix-fragments";
inline constexpr std::string_view kGridDependency = "grid-dependency";
}  // namespace feature

/// All that the compiler knows of a device. Plain data: a driver fills it in, or a named profile does.
struct Target {
  DeviceKind kind = DeviceKind::Cpu;
  /// The profile's name, or a short name for a queried device.
  std::string name;
  /// "x86-64", "sm_90", ...: the instruction set that the emitter writes.
  std::string architecture;
  /// What generated code may use, and so what a device must have to run it. Sorted.
  std::vector<std::string> features;

  /// The type that kernels compute positions in: I32 or I64.
  DType index_type = DType::I64;
  /// Streaming multiprocessors or their like, for cost models. On CPUs, whose code suits any thread count, it is 1, or
  /// 16 for a server.
  int compute_units = 1;
  /// The widest vector that is one register, or one memory access of a GPU thread.
  int vector_bytes = 16;

  // Targets without workgroups.
  int vector_registers = 16;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;

  // Targets with workgroups.
  /// Threads in a workgroup at most; 1 where there are no workgroups.
  int max_threads = 1;
  int subgroup_size = 1;
  int64_t shared_bytes = 0;
  /// How many loop iterations one thread may run in all; 0 for no limit.
  int64_t loop_budget = 0;

  bool has(std::string_view feature) const;
  bool has_workgroups() const { return max_threads > 1; }
  bool operator==(const Target&) const = default;
};

/// "cuda:sm_90"
std::string to_string(const Target& target);

}  // namespace isorun
