#include "compiler/emit/spirv/emit.h"

#include "base/parallel.h"
#include "compiler/emit/spirv/loop_probe.h"
#include "compiler/emit/spirv/metal_source.h"
#include "compiler/emit/spirv/shader.h"

namespace isorun::compiler::emit {

module::Code emit_spirv(std::span<const kernel::Kernel> kernels, const Target& target, const Options& options) {
  module::Code code;
  code.images.resize(kernels.size());
  code.kernels.resize(kernels.size());
  parallel_for(kernels.size(), options.threads, [&](size_t number) {
    const std::vector<uint32_t> words = spirv::write_shader(
        target.loop_budget > 0 ? spirv::with_loop_probe(kernels[number], target.loop_budget) : kernels[number], target);
    const Bytes& image = code.images[number] = Bytes::copy_of(std::as_bytes(std::span(words)));
    module::KernelInfo& info = code.kernels[number] = describe(kernels[number], number);
    info.image = static_cast<int32_t>(number);
    info.shared_bytes = lay_out_shared(kernels[number], 16).bytes;
    if (options.dump) options.dump(info.name + ".spv", {reinterpret_cast<const char*>(image.data()), image.size()});
    if (options.dump && target.kind == DeviceKind::Metal)
      options.dump(info.name + ".metal", spirv::metal_source(words));
    if (options.advance) options.advance(1);
  });
  return code;
}

}  // namespace isorun::compiler::emit
