#include "compiler/import/generation/settings.h"

namespace isorun::compiler::import {

Settings::Settings(const Json& object, std::string prefix) : prefix_(std::move(prefix)) { add_defaults(object); }

void Settings::set(std::string_view name, Json value) { values_.insert_or_assign(std::string(name), std::move(value)); }

void Settings::add_defaults(const Json& object) {
  for (const auto& [name, value] : object.items()) values_.emplace(name, value);
}

const Json* Settings::find(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() || found->second.is_null() ? nullptr : &found->second;
}

int64_t Settings::count(std::string_view name, std::optional<int64_t> otherwise) const {
  const auto value = read<int64_t>(name, otherwise);
  if (value < 0 || value > INT32_MAX) user_error("the setting \"{}{}\" is out of range: {}", prefix_, name, value);
  return value;
}

int64_t Settings::size(std::string_view name, std::optional<int64_t> otherwise) const {
  const int64_t value = count(name, otherwise);
  if (value == 0) user_error("the setting \"{}{}\" must not be 0", prefix_, name);
  return value;
}

double Settings::real(std::string_view name, std::optional<double> otherwise) const {
  const auto value = read<double>(name, otherwise);
  if (!std::isfinite(value) || value < 0) user_error("the setting \"{}{}\" is out of range: {}", prefix_, name, value);
  return value;
}

bool Settings::flag(std::string_view name, bool otherwise) const { return read<bool>(name, otherwise); }

std::string Settings::text(std::string_view name, std::optional<std::string> otherwise) const {
  return read<std::string>(name, std::move(otherwise));
}

Settings Settings::section(std::string_view name) const {
  const Json* value = find(name);
  if (value != nullptr && !value->is_object()) user_error("the setting \"{}{}\" must be an object", prefix_, name);
  return Settings(value != nullptr ? *value : Json::object(), format("{}{}.", prefix_, name));
}

Settings Settings::starting_with(std::string_view start) const {
  Settings found(Json::object(), format("{}{}", prefix_, start));
  for (const auto& [name, value] : values_) {
    if (name.starts_with(start)) found.set(name.substr(start.size()), value);
  }
  return found;
}

}  // namespace isorun::compiler::import
