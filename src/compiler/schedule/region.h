#pragma once

#include "compiler/schedule/writer.h"

namespace isorun::compiler::schedule {

/// Lets any generator write into a region of a kernel that another began: computes `group` here and now, in the
/// writer's present group of threads. This is how a producer can run into a task's scratch, just before its consumer.
///
/// The group's Loads and stores name buffers as the writer does, its own memories included, so `group.buffers` is
/// ignored. Its expressions, but not its extents, may use the writer's Axes, which say where the region lies.
///
/// Gives false, having written nothing, if the generator needs temporaries of dynamic size, tensor maps or other
/// threads than the writer has. With workgroups, all threads must get here together, and a barrier follows.
[[nodiscard]] bool write_region(Writer& writer, Group group);

}  // namespace isorun::compiler::schedule
