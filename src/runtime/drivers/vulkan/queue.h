#pragma once

#include "runtime/drivers/vulkan/memory.h"

namespace isorun::runtime::vulkan {

std::unique_ptr<Program> load_program(std::shared_ptr<const Context> context, std::shared_ptr<Allocator> allocator,
                                      const module::Code& code, const Target& target);

}  // namespace isorun::runtime::vulkan
