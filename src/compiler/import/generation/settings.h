#pragma once

#include <map>
#include <optional>

#include "base/json.h"

namespace isorun::compiler::import {

/// The settings of a model by name: GGUF's metadata, or the members of a config.json. A null one counts as missing.
/// Each reader throws a UserError that names the setting if it has another type, or is missing and has no `otherwise`.
class Settings {
 public:
  Settings() = default;
  /// The members of a JSON object, whose names messages show after `prefix`.
  explicit Settings(const Json& object, std::string prefix = "");

  void set(std::string_view name, Json value);
  /// Gives the settings that were not set, even to null, the values of the members of `object`.
  void add_defaults(const Json& object);

  bool has(std::string_view name) const { return find(name) != nullptr; }
  /// From 0 to INT32_MAX, so that the product of two cannot overflow.
  int64_t count(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  /// The same, but not 0.
  int64_t size(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  /// Finite and not negative.
  double real(std::string_view name, std::optional<double> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise) const;
  std::string text(std::string_view name, std::optional<std::string> otherwise = {}) const;
  /// Empty if it is missing. A single value is a list of one.
  template <typename Item>
  std::vector<Item> list(std::string_view name) const {
    const Json* value = find(name);
    if (value != nullptr && !value->is_array()) return {read<Item>(name, {})};
    return read<std::vector<Item>>(name, std::vector<Item>());
  }
  /// The members of an object; none if it is missing.
  Settings section(std::string_view name) const;
  /// Those whose names start with `start`, less that.
  Settings starting_with(std::string_view start) const;

 private:
  const Json* find(std::string_view name) const;

  template <typename Value>
  Value read(std::string_view name, std::optional<Value> otherwise) const {
    const Json* value = find(name);
    if (value == nullptr && !otherwise) user_error("the setting \"{}{}\" is missing", prefix_, name);
    try {
      return value != nullptr ? value->get<Value>() : *std::move(otherwise);
    } catch (const std::exception& error) {
      user_error("the setting \"{}{}\" is invalid: {}", prefix_, name, json_problem(error));
    }
  }

  std::string prefix_;
  std::map<std::string, Json, std::less<>> values_;
};

}  // namespace isorun::compiler::import
