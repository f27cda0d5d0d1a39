#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

/// The part of the CUDA driver API that isorun calls, declared here so that building needs no toolkit.
namespace isorun::runtime::cuda {

using Result = int;
using Address = uint64_t;
using ContextHandle = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using GraphNode = struct OpaqueGraphNode*;
using GraphExec = struct OpaqueGraphExec*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
inline constexpr unsigned kNonBlockingStream = 1;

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
  void** arguments = nullptr;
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

struct Api {
  /// Opens and initialises the driver, or throws a DeviceError that says what is missing.
  Api();

  /// Throws a DeviceError, "cannot `action`: why", unless `result` is success.
  void check(Result result, std::string_view action) const;
  int attribute(DeviceAttribute which, int device) const;

  /// 12030 for CUDA 12.3.
  int version = 0;

  Result (*error_string)(Result, const char**);
  Result (*device_count)(int*);
  Result (*device_get)(int*, int ordinal);
  Result (*device_name)(char*, int size, int device);
  Result (*device_attribute)(int*, DeviceAttribute, int device);
  Result (*device_memory)(size_t*, int device);

  Result (*context_retain)(ContextHandle*, int device);
  Result (*context_release)(int device);
  Result (*context_push)(ContextHandle);
  Result (*context_pop)(ContextHandle*);
  Result (*context_synchronize)();

  Result (*allocate)(Address*, size_t);
  Result (*free)(Address);
  Result (*allocate_pinned)(void**, size_t, unsigned flags);
  Result (*free_pinned)(void*);
  Result (*copy_to_device)(Address, const void*, size_t, Stream);
  Result (*copy_to_host)(void*, Address, size_t, Stream);
  Result (*copy_on_device)(Address to, Address from, size_t, Stream);

  Result (*module_load)(Module*, const void* image, unsigned options, JitOption*, void** values);
  Result (*module_unload)(Module);
  Result (*module_function)(Function*, Module, const char* name);
  Result (*function_set_attribute)(Function, FunctionAttribute, int);
  Result (*launch)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, Stream, void** arguments, void** extra);

  Result (*stream_create)(Stream*, unsigned flags);
  Result (*stream_destroy)(Stream);
  Result (*stream_synchronize)(Stream);
  Result (*event_create)(Event*, unsigned flags);
  Result (*event_destroy)(Event);
  Result (*event_elapsed)(float* milliseconds, Event start, Event end);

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
class Context {
 public:
  Context(const Api& api, int device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { api_.context_release(device_); }

  const Api& api() const { return api_; }
  int attribute(DeviceAttribute which) const { return api_.attribute(which, device_); }

  /// Makes the context current on this thread for a scope, and then restores the caller's.
  class Scope {
   public:
    explicit Scope(const Context& context)
        : api_(context.api_), pushed_(api_.context_push(context.handle_) == kSuccess) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      ContextHandle popped = nullptr;
      if (pushed_) api_.context_pop(&popped);
    }

   private:
    const Api& api_;
    bool pushed_;
  };

  /// Destroys a handle with its context current.
  template <typename Handle>
  struct Destroy {
    const Context* context = nullptr;
    Result (*destroy)(Handle) = nullptr;

    void operator()(Handle handle) const {
      const Scope scope(*context);
      destroy(handle);
    }
  };

  template <typename Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<Handle>>;

  /// The context must outlive the result.
  template <typename Handle>
  Owned<Handle> own(Handle handle, Result (*destroy)(Handle)) const {
    return Owned<Handle>(handle, {this, destroy});
  }

 private:
  Api api_;
  int device_;
  ContextHandle handle_ = nullptr;
};

}  // namespace isorun::runtime::cuda
