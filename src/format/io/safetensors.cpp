// A safetensors file is the length of a JSON header in 8 bytes, that header, and the tensors' bytes with no gaps.
#include "format/io/safetensors.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/output_file.h"
#include "base/scalar.h"
#include "format/io/elements.h"

namespace isorun::io {
namespace {

constexpr size_t kLengthBytes = 8;
constexpr size_t kAlignment = 64;

struct TypeName {
  std::string_view name;
  DType type;
};

constexpr TypeName kTypes[] = {
    {"F32", DType::F32},   {"F16", DType::F16},          {"BF16", DType::BF16},      {"F64", DType::F64},
    {"I8", DType::I8},     {"I16", DType::I16},          {"I32", DType::I32},        {"I64", DType::I64},
    {"U8", DType::U8},     {"U16", DType::U16},          {"U32", DType::U32},        {"U64", DType::U64},
    {"BOOL", DType::Bool}, {"F8_E4M3", DType::F8E4M3FN}, {"F8_E5M2", DType::F8E5M2}, {"F8_E8M0", DType::F8E8M0}};

NamedTensor read_entry(const std::string& name, const Json& entry, const Bytes& data) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* known = std::ranges::find(kTypes, type_name, &TypeName::name);
  if (known == std::end(kTypes)) user_error("tensor \"{}\" has the unsupported type {}", name, type_name);
  const auto shape = entry.at("shape").get<std::vector<int64_t>>();
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<size_t, size_t>>();
  if (end > data.size()) user_error("the file ends before tensor \"{}\" does; it is truncated", name);
  if (begin > end || tensor_bytes(known->type, shape) != end - begin) {
    user_error("the bytes of tensor \"{}\" do not match its type, {}", name, type_text(known->type, shape));
  }
  return {name, {known->type, shape, canonical_elements(data.slice(begin, end - begin), known->type)}};
}

}  // namespace

bool is_safetensors(const Bytes& file) {
  // The format limits a header to 100 MB.
  return file.size() > kLengthBytes && file.data()[kLengthBytes] == std::byte{'{'} &&
         load_scalar(DType::U64, file.data()) <= 100'000'000;
}

std::vector<NamedTensor> read_safetensors(const Bytes& file) {
  const auto length = static_cast<size_t>(load_scalar(DType::U64, file.data()));
  if (length > file.size() - kLengthBytes) user_error("the file ends inside its header; it is truncated");
  const Bytes data = file.slice(kLengthBytes + length, file.size() - kLengthBytes - length);
  std::vector<NamedTensor> tensors;
  try {
    const Json header = parse_json({reinterpret_cast<const char*>(file.data()) + kLengthBytes, length});
    for (const auto& [name, entry] : header.items()) {
      if (name != "__metadata__") tensors.push_back(read_entry(name, entry, data));
    }
  } catch (const Json::exception& error) {
    user_error("its header is malformed: {}", json_problem(error));
  }
  return tensors;
}

void write_safetensors(const std::string& path, std::span<const NamedTensor> tensors) {
  std::vector<const NamedTensor*> ordered;
  for (const NamedTensor& named : tensors) ordered.push_back(&named);
  std::ranges::stable_partition(ordered,
                                [](const NamedTensor* named) { return named->tensor.bytes.size() % kAlignment == 0; });
  Json header = Json::object();
  size_t offset = 0;
  for (const NamedTensor* named : ordered) {
    const HostTensor& tensor = named->tensor;
    const auto* known = std::ranges::find(kTypes, tensor.type, &TypeName::type);
    if (known == std::end(kTypes)) user_error("{}: safetensors has no type {}", path, to_string(tensor.type));
    header[named->name] = {
        {"dtype", known->name}, {"shape", tensor.shape}, {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.append(-(kLengthBytes + text.size()) % kAlignment, ' ');
  const uint64_t length = text.size();
  OutputFile file(path);
  file.append(std::as_bytes(std::span(&length, 1)));
  file.append(std::as_bytes(std::span(text)));
  for (const NamedTensor* named : ordered) {
    file.append(named->tensor.bytes.span());
    named->tensor.bytes.evict();
  }
  file.commit();
}

}  // namespace isorun::io
