#pragma once

#include "runtime/drivers/cuda/api.h"
#include "runtime/drivers/streams/program.h"

namespace isorun::runtime::cuda {

using streams::Arguments;
using streams::Launch;

/// A module's PTX, compiled by the driver for one GPU.
class Program final : public streams::Program {
 public:
  /// `code` must outlive this.
  Program(std::shared_ptr<const Context> context, const module::Code& code);

  const Context& context() const { return *context_; }
  std::unique_ptr<Queue> create_queue() override;

 private:
  streams::LoadedImage load_module(const Bytes& text) const override;
  /// Null if the driver refuses.
  streams::LoadedImage load_as_library(const Bytes& text) const;
  void configure(Function function, const module::KernelInfo& kernel) const override;
  uint64_t most_groups(const module::KernelInfo&) const override { return INT32_MAX; }
  int64_t dynamic_shared_bytes(const module::KernelInfo& kernel, int64_t groups) const override;

  streams::EncodedTensorMap encode(const TensorMap& map, streams::Address buffer,
                                   std::span<const uint64_t> scalars) const override;

  std::shared_ptr<const Context> context_;
  int multiprocessors_;
  int most_shared_bytes_;
};

}  // namespace isorun::runtime::cuda
