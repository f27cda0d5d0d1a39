// The group is scheduled as if it were alone, with the enclosing kernel's positions as sizes that the host would pass.
// Each of its launches is then inlined: a loop stands for the grid, and values for the arguments.
#include "compiler/schedule/region.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/kernel/inline.h"
#include "compiler/schedule/generators.h"

namespace isorun::compiler::schedule {
namespace {

/// Far below the ids of size parameters.
constexpr int64_t kFirstPositionSymbol = -(int64_t{1} << 32);

/// Renames the group's buffers to places in `plan`, and gives the writer's buffer for each place.
std::vector<int> adopt_buffers(Writer& writer, Group& group, Plan& plan) {
  std::vector<int> outer;
  const auto place_of = [&](int buffer) {
    const auto found = std::ranges::find(outer, buffer);
    if (found != outer.end()) return static_cast<int>(found - outer.begin());
    plan.buffers.push_back(writer.describe(outer.emplace_back(buffer)));
    return static_cast<int>(outer.size()) - 1;
  };
  renumber_buffers(group, place_of);
  buffers_of(group) = plan.buffers;
  return outer;
}

/// Replaces each of the writer's Axes by a Symbol, and gives the way back.
ExprMap hide_positions(Group& group) {
  ExprSet own;
  for_each_axis(group, [&](Expr& axis) { own.insert(axis); });
  ExprMap symbols;
  ExprMap positions;
  for (const Expr& axis : collect(exprs_of(group), ExprKind::Axis)) {
    if (own.contains(axis)) continue;
    symbols[axis] = symbol(kFirstPositionSymbol - std::ssize(positions), axis.interval(), 0);
    positions[symbols[axis]] = axis;
  }
  change_exprs(group, [&](const Expr& e) { return substitute(e, symbols); });
  return positions;
}

/// Gives the writer a buffer for each that the generator added: a packing in its plan, or a temporary in its scratch.
void add_buffers(Writer& writer, const Plan& plan, std::vector<int>& outer) {
  for (size_t place = outer.size(); place < plan.buffers.size(); ++place) {
    const Buffer& buffer = plan.buffers[place];
    if (!buffer.constant) {
      outer.push_back(writer.add_memory(kernel::Space::Shared, buffer.type, *buffer.elements.as_int()));
      continue;
    }
    const Packing& packing = *std::ranges::find(plan.packings, static_cast<int>(place), &Packing::buffer);
    outer.push_back(
        writer.plan().add_packing(packing.axes, transform(packing.element, ExprKind::Load, [&](const Expr& e) {
                                    return load(outer[e.id()], e.type(), e.position(), e.predicate());
                                  })));
  }
}

void inline_launch(Writer& writer, const Launch& launch, const std::vector<int>& outer, ExprMap known) {
  std::vector<int> memories;
  auto buffer = launch.buffers.begin();
  for (kernel::Memory memory : launch.kernel.memories) {
    // What it would lie over is not next to it any more.
    memory.overlays = false;
    memories.push_back(memory.space == kernel::Space::Global ? writer.memory_of(outer[*buffer++])
                                                             : writer.ir().add_memory(memory));
  }
  writer.loop(substitute(launch.rounds, known), [&](const Expr& round) {
    known[launch_round()] = round;
    kernel::Values arguments;
    for (const Expr& argument : launch.arguments) arguments.push_back(writer.value(substitute(argument, known)));
    writer.loop(substitute(launch.groups, known), [&](const Expr& group_id) {
      kernel::inline_kernel(writer.ir(), launch.kernel, {writer.value(group_id), arguments, memories});
      if (writer.target().has_workgroups()) writer.barrier();
    });
  });
}

}  // namespace

bool write_region(Writer& writer, Group group) {
  Plan plan{.names = writer.plan().names};
  std::vector<int> outer = adopt_buffers(writer, group, plan);
  ExprMap positions = hide_positions(group);
  positions[thread_count()] = 1;
  verify(group);
  Target target = writer.target();
  target.max_threads = writer.ir().kernel().threads;
  add_launches(std::move(group), target, plan);

  const auto can_inline = [&](const Launch& launch) {
    return launch.kernel.threads == writer.ir().kernel().threads && launch.kernel.tensor_maps.empty();
  };
  const auto has_fixed_size = [](const Buffer& buffer) { return buffer.elements.is_constant(); };
  if (!std::ranges::all_of(plan.launches, can_inline) ||
      !std::ranges::all_of(std::span(plan.buffers).subspan(outer.size()), has_fixed_size))
    return false;
  add_buffers(writer, plan, outer);
  for (const Launch& launch : plan.launches) inline_launch(writer, launch, outer, positions);
  return true;
}

}  // namespace isorun::compiler::schedule
