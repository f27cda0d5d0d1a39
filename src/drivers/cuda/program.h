#pragma once

#include "drivers/cuda/api.h"
#include "runtime/device.h"

namespace isorun::runtime::cuda {

/// The arguments of a batch as kernels receive them: for each dispatch, its group count, addresses and scalars.
using Arguments = std::vector<uint64_t>;

/// One dispatch, ready for the driver.
class Launch {
 public:
  /// `words` is the dispatch's run of Arguments, and must outlive this.
  Launch(Function function, const module::KernelInfo& kernel, int64_t shared_bytes, std::span<const uint64_t> words);
  Launch(Launch&&) = default;

  const KernelNodeParameters& parameters() const { return parameters_; }

 private:
  std::vector<void*> pointers_;
  KernelNodeParameters parameters_;
};

/// A module's kernels, compiled by the driver for one GPU.
class Program {
 public:
  /// `context` and `code` must outlive this.
  Program(const Context& context, const module::Code& code);

  const Context& context() const { return context_; }
  const module::Code& code() const { return code_; }

  /// Has the driver compile, side by side, the images that `batch` is the first to need. Kernels for other sizes and
  /// for branches that are never taken so cost nothing.
  void load(const Batch& batch);
  /// Replaces `arguments` with those of `batch`.
  void gather(const Batch& batch, Arguments& arguments) const;
  /// Takes the run of Arguments of one launch of `kernel` off the front of `rest`.
  std::span<const uint64_t> take(int32_t kernel, std::span<const uint64_t>& rest) const;
  Launch prepare(int32_t kernel, std::span<const uint64_t> words) const;

 private:
  void load_image(size_t image);
  int64_t shared_bytes_for(const module::KernelInfo& kernel, int64_t groups) const;

  const Context& context_;
  const module::Code& code_;
  int multiprocessors_;
  int most_shared_bytes_;
  std::vector<Context::Owned<Module>> modules_;
  std::vector<Function> functions_;
};

}  // namespace isorun::runtime::cuda
