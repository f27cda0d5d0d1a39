#include "tools/harness/onnx/skeleton.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "base/error.h"
#include "base/os/numbers.h"
#include "base/scalar.h"
#include "format/io/seeded.h"
#include "format/io/tensor_proto.h"
#include "tools/harness/onnx/outline.h"

namespace isorun::tools::harness::onnx {
namespace {

constexpr std::string_view kMark = "stripped ";
/// Smaller tensors are often scales, bounds or tables that mean something.
constexpr size_t kFewestElements = 64;
/// Protobuf's limit.
constexpr uint64_t kLargestModel = uint64_t{1} << 31;

struct Spread {
  double mean = 0;
  double deviation = 0;
  double least = -HUGE_VAL;
  double greatest = HUGE_VAL;
};

/// Wider integers are indices and shapes.
bool is_weight_type(DType type) { return bit_width(type) >= 8 && (is_float(type) || bit_width(type) == 8); }

Spread spread_of(const HostTensor& weight) {
  const size_t step = byte_size(weight.type);
  Spread spread = {.least = HUGE_VAL, .greatest = -HUGE_VAL};
  double count = 0;
  double squares = 0;
  for (size_t offset = 0; offset < weight.bytes.size(); offset += step) {
    const double value = to_double(weight.type, load_scalar(weight.type, weight.bytes.data() + offset));
    const double change = value - spread.mean;
    spread.mean += change / ++count;
    squares += change * (value - spread.mean);
    spread.least = std::min(spread.least, value);
    spread.greatest = std::max(spread.greatest, value);
  }
  spread.deviation = std::sqrt(squares / count);
  return spread;
}

std::optional<Fields> stripped(std::string_view encoded) {
  const Fields original(encoded);
  const std::optional<DType> type = io::onnx_type(original.integer(tensor::kType));
  if (original.has(tensor::kExternalData))
    user_error("the weight \"{}\" is in another file; save the model as one file", original.text(tensor::kName));
  if (!type || *type == DType::Bool || !is_weight_type(*type)) return std::nullopt;
  if (original.text(tensor::kDocumentation).starts_with(kMark)) return std::nullopt;
  const HostTensor weight = io::read_tensor_proto(Bytes(nullptr, std::as_bytes(std::span(encoded)))).tensor;
  if (weight.bytes.size() < kFewestElements * byte_size(*type)) return std::nullopt;
  const Spread spread = spread_of(weight);
  if (!std::isfinite(spread.deviation)) return std::nullopt;

  Fields bare;
  for (const int64_t size : weight.shape) bare.add(tensor::kDimensions, size);
  bare.add(tensor::kType, original.integer(tensor::kType)).add(tensor::kName, original.text(tensor::kName));
  return bare.add(tensor::kDocumentation, format("{}{:.9g} {:.4g} {:.9g} {:.9g}", kMark, spread.mean, spread.deviation,
                                                 spread.least, spread.greatest));
}

bool is_stripped(const Fields& weight) {
  return weight.text(tensor::kDocumentation).starts_with(kMark) && weight.text(tensor::kRawData).empty();
}

Spread read_spread(const Fields& weight) {
  const std::string_view text = weight.text(tensor::kDocumentation);
  const char* next = text.data() + kMark.size() - 1;
  const char* end = text.data() + text.size();
  Spread spread;
  for (double* number : {&spread.mean, &spread.deviation, &spread.least, &spread.greatest}) {
    if (next != end && *next == ' ') next = os::read_number(next + 1, end, *number).ptr;
  }
  if (next == end && spread.least <= spread.greatest) return spread;
  user_error("the weight \"{}\" is described as \"{}\"", weight.text(tensor::kName), text);
}

std::pair<DType, size_t> type_and_size(const Fields& weight) {
  const std::optional<DType> type = io::onnx_type(weight.integer(tensor::kType));
  const auto size = type ? tensor_bytes(*type, weight.integers(tensor::kDimensions)) : std::nullopt;
  if (!type || !size || !is_weight_type(*type) || *size >= kLargestModel)
    user_error("the weight \"{}\" has a type or shape that cannot be filled", weight.text(tensor::kName));
  return {*type, *size};
}

/// Uniform numbers, since they take no functions whose last bits differ between machines.
std::string seeded_elements(const Fields& weight) {
  const auto [type, size] = type_and_size(weight);
  const Spread spread = read_spread(weight);
  const double scale = spread.deviation * std::numbers::sqrt3 / (1U << 31);
  const size_t step = byte_size(type);
  io::SeededNumbers numbers(weight.text(tensor::kName));
  std::string elements(size, '\0');
  for (size_t offset = 0; offset < size; offset += step) {
    const double change = scale * static_cast<int32_t>(numbers.next());
    const double value = std::clamp(spread.mean + change, spread.least, spread.greatest);
    if (type == DType::F32) {
      const auto single = static_cast<float>(value);
      std::memcpy(&elements[offset], &single, sizeof single);
    } else {
      store_scalar(type, from_double(type, is_float(type) ? value : std::round(value)),
                   reinterpret_cast<std::byte*>(&elements[offset]));
    }
  }
  return elements;
}

/// `change` gives a new weight for the encoding of an old one, or nothing to keep it.
template <typename Change>
Bytes with_changed_weights(const Bytes& model, const Change& change) {
  Fields file(as_text(model));
  {
    const Fields original = file.message(model::kGraph);
    Fields main = Fields(original).remove(graph::kInitializer);
    for (const std::string_view weight : original.texts(graph::kInitializer)) {
      if (const std::optional<Fields> changed = change(weight)) {
        main.add(graph::kInitializer, *changed);
      } else {
        main.add(graph::kInitializer, weight);
      }
    }
    file.set(model::kGraph, main);
  }
  const auto text = std::make_shared<const std::string>(file.encode());
  return {text, std::as_bytes(std::span(*text))};
}

}  // namespace

Bytes strip_weights(const Bytes& model) {
  if (!read_outline(model)) user_error("only ONNX models can be stripped");
  return with_changed_weights(model, stripped);
}

uint64_t filled_size(const Bytes& model) {
  uint64_t size = model.size();
  if (!read_outline(model)) return size;
  for (const Fields& weight : Fields(as_text(model)).message(model::kGraph).messages(graph::kInitializer)) {
    if (is_stripped(weight)) size += type_and_size(weight).second;
  }
  return size;
}

std::optional<Bytes> fill_weights(const Bytes& model) {
  const uint64_t size = filled_size(model);
  if (size == model.size()) return std::nullopt;
  if (size >= kLargestModel) user_error("with its weights it would be over the 2 GiB that an ONNX file can hold");
  return with_changed_weights(model, [](std::string_view encoded) -> std::optional<Fields> {
    Fields weight(encoded);
    if (!is_stripped(weight)) return std::nullopt;
    const std::string elements = seeded_elements(weight);
    return weight.remove(tensor::kDocumentation).set(tensor::kRawData, elements);
  });
}

}  // namespace isorun::tools::harness::onnx
