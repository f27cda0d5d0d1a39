#include "tools/harness/check/digest.h"

namespace isorun::tools::harness {

Hash digest_of(const protocol::Value& value) {
  Hash digest = hash_text(type_text(value));
  if (value.kind == protocol::Value::Kind::Tensor) digest = combine(digest, hash_bytes(value.tensor.bytes.span()));
  for (const std::string& text : value.strings) digest = combine(digest, hash_text(text));
  for (const protocol::Value& item : value.items) digest = combine(digest, digest_of(item));
  return digest;
}

Hash digest_of(const protocol::Values& values) {
  Hash digest;
  for (const protocol::NamedValue& each : values) digest = combine(digest, digest_of(each.value));
  return digest;
}

}  // namespace isorun::tools::harness
