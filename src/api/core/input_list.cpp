#include "api/core/input_list.h"

#include "api/core/status.h"

namespace isorun::api {
namespace {

Placed contents_of(const isorun_tensor& handle, const char* name) {
  try {
    return handle.contents();
  } catch (const UserError& error) {
    user_error("input \"{}\": {}", name, error.what());
  }
}

}  // namespace

InputList::~InputList() {
  for (size_t i = 0; i < list_.notes_.size(); ++i) {
    if (list_.notes_[i].wrap_number == 0) list_.inputs_[i].tensor = HostTensor();
  }
  list_.is_taken_.store(false, std::memory_order_release);
}

bool InputList::admit(const isorun_run& request, const std::shared_ptr<runtime::Device>& device) {
  const auto names = required(request.names, request.input_count, "names");
  const auto handles = required(request.inputs, request.input_count, "inputs");
  list_.notes_.reserve(names.size());
  list_.inputs_.resize(names.size());
  list_.notes_.resize(names.size());
  bool is_any_exposed = false;
  for (size_t i = 0; i < names.size(); ++i) {
    const char* name = required(names[i], "names");
    const isorun_tensor& handle = *required(handles[i], "inputs");
    runtime::Input& input = list_.inputs_[i];
    Shelf::Note& note = list_.notes_[i];
    if (input.name != name) input.name = name;
    input.is_donated = request.donated != nullptr && request.donated[i] != 0;
    const uint64_t wrap_number = input.is_donated ? 0 : handle.wrap_number();
    if (wrap_number == 0 || wrap_number != note.wrap_number) {
      Placed placed = contents_of(handle, name);
      const bool is_exposed = placed.is_exposed;
      input.tensor = std::move(placed).admit_to(device, "input", name);
      note = {wrap_number, is_exposed};
    }
    is_any_exposed |= note.is_exposed;
  }
  return is_any_exposed;
}

}  // namespace isorun::api
