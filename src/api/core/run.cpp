// Runs: from the caller's handles to the runtime's tensors, and back.
#include <algorithm>

#include "api/core/session.h"
#include "api/core/status.h"
#include "api/core/variants.h"

using namespace isorun;
using api::required;
using runtime::DeviceTensor;

namespace {

class Run {
 public:
  Run(const isorun_session& session, const isorun_run& request)
      : session_(session), engine_(*session.engine), request_(request), list_(session.last_inputs) {}

  void execute(std::span<isorun_tensor*> outputs) {
    std::optional<runtime::TraceSpan> span;
    if (runtime::Trace* trace = session_.options.trace.get(); trace != nullptr && !trace->has_ended())
      span.emplace(*trace, runtime::TraceEvent{std::string(session_.entry), "run"});
    admit_destinations();
    others_may_write_ |= list_.admit(request_, engine_.session.device());
    inputs_ = list_.inputs();
    api::InterruptPoll poll(session_.options);
    const auto stop_if_asked = [&] {
      if (request_.should_stop != nullptr && request_.should_stop(request_.context) != 0) throw api::Interrupted();
    };
    const auto checkpoint = [&] {
      stop_if_asked();
      poll();
    };
    const auto on_start = [&] { give_up_donated(); };
    stop_if_asked();
    const runtime::RunOptions options = {.entry = session_.entry,
                                         .outputs_on_device = request_.on_device != 0,
                                         .checkpoint = checkpoint,
                                         .destinations = destination_places_,
                                         .on_start = on_start,
                                         .donates_variables = request_.donate_variables != 0,
                                         .stream = reinterpret_cast<runtime::StreamHandle>(request_.stream),
                                         .follows_default_stream = others_may_write_ && request_.stream == nullptr};
    const auto attempt = [&](const std::shared_ptr<api::Engine>& engine) {
      hand_over(engine->session.run(inputs_, options), engine, outputs);
    };
    try {
      attempt(session_.engine);
    } catch (const runtime::UnservedShapes&) {
      if (!engine_.variants) throw;
      engine_.variants->run(inputs_, attempt);
    }
  }

 private:
  void admit_destinations() {
    if (request_.destinations == nullptr) return;
    destinations_.reserve(session_.outputs.size());
    for (size_t i = 0; i < session_.outputs.size(); ++i) {
      const isorun_tensor* handle = request_.destinations[i];
      destination_places_.push_back(nullptr);
      if (handle == nullptr) continue;
      const std::string& name = session_.outputs[i].port->name;
      api::Placed placed = handle->dense_contents();
      others_may_write_ |= placed.is_exposed;
      destination_places_.back() = &destinations_.emplace_back(
          std::move(placed).admit_to(engine_.session.device(), "the buffer for output", name));
      if (handle->device != "cpu" && std::holds_alternative<HostTensor>(destinations_.back())) {
        user_error("the buffer for output \"{}\" is in another session's memory", name);
      }
    }
  }

  void give_up_donated() {
    const std::span destinations(request_.destinations, destination_places_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!inputs_[i].is_donated || std::ranges::count(destinations, request_.inputs[i]) != 0) continue;
      request_.inputs[i]->give_up();
      if (auto* resident = std::get_if<DeviceTensor>(&inputs_[i].tensor)) resident->buffer = {};
    }
  }

  api::Placed place(runtime::Tensor result, const std::shared_ptr<api::Engine>& engine) const {
    const auto* resident = std::get_if<DeviceTensor>(&result);
    if (resident == nullptr) return {std::move(result)};
    const DeviceKind kind = session_.device().target.kind;
    if (kind != DeviceKind::Cpu && kind != DeviceKind::Vm) return {std::move(result), session_.device().id, engine};
    return {resident->is_text ? runtime::host_view(*resident) : std::move(result)};
  }

  void hand_over(std::vector<runtime::Tensor> results, const std::shared_ptr<api::Engine>& engine,
                 std::span<isorun_tensor*> outputs) const {
    std::vector<std::unique_ptr<isorun_tensor>> handles(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (destination_places_.empty() || destination_places_[i] == nullptr) {
        handles[i] = std::make_unique<isorun_tensor>(place(std::move(results[i]), engine));
      } else if (const auto* resident = std::get_if<DeviceTensor>(&results[i])) {
        request_.destinations[i]->set_writer(resident->writer);
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = handles[i].release();
  }

  const isorun_session& session_;
  api::Engine& engine_;
  const isorun_run& request_;
  api::InputList list_;
  std::span<runtime::Input> inputs_;
  std::vector<runtime::Tensor> destinations_;
  std::vector<const runtime::Tensor*> destination_places_;
  bool others_may_write_ = false;
};

}  // namespace

isorun_status isorun_session_execute(isorun_session* session, const isorun_run* run, isorun_tensor** outputs,
                                     size_t output_count) {
  return api::attempt([&] {
    if (required(run, "run")->size != sizeof(isorun_run))
      user_error("the run's size is {}; set it to sizeof(isorun_run)", run->size);
    if (output_count != required(session, "session")->outputs.size()) {
      user_error("there is room for {} outputs, and the model has {}", output_count, session->outputs.size());
    }
    Run(*session, *run).execute(required(outputs, output_count, "outputs"));
  });
}

isorun_status isorun_session_run(isorun_session* session, const char* const* names, const isorun_tensor* const* inputs,
                                 size_t input_count, isorun_tensor** outputs, size_t output_count) {
  const isorun_run run = {.size = sizeof(run), .input_count = input_count, .names = names, .inputs = inputs};
  return isorun_session_execute(session, &run, outputs, output_count);
}

isorun_status isorun_session_run_on_device(isorun_session* session, const char* const* names,
                                           const isorun_tensor* const* inputs, size_t input_count,
                                           isorun_tensor** outputs, size_t output_count) {
  const isorun_run run = {
      .size = sizeof(run), .input_count = input_count, .names = names, .inputs = inputs, .on_device = 1};
  return isorun_session_execute(session, &run, outputs, output_count);
}
