#pragma once

#include "format/module/module.h"

namespace isorun::module {

/// The names of the entry points, each once.
std::vector<std::string> entry_names(const Executable& executable);

/// The most general specialization of an entry point, which has all its inputs. "" stands for the first entry point.
/// Throws a UserError that lists the entry points if there is none of that name.
const Function& general_specialization(const Executable& executable, std::string_view entry);

/// Whether some entry point may lack a specialization for shapes that its model takes.
bool serves_only_some_shapes(const Executable& executable);

/// The model's operator types that have a part which runs on the host, whatever the device. Sorted and distinct.
std::vector<std::string> host_operators(const Module& module);

/// The dimensions as a user sees them: for strings, without that of their bytes.
std::span<const Dimension> visible_shape(const Port& port);

/// "f32[batch,3,?,?]", "f32[...]" where the rank is open, or "f32[?,2] with the keys 0, 1"
std::string type_text(const Port& port);

/// `"x" f32[batch,3], "mask" bool[batch] (optional)`
std::string ports_text(const std::vector<Port>& ports);

/// The place of the port called `name`, or -1.
int find_port(const std::vector<Port>& ports, std::string_view name);

}  // namespace isorun::module
