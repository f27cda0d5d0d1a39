#include "runtime/host_functions/table.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/host_functions/functions.h"

namespace isorun::runtime::host_functions {
namespace {

struct Entry {
  std::string_view name;
  HostFunction (*prepare)(Attributes);
  size_t least_attributes;
  size_t operands;
};

constexpr Entry kEntries[] = {
    {"image_decode", image_decode, 1, 1}, {"text_concat", text_concat, 0, 2}, {"text_find", text_find, 0, 1},
    {"text_format", text_format, 0, 1},   {"text_match", text_match, 1, 1},   {"text_normalize", text_normalize, 2, 1},
    {"text_parse", text_parse, 1, 1},     {"text_split", text_split, 2, 1},   {"text_tokenize", text_tokenize, 4, 1},
};

}  // namespace

#if !defined(ISORUN_IMAGE_CODECS)
HostFunction image_decode(Attributes /*attributes*/) {
  user_error("this build of isorun cannot decode images; build it with -DISORUN_IMAGE_CODECS=ON");
}
#endif

HostFunction prepare(std::string_view name, Attributes attributes) {
  const Entry* entry = std::ranges::find(kEntries, name, &Entry::name);
  if (entry == std::end(kEntries)) return nullptr;
  if (attributes.size() < entry->least_attributes) user_error("the call of {} lacks attributes", name);
  return [entry, function = entry->prepare(attributes)](Operands operands) {
    if (operands.size() != entry->operands) user_error("{} takes {} operands", entry->name, entry->operands);
    return function(operands);
  };
}

}  // namespace isorun::runtime::host_functions
