#include "compiler/import/litert/custom_options.h"

// FlexBuffers then need no compiled library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include <cmath>

#include "base/error.h"

namespace isorun::compiler::import::litert {
namespace {

/// The library's other conversions are undefined for a float that does not fit, or text that is no number.
double option_number(const flexbuffers::Reference& option, const char* name) {
  if (!(option.IsNumeric() || option.IsBool()) || std::isnan(option.AsDouble()))
    user_error("its option {} is not a number", name);
  return option.AsDouble();
}

int32_t option_count(double value, const char* name, int64_t least) {
  if (value < static_cast<double>(least) || value > INT32_MAX)
    user_error("its option {} is missing or out of range: {}", name, value);
  return static_cast<int32_t>(value);
}

}  // namespace

CustomOptions::CustomOptions(const Bytes& options) {
  const auto* first = reinterpret_cast<const uint8_t*>(options.data());
  bytes_.assign(first, first + options.size());
  if (!flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size())) user_error("its options are not a valid FlexBuffer");
}

double CustomOptions::number(const char* name, double fallback) const {
  const flexbuffers::Reference option = flexbuffers::GetRoot(bytes_).AsMap()[name];
  return option.IsNull() ? fallback : option_number(option, name);
}

int64_t CustomOptions::count(const char* name, double fallback, int64_t least) const {
  return option_count(number(name, fallback), name, least);
}

std::vector<int32_t> CustomOptions::counts(const char* name) const {
  const flexbuffers::Reference option = flexbuffers::GetRoot(bytes_).AsMap()[name];
  std::vector<int32_t> values;
  const auto add_all = [&](auto list) {
    for (size_t i = 0; i < list.size(); ++i) values.push_back(option_count(option_number(list[i], name), name, 0));
  };
  add_all(option.AsTypedVector());
  add_all(option.AsVector());
  return values;
}

}  // namespace isorun::compiler::import::litert
