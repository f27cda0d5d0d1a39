#include "compiler/import/checkpoints/weights.h"

#include <algorithm>

#include "base/units.h"
#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::import::checkpoints {
namespace {

std::vector<int64_t> storage_shape(const StoredWeight& weight) {
  return weight.format != nullptr ? std::vector{static_cast<int64_t>(weight.bytes.size())} : weight.shape;
}

/// The elements of `parts`, end to end.
tensor::ConstantPtr concatenate(std::span<const tensor::ConstantPtr> parts) {
  // A recipe reads each of its sources for each element, and a kernel may have only four buffers.
  constexpr size_t kMostSources = 3;
  if (parts.size() == 1) return parts[0];
  const size_t each = (parts.size() + kMostSources - 1) / kMostSources;
  std::vector<tensor::ConstantPtr> sources;
  int64_t total = 0;
  for (size_t first = 0; first < parts.size(); first += each)
    total += sources.emplace_back(concatenate(parts.subspan(first, std::min(each, parts.size() - first))))->elements();
  const Exprs axes = make_axes(Exprs{total});
  Expr element;
  for (int64_t start = 0, place = 0; const tensor::ConstantPtr& source : sources) {
    const Expr offset = axes[0] - start;
    const Expr is_inside = in_range(offset, source->elements());
    const Expr part = load(place++, source->type(), {&offset, 1}, is_inside);
    element = element.defined() ? select(is_inside, part, element) : part;
    start += source->elements();
  }
  return tensor::Constant::derived(axes, element, std::move(sources));
}

void require_room(const Checkpoint& checkpoint, uint64_t device_bytes) {
  uint64_t bytes = 0;
  for (const auto& [name, weight] : checkpoint.weights) bytes += weight.bytes.size();
  if (device_bytes == 0 || bytes <= device_bytes) return;
  device_error("the model's weights take {}, and the device has {}; use a file with fewer bits, or a larger device",
               bytes_text(bytes), bytes_text(device_bytes));
}

}  // namespace

Expr Weight::at(const tensor::Position& position) const {
  return format != nullptr ? format->at(data, linearize(position, shape)) : data.at(position);
}

Weights::Weights(const Checkpoint& checkpoint, const Options& options) : checkpoint_(checkpoint) {
  require_room(checkpoint, options.device_bytes);
  for (const auto& [name, weight] : checkpoint.weights) {
    tensor::ConstantPtr& data = constants_[name] = tensor::Constant::stored(weight.type, weight.bytes);
    // No pass gains from knowing a checkpoint's weights, so even small ones are left in their files where they may be.
    if (options.binding == Binding::None) continue;
    data =
        tensor::Constant::parameter(static_cast<int>(parameters_.size()), weight.name, weight.type, data->elements());
    parameters_.push_back({weight.name, weight.type, storage_shape(weight), weight.bytes});
  }
}

Hash Weights::hash() const {
  Hash hash = checkpoint_.settings_hash;
  for (const auto& [name, weight] : checkpoint_.weights) {
    hash = combine(hash, hash_text(format("{} [{}] {}", to_string(weight.type), join(weight.shape, ","), weight.name)));
  }
  return hash;
}

uint64_t Weights::bytes_for_token() const {
  uint64_t bytes = 0;
  for (const auto& [name, weight] : checkpoint_.weights) {
    const std::vector<std::string_view> parts = split_at(name, ".");
    const bool is_of_expert = parts.size() > 3 && (parts.size() == 5 || parts[2].ends_with("_exps"));
    const std::string router = is_of_expert ? format("blk.{}.ffn_gate_inp.weight", parts[1]) : "";
    if (is_of_expert && has(router) && !stored(router).shape.empty()) {
      bytes += weight.bytes.size() / std::max<int64_t>(stored(router).shape[0], 1) * checkpoint_.config.chosen_experts;
    } else if (name != "token_embd.weight" || !has("output.weight")) {
      bytes += weight.bytes.size();
    }
  }
  return bytes;
}

const StoredWeight& Weights::stored(const std::string& name) const {
  const auto found = checkpoint_.weights.find(name);
  if (found == checkpoint_.weights.end())
    user_error("the model lacks the weight \"{}\", so its files are incomplete; download them again", name);
  return found->second;
}

const StoredWeight& Weights::take(const std::string& name, const std::vector<int64_t>& shape) {
  const StoredWeight& weight = stored(name);
  const auto fits = [](int64_t size, int64_t wanted) {
    return wanted < 0 ? size > 0 && size <= INT32_MAX : size == wanted;
  };
  if (!std::ranges::equal(weight.shape, shape, fits)) {
    user_error("tensor \"{}\" has the shape [{}], and the model's settings need [{}]", weight.name,
               join(weight.shape, ","),
               join(shape, ",", [](int64_t size) { return size < 0 ? "?" : std::to_string(size); }));
  }
  used_.insert(name);
  return weight;
}

Weight Weights::use(tensor::Builder& b, const std::string& name, const std::vector<int64_t>& shape) {
  return use_joined(b, {&name, 1}, {&shape, 1});
}

bool Weights::are_alike(const std::string& first, const std::string& second) const {
  return stored(first).type == stored(second).type && stored(first).format == stored(second).format;
}

Weight Weights::use_joined(tensor::Builder& b, std::span<const std::string> names,
                           std::span<const std::vector<int64_t>> shapes) {
  std::vector<tensor::ConstantPtr> parts;
  int64_t rows = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    rows += take(names[i], shapes[i]).shape[0];
    parts.push_back(constants_.at(names[i]));
    if (!are_alike(names[0], names[i]))
      user_error("tensors \"{}\" and \"{}\" must have one type", stored(names[0]).name, stored(names[i]).name);
  }
  const StoredWeight& first = stored(names[0]);
  const tensor::Shape shape = ops::replaced({first.shape.begin(), first.shape.end()}, 0, rows);
  const tensor::ConstantPtr data = concatenate(parts);
  return {shape, b.constant(data, first.format != nullptr ? tensor::Shape{data->elements()} : shape), first.format};
}

void Weights::require_all_used() const {
  for (const auto& [name, weight] : checkpoint_.weights) {
    if (used_.contains(name)) continue;
    user_error("tensor \"{}\" has no place in a {} model as isorun knows it; use an ONNX export of this one",
               weight.name, checkpoint_.config.architecture);
  }
}

}  // namespace isorun::compiler::import::checkpoints
