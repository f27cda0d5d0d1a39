#include "compiler/emit/spirv/packing.h"

namespace isorun::compiler::emit::spirv {

Words Packer::pack(DType element, const Words& values) {
  const int size = byte_size(element);
  Words words;
  if (size < 4) {
    for (auto first = values.begin(); first != values.end(); first += 4 / size) {
      words.push_back(join(element, Words(first, first + 4 / size)));
    }
    return words;
  }
  for (const Id value : values) {
    const Words parts = math_.to_words(element, value);
    words.insert(words.end(), parts.begin(), parts.end());
  }
  return words;
}

Words Packer::unpack(DType element, const Words& words) {
  const int size = byte_size(element);
  Words values;
  if (size >= 4) {
    for (auto first = words.begin(); first != words.end(); first += size / 4) {
      values.push_back(math_.from_words(element, Words(first, first + size / 4)));
    }
    return values;
  }
  for (const Id word : words) {
    Words parts;
    for (int bit = 0; bit < 32; bit += 8 * size) {
      parts.push_back(math_.from_words(element, {math_.with_number(ScalarOp::Shr, word, bit, DType::U32)}));
    }
    values.insert(values.end(), parts.begin(), parts.end());
    sources_.emplace(std::move(parts), word);
  }
  return values;
}

Id Packer::join(DType element, const Words& parts) {
  if (const auto found = sources_.find(parts); found != sources_.end()) return found->second;
  Id word = math_.to_words(element, parts[0])[0];
  for (size_t i = 1; i < parts.size(); ++i) {
    const auto bit = static_cast<int64_t>(i) * 8 * byte_size(element);
    const Id shifted = math_.with_number(ScalarOp::Shl, math_.to_words(element, parts[i])[0], bit, DType::U32);
    word = math_.apply(ScalarOp::Or, DType::U32, DType::U32, {word, shifted});
  }
  return word;
}

}  // namespace isorun::compiler::emit::spirv
