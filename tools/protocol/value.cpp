#include "tools/protocol/value.h"

#include "base/format.h"

namespace isorun::tools::protocol {

std::string type_text(const Value& value) {
  switch (value.kind) {
    case Value::Kind::Tensor: return isorun::type_text(value.tensor.type, value.tensor.shape);
    case Value::Kind::Strings: return format("string[{}]", join(value.tensor.shape, ","));
    case Value::Kind::Sequence: return format("a sequence of {}", value.items.size());
    case Value::Kind::None: break;
  }
  return "an empty optional";
}

}  // namespace isorun::tools::protocol
