#include "tools/harness/cases/compare.h"

#include <cmath>

#include "base/error.h"
#include "base/scalar.h"

namespace isorun::tools::harness {
namespace {

using protocol::Value;

/// Infinite where only one is NaN or they are different infinities.
double distance(DType type, Bits got, Bits want) {
  if (got == want) return 0;
  if (!is_float(type)) {
    const bool is_less = is_signed(type) ? static_cast<int64_t>(got) < static_cast<int64_t>(want) : got < want;
    return static_cast<double>(is_less ? want - got : got - want);
  }
  const double a = to_double(type, got);
  const double b = to_double(type, want);
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b) ? 0 : INFINITY;
  return std::abs(a - b);
}

std::vector<int64_t> index_of(int64_t position, const std::vector<int64_t>& shape) {
  std::vector<int64_t> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) index[axis] = position % shape[axis];
  return index;
}

Mismatch element_mismatch(WorstElement worst, std::string_view bound) {
  return {format("output \"{}\": {} of {} elements differ; the worst, at [{}], is {} and should be {}{}", worst.output,
                 worst.differing, worst.elements, join(worst.index, ","), worst.got, worst.want, bound),
          std::move(worst)};
}

void check_bound_counts(const std::string& name, const HostTensor& tensor, const Tolerance& tolerance) {
  for (const int64_t count : {std::ssize(tolerance.rtol), std::ssize(tolerance.atol)}) {
    if (count != 1 && (tensor.shape.empty() || tensor.shape.back() != count))
      user_error("data.json has {} bounds for output \"{}\", which is {}", count, name,
                 type_text(tensor.type, tensor.shape));
  }
}

std::optional<Mismatch> compare_tensors(const std::string& name, const HostTensor& got, const HostTensor& want,
                                        const Tolerance& tolerance) {
  check_bound_counts(name, want, tolerance);
  const DType type = want.type;
  const int size = byte_size(type);
  const auto count = static_cast<int64_t>(want.bytes.size() / size);
  const auto element = [&](const HostTensor& tensor, int64_t i) {
    return load_scalar(type, tensor.bytes.data() + i * size);
  };
  const auto bound_at = [&](int64_t i) {
    if (type == DType::Bool) return 0.0;
    const double magnitude = is_float(type) ? std::abs(to_double(type, element(want, i))) : 0;
    if (!std::isfinite(magnitude)) return 0.0;
    return tolerance.atol[i % tolerance.atol.size()] + tolerance.rtol[i % tolerance.rtol.size()] * magnitude;
  };

  int64_t differing = 0;
  int64_t worst = 0;
  double worst_excess = 0;
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double difference = distance(type, element(got, i), element(want, i));
    sum += difference;
    const double excess = difference == 0 ? 0 : difference - bound_at(i);
    if (excess > 0) ++differing;
    if (excess > worst_excess) std::tie(worst, worst_excess) = std::pair(i, excess);
  }
  if (differing > 0) {
    return element_mismatch({name, index_of(worst, want.shape), scalar_to_string(type, element(got, worst)),
                             scalar_to_string(type, element(want, worst)), differing, count},
                            is_float(type) || bound_at(worst) >= 1 ? format(" within {:.3g}", bound_at(worst)) : "");
  }
  const double mean = count == 0 ? 0 : sum / static_cast<double>(count);
  if (!tolerance.mean_atol || mean <= *tolerance.mean_atol) return std::nullopt;
  return Mismatch{format("output \"{}\": the mean difference is {:.3g}, above {}", name, mean, *tolerance.mean_atol)};
}

std::optional<Mismatch> compare_strings(const std::string& name, const Value& got, const Value& want) {
  WorstElement first = {.output = name, .elements = std::ssize(want.strings)};
  for (int64_t i = 0; i < first.elements; ++i) {
    if (got.strings[i] == want.strings[i] || first.differing++ > 0) continue;
    first.index = index_of(i, want.tensor.shape);
    first.got = format("\"{}\"", got.strings[i]);
    first.want = format("\"{}\"", want.strings[i]);
  }
  return first.differing == 0 ? std::nullopt : std::optional(element_mismatch(first, ""));
}

std::optional<Mismatch> compare_values(const std::string& name, const Value& got, const Value& want,
                                       const Tolerance& tolerance) {
  if (type_text(got) != type_text(want))
    return Mismatch{format("output \"{}\" is {} and should be {}", name, type_text(got), type_text(want))};
  if (want.kind == Value::Kind::Tensor) return compare_tensors(name, got.tensor, want.tensor, tolerance);
  if (want.kind == Value::Kind::Strings) return compare_strings(name, got, want);
  for (size_t i = 0; i < want.items.size(); ++i) {
    if (auto mismatch = compare_values(format("{}[{}]", name, i), got.items[i], want.items[i], tolerance))
      return mismatch;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Mismatch> compare(const Value& got, const protocol::NamedValue& want, const Tolerance& tolerance) {
  return compare_values(want.name, got, want.value, tolerance);
}

std::optional<Mismatch> compare(const protocol::Values& got, const protocol::Values& want, const Settings& settings) {
  if (got.size() != want.size())
    return Mismatch{format("there are {} outputs and should be {}", got.size(), want.size())};
  for (size_t i = 0; i < want.size(); ++i) {
    const std::string name = want[i].name.empty() ? std::to_string(i) : want[i].name;
    if (auto mismatch = compare_values(name, got[i].value, want[i].value, settings.of_output(i))) return mismatch;
  }
  return std::nullopt;
}

}  // namespace isorun::tools::harness
