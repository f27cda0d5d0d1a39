#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

/// What the cuda and hip devices share. HIP follows CUDA's driver API, so these calls differ only in name.
namespace isorun::runtime::streams {

using Result = int;
using Address = uint64_t;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNotReady = 600;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kUntimedEvent = 2;
inline constexpr unsigned kMappedToDevice = 2;

struct Api {
  /// Throws a DeviceError, "cannot `action`: why", unless `result` is success.
  void check(Result result, std::string_view action) const;

  /// "CUDA" or "HIP".
  std::string_view name;

  Result (*error_string)(Result, const char**) = nullptr;
  Result (*device_count)(int*) = nullptr;

  Result (*allocate)(Address*, size_t) = nullptr;
  Result (*free)(Address) = nullptr;
  Result (*allocate_pinned)(void**, size_t, unsigned flags) = nullptr;
  Result (*free_pinned)(void*) = nullptr;
  Result (*copy_to_device)(Address, const void*, size_t, Stream) = nullptr;
  Result (*copy_to_host)(void*, Address, size_t, Stream) = nullptr;
  Result (*copy_on_device)(Address to, Address from, size_t, Stream) = nullptr;

  Result (*module_unload)(Module) = nullptr;
  Result (*module_function)(Function*, Module, const char* name) = nullptr;
  Result (*launch)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, Stream, void** arguments, void** extra) = nullptr;

  Result (*stream_create)(Stream*, unsigned flags) = nullptr;
  Result (*stream_destroy)(Stream) = nullptr;
  /// A handle may pass to a new stream once its own is destroyed, but this number never does. It may be null.
  Result (*stream_identify)(Stream, unsigned long long*) = nullptr;
  Result (*stream_synchronize)(Stream) = nullptr;
  Result (*stream_wait)(Stream, Event, unsigned flags) = nullptr;
  Result (*event_record)(Event, Stream) = nullptr;
  Result (*event_query)(Event) = nullptr;
  Result (*event_synchronize)(Event) = nullptr;
  Result (*event_create)(Event*, unsigned flags) = nullptr;
  Result (*event_destroy)(Event) = nullptr;
  Result (*event_elapsed)(float* milliseconds, Event start, Event end) = nullptr;
};

/// One GPU. Calls go to whichever is current on their thread.
class Context {
 public:
  Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  virtual ~Context() = default;

  virtual const Api& api() const = 0;

  /// Makes the context current on this thread for a scope, and then restores the caller's.
  class Scope {
   public:
    explicit Scope(const Context& context) : context_(context), token_(context.enter()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (token_ != kNothingToRestore) context_.leave(token_);
    }

   private:
    const Context& context_;
    int token_;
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

 protected:
  static constexpr int kNothingToRestore = -1;

 private:
  /// Makes the context current, and gives what `leave` needs to undo that.
  virtual int enter() const noexcept = 0;
  virtual void leave(int token) const noexcept = 0;
};

}  // namespace isorun::runtime::streams
