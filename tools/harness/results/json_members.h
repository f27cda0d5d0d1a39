#pragma once

#include "base/json.h"

// nlohmann's own macro for this serves only its unordered type.
#define ISORUN_JSON_MEMBERS(Type, ...)                                         \
  static void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {    \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))   \
  }                                                                            \
  static void from_json(const Json& nlohmann_json_j, Type& nlohmann_json_t) {  \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__)) \
  }

// The same with one more member, `optional`, which files have only where `optional.test` holds.
#define ISORUN_JSON_MEMBERS_AND(Type, optional, test, ...)                     \
  static void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {    \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))   \
    if (nlohmann_json_t.optional.test) NLOHMANN_JSON_TO(optional)              \
  }                                                                            \
  static void from_json(const Json& nlohmann_json_j, Type& nlohmann_json_t) {  \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__)) \
    if (nlohmann_json_j.contains(#optional)) NLOHMANN_JSON_FROM(optional)      \
  }
