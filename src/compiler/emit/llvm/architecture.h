#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/kernel/ir.h"
#include "format/target/target.h"

namespace llvm {
class Module;
}

namespace isorun::compiler::emit {

/// All that differs between LLVM's back ends.
struct Architecture {
  std::string triple;
  std::string processor;
  /// Asked for whatever the Target's features are, as LLVM spells them: "+ptx80".
  std::string fixed_features;
  /// Whether an image is assembly text rather than an object file.
  bool textual = false;
  int64_t shared_alignment = kernel::kBufferAlignment;
  /// An image is closed once its kernels define this many values: enough to repay setting up a back end, and few enough
  /// to keep all threads busy.
  size_t values_per_image = 1500;

  /// Makes the back end known to LLVM. It may be called again, but by one thread at a time.
  void (*initialize)() = nullptr;
  void (*write_kernel)(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name,
                       const Target& target) = nullptr;
  /// Turns the back end's output into an image.
  void (*finish)(std::vector<std::byte>& image) = nullptr;
  /// If set, finished images are dumped too, with this extension.
  std::string_view image_extension;
};

Architecture x86_64_architecture();
Architecture aarch64_architecture();
Architecture riscv_architecture(int bits);
Architecture nvptx_architecture(const Target& target);
Architecture amdgpu_architecture(const Target& target);

}  // namespace isorun::compiler::emit
