#include "kernel.h"

#include <algorithm>
#include <unordered_map>

namespace isorun::ort {
namespace {

constexpr uintptr_t kAlignment = 64;

std::vector<size_t> places_among(const std::vector<Ort::ConstValueInfo>& all,
                                 const std::vector<Ort::ConstValueInfo>& values, size_t port_count) {
  if (values.size() != port_count) refuse("the compiled module has other inputs or outputs than its node");
  std::unordered_map<std::string, size_t> by_name;
  for (size_t place = 0; place < all.size(); ++place) by_name.emplace(all[place].GetName(), place);
  std::vector<size_t> places;
  for (const Ort::ConstValueInfo value : values) {
    const auto found = by_name.find(value.GetName());
    if (found == by_name.end()) refuse("nothing gives or reads \"" + value.GetName() + "\" of the compiled module");
    places.push_back(found->second);
  }
  return places;
}

/// Whether a run may write an output where it lies. If the user has bound it to the very memory of an input, as for a
/// decoder's cache, that input is donated.
bool can_write_in_place(const Elements& output, const std::vector<Elements>& given, std::vector<Input>& inputs) {
  if (output.size == 0) return false;
  const auto overlaps = [&](const Elements& input) { return input.overlaps(output); };
  const auto first = std::ranges::find_if(given, overlaps);
  if (first == given.end()) return true;
  const bool is_same = first->address == output.address && first->size == output.size &&
                       output.address % kAlignment == 0 && std::none_of(first + 1, given.end(), overlaps);
  return inputs[first - given.begin()].is_donated = is_same;
}

}  // namespace

Kernel::Kernel(Session session, const Subgraph& subgraph, Ort::ConstNode fused, DeviceMemory* memory)
    : OrtNodeComputeInfo{},
      session_(std::move(session)),
      memory_(memory),
      input_places_(places_among(fused.GetInputs(), subgraph.inputs, session_.inputs().size())),
      output_places_(places_among(fused.GetOutputs(), subgraph.outputs, session_.outputs().size())) {
  for (const Port& port : session_.inputs()) input_names_.push_back(port.name());
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return attempt([&] { static_cast<Kernel*>(self)->run(Ort::KernelContext(context)); });
  };
}

std::shared_ptr<const Kernel::Forecast> Kernel::forecast(const std::vector<Elements>& given,
                                                         const std::vector<Tensor>& tensors) {
  Forecast made;
  for (const Elements& input : given) {
    made.input_shapes.push_back(std::ssize(input.shape));
    made.input_shapes.insert(made.input_shapes.end(), input.shape.begin(), input.shape.end());
  }
  // To isorun, the length of the longest string is a size too.
  const bool has_strings = std::ranges::count(given, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, &Elements::type) != 0;
  if (const std::lock_guard lock(mutex_); latest_ && latest_->input_shapes == made.input_shapes && !has_strings) {
    return latest_;
  }
  std::vector<const isorun_tensor*> inputs;
  for (const Tensor& tensor : tensors) inputs.push_back(tensor.get());
  std::vector<isorun_tensor*> found(output_places_.size());
  detail::check(isorun_session_output_shapes(session_.get(), input_names_.data(), inputs.data(), inputs.size(),
                                             found.data(), found.size()));
  for (const Tensor& list : std::vector<Tensor>(found.begin(), found.end())) {
    std::optional<std::vector<int64_t>>& shape = made.outputs.emplace_back();
    if (list.get() == nullptr) continue;
    const auto* sizes = static_cast<const int64_t*>(list.data());
    shape.emplace(sizes, sizes + list.shape()[0]);
  }
  const std::lock_guard lock(mutex_);
  return latest_ = std::make_shared<const Forecast>(std::move(made));
}

void Kernel::run(const Ort::KernelContext& context) {
  DeviceMemory::put_off_uploads(false);
  // Reserved, since `inputs` and `options` refer into them.
  std::vector<Tensor> tensors;
  std::vector<Tensor> buffers;
  tensors.reserve(input_places_.size());
  buffers.reserve(output_places_.size());
  std::vector<Elements> given;
  std::vector<Input> inputs;
  given.reserve(input_places_.size());
  inputs.reserve(input_places_.size());
  for (size_t i = 0; i < input_places_.size(); ++i) {
    tensors.push_back(wrap(given.emplace_back(context.GetInput(input_places_[i]))));
    inputs.push_back({input_names_[i], tensors.back()});
  }

  RunOptions options;
  options.on_device = memory_ != nullptr;
  // There is a stream only if ONNX Runtime's own CUDA provider shares the session.
  options.stream = memory_ != nullptr ? context.GetGPUComputeStream() : nullptr;
  options.destinations.resize(output_places_.size());
  const std::shared_ptr<const Forecast> shapes = forecast(given, tensors);
  for (size_t i = 0; i < output_places_.size(); ++i) {
    if (!shapes->outputs[i]) continue;
    const Elements output(context.GetOutput(output_places_[i], *shapes->outputs[i]));
    if (can_write_in_place(output, given, inputs)) options.destinations[i] = &buffers.emplace_back(wrap(output));
  }
  const std::vector<Tensor> results = session_.run(inputs, options);
  if (options.stream != nullptr) session_.wait();
  deliver(context, results);
}

/// Copies the outputs that the run has not written in place.
void Kernel::deliver(const Ort::KernelContext& context, const std::vector<Tensor>& results) {
  std::vector<Tensor> buffers;
  std::vector<const isorun_tensor*> sources;
  std::vector<const isorun_tensor*> destinations;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i];
    if (result.get() == nullptr) continue;
    Ort::UnownedValue output = context.GetOutput(output_places_[i], result.shape());
    const Elements elements(output);
    if (element_type(elements.type) != result.type()) {
      refuse(std::string("isorun and ONNX Runtime give output \"") + session_.outputs()[i].name() +
             "\" different types");
    }
    if (result.type() != ISORUN_STRING) {
      sources.push_back(result.get());
      destinations.push_back(buffers.emplace_back(wrap(elements)).get());
      continue;
    }
    const size_t count = output.GetTensorTypeAndShapeInfo().GetElementCount();
    for (size_t k = 0; k < count; ++k) {
      const std::string_view text = result.string(k);
      std::ranges::copy(text, output.GetResizedStringTensorElementBuffer(k, text.size()));
    }
  }
  if (sources.empty()) return;
  detail::check(isorun_session_copy(session_.get(), sources.data(), destinations.data(), sources.size(), nullptr));
}

}  // namespace isorun::ort
