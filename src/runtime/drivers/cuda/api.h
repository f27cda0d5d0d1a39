#pragma once

#include "runtime/drivers/streams/api.h"

/// The part of the CUDA driver API that isorun calls, declared here so that building needs no toolkit.
namespace isorun::runtime::cuda {

using streams::Event;
using streams::Function;
using streams::Module;
using streams::Result;
using streams::Stream;

using ContextHandle = struct OpaqueContext*;
using Library = struct OpaqueLibrary*;
using Graph = struct OpaqueGraph*;
using GraphNode = struct OpaqueGraphNode*;
using GraphExec = struct OpaqueGraphExec*;

/// CU_STREAM_LEGACY.
inline constexpr uintptr_t kLegacyStream = 1;

enum class DeviceAttribute : int {
  Multiprocessors = 16,
  L2Bytes = 38,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  SharedBytesPerBlock = 97,
};

enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8, PreferredSharedCarveout = 9 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNodeParameters {
  Function function = nullptr;
  unsigned grid[3] = {1, 1, 1};
  unsigned block[3] = {1, 1, 1};
  unsigned shared_bytes = 0;
  void* const* arguments = nullptr;
  void** extra = nullptr;
  void* kernel = nullptr;
  ContextHandle context = nullptr;
};

/// CUgraphEdgeData.
struct EdgeData {
  uint8_t from_port = 0;
  uint8_t to_port = 0;
  uint8_t type = 0;
  uint8_t reserved[5] = {};
};

/// An edge along which a kernel may start once its predecessor has released it.
inline constexpr EdgeData kProgrammaticEdge = {.from_port = 1, .type = 1};

struct Api : streams::Api {
  /// Opens and initialises the driver, or throws a DeviceError that says what is missing.
  Api();

  int attribute(DeviceAttribute which, int device) const;

  /// 12030 for CUDA 12.3.
  int version = 0;

  Result (*device_get)(int*, int ordinal);
  Result (*device_name)(char*, int size, int device);
  Result (*device_attribute)(int*, DeviceAttribute, int device);
  Result (*device_memory)(size_t*, int device);

  Result (*context_retain)(ContextHandle*, int device);
  Result (*context_release)(int device);
  Result (*context_current)(ContextHandle*);
  Result (*context_push)(ContextHandle);
  Result (*context_pop)(ContextHandle*);
  Result (*context_synchronize)();
  /// Null before CUDA 12.5.
  Result (*context_record)(ContextHandle, Event);

  Result (*library_load)(Library*, const void* image, JitOption*, void** values, unsigned options, int* library_options,
                         void** library_values, unsigned library_option_count);
  /// That for the current context. It is unloaded with the library, and not by itself.
  Result (*library_module)(Module*, Library);
  Result (*library_unload)(Library);
  Result (*module_load)(Module*, const void* image, unsigned options, JitOption*, void** values);
  Result (*function_set_attribute)(Function, FunctionAttribute, int);

  /// After the box come its steps, and then the interleaving, swizzle, promotion to L2 and fill.
  Result (*encode_tiled)(void* map, int type, uint32_t rank, streams::Address, const uint64_t* sizes,
                         const uint64_t* strides, const uint32_t* box, const uint32_t* steps, int, int, int, int);
  Result (*encode_im2col)(void* map, int type, uint32_t rank, streams::Address, const uint64_t* sizes,
                          const uint64_t* strides, const int* lower, const int* upper, uint32_t channels,
                          uint32_t places, const uint32_t* steps, int, int, int, int);
  Result (*graph_create)(Graph*, unsigned flags);
  Result (*graph_destroy)(Graph);
  Result (*graph_add_kernel)(GraphNode*, Graph, const GraphNode* after, size_t count, const KernelNodeParameters*);
  Result (*graph_add_event)(GraphNode*, Graph, const GraphNode* after, size_t count, Event);
  /// Null before CUDA 12.3.
  Result (*graph_add_edges)(Graph, const GraphNode* from, const GraphNode* to, const EdgeData*, size_t count);
  Result (*graph_instantiate)(GraphExec*, Graph, unsigned long long flags);
  Result (*exec_set_kernel)(GraphExec, GraphNode, const KernelNodeParameters*);
  Result (*exec_launch)(GraphExec, Stream);
  Result (*exec_destroy)(GraphExec);
};

/// A device's primary context, which other CUDA libraries in the process share.
class Context final : public streams::Context {
 public:
  Context(const Api& api, int device);
  ~Context() override { api_.context_release(device_); }

  const Api& api() const override { return api_; }
  ContextHandle handle() const { return handle_; }
  int attribute(DeviceAttribute which) const { return api_.attribute(which, device_); }

 private:
  int enter() const noexcept override;
  void leave(int token) const noexcept override;

  Api api_;
  int device_;
  ContextHandle handle_ = nullptr;
};

}  // namespace isorun::runtime::cuda
