#pragma once

#include <mutex>
#include "runtime/device/device.h"
#include "runtime/drivers/streams/api.h"

namespace isorun::runtime::streams {

/// The arguments of a batch as kernels receive them: for each dispatch, its group count, addresses and scalars.
using Arguments = std::vector<uint64_t>;

/// CUtensorMap.
struct alignas(128) EncodedTensorMap {
  uint64_t words[16];
};

/// One dispatch, ready for the driver.
struct Launch {
  Function function = nullptr;
  unsigned groups = 1;
  unsigned threads = 1;
  unsigned shared_bytes = 0;
  /// They point into the batch's Arguments, and then into `tensor_maps`.
  std::vector<void*> arguments;
  std::vector<EncodedTensorMap> tensor_maps;
};

/// It is unloaded with the last reference.
using LoadedImage = std::shared_ptr<OpaqueModule>;

/// A module's kernels on one GPU.
class Program : public runtime::Program {
 public:
  const module::Code& code() const { return code_; }

  /// Has the driver load, side by side, the images that `batch` is the first to need. Kernels for other sizes and for
  /// branches that are never taken so cost nothing.
  void load(const Batch& batch);
  /// Replaces `arguments` with those of `batch`.
  void gather(const Batch& batch, Arguments& arguments) const;
  /// Takes the run of Arguments of one launch of `kernel` off the front of `rest`.
  std::span<const uint64_t> take(int32_t kernel, std::span<const uint64_t>& rest) const;
  /// `words` is such a run, and must outlive the result.
  Launch prepare(int32_t kernel, std::span<const uint64_t> words) const;

 protected:
  /// `context` and `code` must outlive this.
  Program(const Context& context, const module::Code& code);

 private:
  /// Several threads may call these two at once, each with the context current.
  virtual LoadedImage load_module(const Bytes& image) const = 0;
  virtual void configure(Function, const module::KernelInfo&) const {}

  virtual uint64_t most_groups(const module::KernelInfo& kernel) const = 0;
  /// The shared memory that a launch asks for, beyond what the code itself declares.
  virtual int64_t dynamic_shared_bytes(const module::KernelInfo& kernel, int64_t groups) const = 0;

  virtual EncodedTensorMap encode(const TensorMap& map, Address buffer, std::span<const uint64_t> scalars) const;

  void load_image(size_t image);

  const Context& context_;
  const module::Code& code_;
  /// Held while images are looked for and loaded.
  std::mutex mutex_;
  std::vector<LoadedImage> modules_;
  std::vector<Function> functions_;
};

}  // namespace isorun::runtime::streams
