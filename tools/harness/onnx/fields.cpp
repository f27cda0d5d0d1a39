#include "tools/harness/onnx/fields.h"

#include <algorithm>
#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"

namespace isorun::tools::harness::onnx {
namespace {

constexpr auto kVarint = static_cast<uint32_t>(protozero::pbf_wire_type::varint);
constexpr auto kDelimited = static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited);

[[noreturn]] void damaged() { user_error("not a protobuf message, or a truncated one"); }

}  // namespace

Fields::Fields(std::string_view bytes) {
  try {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
      Field& field = fields_.emplace_back(Field{reader.tag(), static_cast<uint32_t>(reader.wire_type())});
      if (field.wire_type == kDelimited) {
        const protozero::data_view view = reader.get_view();
        field.content = {view.data(), view.size()};
      } else {
        const char* start = reader.data().data();
        reader.skip();
        field.content = {start, reader.data().data()};
      }
    }
  } catch (const protozero::exception&) {
    damaged();
  }
}

bool Fields::has(uint32_t number) const { return std::ranges::count(fields_, number, &Field::number) > 0; }

std::vector<std::string_view> Fields::texts(uint32_t number) const {
  std::vector<std::string_view> result;
  for (const Field& field : fields_) {
    if (field.number == number && field.wire_type == kDelimited) result.push_back(field.content);
  }
  return result;
}

std::vector<Fields> Fields::messages(uint32_t number) const {
  std::vector<Fields> result;
  for (const std::string_view bytes : texts(number)) result.emplace_back(bytes);
  return result;
}

std::vector<int64_t> Fields::integers(uint32_t number) const {
  std::vector<int64_t> result;
  try {
    for (const Field& field : fields_) {
      if (field.number != number) continue;
      const char* end = field.content.data() + field.content.size();
      for (const char* next = field.content.data(); next != end;)
        result.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
  } catch (const protozero::exception&) {
    damaged();
  }
  return result;
}

std::string_view Fields::text(uint32_t number) const {
  const std::vector<std::string_view> all = texts(number);
  return all.empty() ? std::string_view() : all.back();
}

int64_t Fields::integer(uint32_t number) const {
  const std::vector<int64_t> all = integers(number);
  return all.empty() ? 0 : all.back();
}

Fields& Fields::remove(uint32_t number) {
  std::erase_if(fields_, [&](const Field& field) { return field.number == number; });
  return *this;
}

Fields& Fields::add(uint32_t number, std::string_view text) { return add_owned(number, kDelimited, std::string(text)); }

Fields& Fields::add(uint32_t number, int64_t integer) {
  std::string content;
  protozero::add_varint_to_buffer(&content, integer);
  return add_owned(number, kVarint, std::move(content));
}

Fields& Fields::add_owned(uint32_t number, uint32_t wire_type, std::string content) {
  const auto owner = std::make_shared<const std::string>(std::move(content));
  fields_.push_back({number, wire_type, *owner, owner});
  return *this;
}

std::string Fields::encode() const {
  std::string bytes;
  for (const Field& field : fields_) {
    protozero::add_varint_to_buffer(&bytes,
                                    protozero::tag_and_type(field.number, protozero::pbf_wire_type(field.wire_type)));
    if (field.wire_type == kDelimited) protozero::add_varint_to_buffer(&bytes, field.content.size());
    bytes += field.content;
  }
  return bytes;
}

}  // namespace isorun::tools::harness::onnx
