#include "tools/harness/bench/accuracy.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/format.h"
#include "base/scalar.h"
#include "tools/harness/cases/compare.h"

namespace isorun::tools::harness::bench {
namespace {

using protocol::Value;

constexpr double kSingleLimit = 1e-3;
constexpr double kHalfLimit = 1e-2;
/// It has three bits fewer than f16.
constexpr double kBf16Limit = 8 * kHalfLimit;

bool are_like_floats(const Value& got, const Value& want) {
  return want.kind == Value::Kind::Tensor && is_float(want.tensor.type) && type_text(got) == type_text(want);
}

double element_at(const HostTensor& tensor, size_t offset) {
  if (tensor.type != DType::F32) return to_double(tensor.type, load_scalar(tensor.type, tensor.bytes.data() + offset));
  float single = 0;
  std::memcpy(&single, tensor.bytes.data() + offset, sizeof single);
  return single;
}

/// Infinite if an element is not finite and differs.
double relative_error(const HostTensor& got, const HostTensor& want) {
  const size_t step = byte_size(want.type);
  double differences = 0;
  double squares = 0;
  for (size_t offset = 0; offset < want.bytes.size(); offset += step) {
    const double ours = element_at(got, offset);
    const double theirs = element_at(want, offset);
    if (std::isfinite(ours) && std::isfinite(theirs)) {
      differences += (ours - theirs) * (ours - theirs);
      squares += theirs * theirs;
    } else if (ours != theirs && !(std::isnan(ours) && std::isnan(theirs))) {
      return HUGE_VAL;
    }
  }
  return std::sqrt(squares > 0 ? differences / squares : differences);
}

}  // namespace

double usual_limit(std::string_view precision, const protocol::Values& expected) {
  const auto has_output = [&](DType type) {
    return std::ranges::any_of(expected, [&](const auto& output) { return output.value.tensor.type == type; });
  };
  if (precision == "bf16" || has_output(DType::BF16)) return kBf16Limit;
  return precision != "model" || has_output(DType::F16) ? kHalfLimit : kSingleLimit;
}

Accuracy judge_by_norm(const protocol::Values& outputs, const protocol::Values& expected, double limit) {
  if (outputs.size() != expected.size()) return judge_by_element(outputs, expected, {});
  Accuracy accuracy;
  for (size_t i = 0; i < expected.size() && accuracy.fault.empty(); ++i) {
    const Value& got = outputs[i].value;
    const protocol::NamedValue want = {expected[i].name.empty() ? std::to_string(i) : expected[i].name,
                                       expected[i].value};
    const DType type = want.value.tensor.type;
    if (are_like_floats(got, want.value)) {
      const double error = relative_error(got.tensor, want.value.tensor);
      if (std::isfinite(error)) accuracy.error = std::max(accuracy.error, error);
      if (error <= limit) continue;
      accuracy.fault = format("output \"{}\": the relative L2 error is {:.2g}, above {:.2g}", want.name, error, limit);
    } else {
      const Tolerance tolerance = type == DType::I8 || type == DType::U8 ? Tolerance{.atol = {1}} : Tolerance();
      if (const std::optional<Mismatch> mismatch = compare(got, want, tolerance)) accuracy.fault = mismatch->message;
    }
  }
  return accuracy;
}

Accuracy judge_by_element(const protocol::Values& outputs, const protocol::Values& expected, const Settings& settings) {
  if (const std::optional<Mismatch> mismatch = compare(outputs, expected, settings))
    return {.fault = mismatch->message};
  Accuracy accuracy;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (are_like_floats(outputs[i].value, expected[i].value))
      accuracy.error = std::max(accuracy.error, relative_error(outputs[i].value.tensor, expected[i].value.tensor));
  }
  return accuracy;
}

}  // namespace isorun::tools::harness::bench
