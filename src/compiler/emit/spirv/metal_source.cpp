#include "compiler/emit/spirv/metal_source.h"

#include <spirv_msl.hpp>

#include "base/format.h"

namespace isorun::compiler::emit::spirv {

std::string metal_source(std::span<const uint32_t> shader) {
  try {
    spirv_cross::CompilerMSL translator(shader.data(), shader.size());
    spirv_cross::CompilerMSL::Options options;
    // The version of macOS 13, where buffers gained device addresses.
    options.set_msl_version(3, 0);
    translator.set_msl_options(options);
    return translator.compile();
  } catch (const spirv_cross::CompilerError& error) {
    return format("#error SPIRV-Cross has no translation of this kernel: {}\n", error.what());
  }
}

}  // namespace isorun::compiler::emit::spirv
