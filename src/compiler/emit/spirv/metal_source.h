#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace isorun::compiler::emit::spirv {

/// A shader in the Metal Shading Language, by SPIRV-Cross. It is for reading: MoltenVK makes its own from the SPIR-V.
/// So where this build's copy of SPIRV-Cross fails, the result is an `#error` line with its reason.
std::string metal_source(std::span<const uint32_t> shader);

}  // namespace isorun::compiler::emit::spirv
