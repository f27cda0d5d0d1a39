// Nearly every change to the bytes of JSON ends in its parser. So most changes are made to its tree instead: a value
// becomes an extreme, or a copy of another that has the same key.

#include <algorithm>
#include <random>

#include "base/json.h"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace isorun::fuzz {
namespace {

struct Place {
  std::string_view key;
  Json* value;
};

void list_places(Json& json, std::string_view key, std::vector<Place>& places) {
  places.push_back({key, &json});
  if (json.is_array()) {
    for (Json& item : json) list_places(item, key, places);
  } else if (json.is_object()) {
    for (auto& [name, member] : json.get_ref<Json::object_t&>()) list_places(member, name, places);
  }
}

void mutate(Json& json, std::minstd_rand& random) {
  constexpr int64_t kNumbers[] = {
      -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 1000, INT32_MAX, int64_t{1} << 47, INT64_MAX, INT64_MIN};
  const auto any_of = [&](auto& list) -> decltype(auto) { return list[random() % std::size(list)]; };
  std::vector<Place> places;
  list_places(json, "", places);
  const Place place = any_of(places);
  Json& value = *place.value;
  if (value.is_number()) {
    value = any_of(kNumbers);
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (value.is_array() && !value.empty() && random() % 2 == 0) {
    random() % 2 == 0 ? value.erase(random() % value.size()) : value.push_back(Json(any_of(value)));
  } else {
    std::erase_if(places,
                  [&](const Place& other) { return other.key != place.key || other.value->type() != value.type(); });
    value = Json(*any_of(places).value);
  }
}

}  // namespace
}  // namespace isorun::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  isorun::Json json = isorun::parse_json({reinterpret_cast<const char*>(data), size}, false);
  if (!json.is_object() || random() % 8 == 0) return LLVMFuzzerMutate(data, size, most);
  for (auto count = 1 + random() % 3; count > 0; --count) isorun::fuzz::mutate(json, random);
  const std::string text = json.dump();
  return text.size() > most ? size : std::ranges::copy(text, data).out - data;
}
// NOLINTEND(readability-identifier-naming)
