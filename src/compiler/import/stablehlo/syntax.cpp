#include "compiler/import/stablehlo/syntax.h"

#include <algorithm>

#include "base/error.h"

namespace isorun::compiler::import::stablehlo {
namespace {

/// Lists of sizes and axes are far shorter. A splat could otherwise stand for any number.
constexpr int64_t kMostListed = 1 << 16;

const Attribute& require_kind(const Attribute& attribute, Attribute::Kind kind, std::string_view what) {
  if (attribute.kind != kind) user_error("attribute {} must be {}", attribute.name, what);
  return attribute;
}

void append_ints(const Attribute& attribute, std::string_view key, Ints& ints) {
  if (attribute.kind == Attribute::Kind::Integer) return ints.push_back(attribute.integer);
  if (attribute.kind == Attribute::Kind::List) {
    for (const Attribute& item : attribute.items) append_ints(item, key, ints);
    return;
  }
  const Dense* dense = attribute.dense.get();
  if (dense == nullptr || !dense->data || is_float(dense->type.element)) {
    user_error("attribute {} must be a list of integers", key);
  }
  int64_t count = 1;
  for (const int64_t size : *dense->type.shape) count *= size;
  if (count > kMostListed) user_error("attribute {} is too long", key);
  for (int64_t i = 0; i < count; ++i) ints.push_back(static_cast<int64_t>(dense->data->at(dense->is_splat ? 0 : i)));
}

}  // namespace

std::string to_string(const Place& place) { return format("{}:{}", place.line, place.column); }

Attribute Attribute::of(const Ints& values) {
  Attribute list{.kind = Kind::List};
  for (const int64_t value : values) list.items.push_back(of(value));
  return list;
}

const Attribute* Attribute::find(std::string_view key) const {
  const auto found = std::ranges::find(items, key, &Attribute::name);
  if (found == items.end()) return nullptr;
  found->is_read = true;
  return &*found;
}

const Attribute& Attribute::at(std::string_view key) const {
  const Attribute* found = find(key);
  if (found == nullptr) user_error("attribute {} is missing", key);
  return *found;
}

int64_t Attribute::integer_at(std::string_view key, std::optional<int64_t> otherwise) const {
  if (otherwise && find(key) == nullptr) return *otherwise;
  return require_kind(at(key), Kind::Integer, "an integer").integer;
}

double Attribute::real_at(std::string_view key, std::optional<double> otherwise) const {
  if (otherwise && find(key) == nullptr) return *otherwise;
  const Attribute& value = at(key);
  if (value.kind == Kind::Integer) return static_cast<double>(value.integer);
  return require_kind(value, Kind::Real, "a number").real;
}

std::string Attribute::text_at(std::string_view key, const char* otherwise) const {
  if (otherwise != nullptr && find(key) == nullptr) return otherwise;
  return require_kind(at(key), Kind::Text, "a name or a string").text;
}

const Dense& Attribute::dense_at(std::string_view key) const {
  const Dense& value = *require_kind(at(key), Kind::Dense, "a dense tensor").dense;
  if (!value.data) user_error("attribute {} has the unsupported type {}", key, value.type.name);
  return value;
}

Ints Attribute::ints_at(std::string_view key) const {
  Ints ints;
  if (const Attribute* found = find(key)) append_ints(*found, key, ints);
  return ints;
}

void Attribute::set(std::string key, Attribute value) {
  value.name = std::move(key);
  items.push_back(std::move(value));
}

}  // namespace isorun::compiler::import::stablehlo
