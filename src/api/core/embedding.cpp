// The calls for a program that has graphs and memory of its own.
#include <algorithm>

#include "api/core/compiler.h"
#include "api/core/session.h"
#include "api/core/status.h"
#include "runtime/session/input_errors.h"

using namespace isorun;
using api::required;

namespace {

Bytes adopt(const isorun_part& part) {
  std::shared_ptr<void> owner;
  if (part.release != nullptr) owner.reset(const_cast<void*>(part.data), part.release);
  return {std::move(owner), {static_cast<const std::byte*>(part.data), part.size}};
}

std::vector<runtime::Tensor> admit_for_copy(const api::Engine& engine, std::span<const isorun_tensor* const> tensors,
                                            const char* role, bool& others_may_write) {
  std::vector<runtime::Tensor> admitted;
  for (const isorun_tensor* tensor : tensors) {
    api::Placed placed = required(tensor, role)->dense_contents();
    if (tensor->is_text) user_error("strings cannot be copied");
    others_may_write |= placed.is_exposed;
    admitted.push_back(placed.device == "cpu" ? placed.to_host()
                                              : std::move(placed).admit_to(engine.session.device(), "one of", role));
    if (tensor->device != "cpu" && std::holds_alternative<HostTensor>(admitted.back())) {
      user_error("one of \"{}\" is in another session's memory", role);
    }
  }
  return admitted;
}

}  // namespace

isorun_status isorun_model_from_parts(const void* bytes, size_t size, const char* path, const isorun_part* parts,
                                      size_t count, isorun_model** model) {
  return api::attempt([&] {
    std::vector<Bytes> adopted;
    for (const isorun_part& part : required(parts, count, "parts")) adopted.push_back(adopt(part));
    isorun_model made = {path != nullptr ? path : "model",
                         Bytes::copy_of(required(static_cast<const std::byte*>(bytes), size, "bytes"))};
    for (size_t i = 0; i < count; ++i) {
      required(static_cast<const std::byte*>(parts[i].data), parts[i].size, "data");
      made.parts[required(parts[i].location, "location")] = adopted[i];
    }
    if (path != nullptr) made.sources.add(path);
    required(model, "model");
    *model = new isorun_model(std::move(made));
  });
}

isorun_status isorun_model_check(const isorun_model* model, void (*refused)(void*, const char*, const char*),
                                 void* context) {
  return api::attempt([&] {
    if (required(model, "model")->module) return;
    model->require_unchanged();
    api::check(*model, [&](std::string_view node, std::string_view reason) {
      if (refused != nullptr) refused(context, std::string(node).c_str(), std::string(reason).c_str());
    });
  });
}

isorun_status isorun_session_output_shapes(isorun_session* session, const char* const* names,
                                           const isorun_tensor* const* inputs, size_t input_count,
                                           isorun_tensor** shapes, size_t output_count) {
  return api::attempt([&] {
    if (output_count != required(session, "session")->outputs.size()) {
      user_error("there is room for {} outputs, and the model has {}", output_count, session->outputs.size());
    }
    required(shapes, output_count, "shapes");
    required(names, input_count, "names");
    std::vector<runtime::Input> given;
    for (const isorun_tensor* input : required(inputs, input_count, "inputs")) {
      given.push_back({required(names[given.size()], "names"), required(input, "inputs")->contents().value});
    }
    runtime::OutputShapes found(output_count);
    try {
      found = session->engine->session.output_shapes(given, session->entry);
    } catch (const UserError&) {
      // The run says what is wrong with the inputs, or compiles for them.
    }
    std::vector<std::unique_ptr<isorun_tensor>> lists(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      if (!found[i]) continue;
      const std::span sizes(*found[i]);
      lists[i] = std::make_unique<isorun_tensor>(
          api::Placed{HostTensor{DType::I64, {std::ssize(sizes)}, Bytes::copy_of(std::as_bytes(sizes))}});
    }
    for (size_t i = 0; i < output_count; ++i) shapes[i] = lists[i].release();
  });
}

isorun_status isorun_session_allocate(isorun_session* session, size_t size, uint64_t* address, isorun_tensor** tensor) {
  return api::create(tensor, [&] {
    required(address, "address");
    const runtime::DeviceInfo& device = required(session, "session")->device();
    if (!device.target.has_workgroups()) user_error("{} has no memory of its own; wrap host memory", device.id);
    runtime::DeviceTensor block = session->engine->session.allocate(size);
    *address = session->engine->cuda != nullptr && size != 0 ? block.buffer.memory->address() : 0;
    return api::Placed{std::move(block), device.id, session->engine, session->engine->cuda != nullptr};
  });
}

isorun_status isorun_session_copy(isorun_session* session, const isorun_tensor* const* sources,
                                  const isorun_tensor* const* destinations, size_t count, void* stream) {
  return api::attempt([&] {
    api::Engine& engine = *required(session, "session")->engine;
    bool others_may_write = false;
    const auto from = admit_for_copy(engine, required(sources, count, "sources"), "sources", others_may_write);
    const auto to =
        admit_for_copy(engine, required(destinations, count, "destinations"), "destinations", others_may_write);
    for (size_t i = 0; i < count; ++i) {
      const size_t size = isorun_tensor_byte_size(sources[i]);
      const size_t room = isorun_tensor_byte_size(destinations[i]);
      if (size != room) user_error("{} bytes cannot be copied to a tensor of {}", size, room);
    }
    if (others_may_write && engine.cuda && stream == nullptr) engine.cuda->wait_for_inputs();
    engine.session.copy(from, to, reinterpret_cast<runtime::StreamHandle>(stream));
  });
}
