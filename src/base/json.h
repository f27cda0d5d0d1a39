#pragma once

#include <nlohmann/json.hpp>

namespace isorun {

using Json = nlohmann::ordered_json;

/// Names come from model files, so they need not be valid UTF-8.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace isorun
