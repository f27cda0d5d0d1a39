#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "format/io/onnx_fields.h"

namespace isorun::io {

/// Steps through the fields of a protobuf message. Unlike pbf_reader it checks each field's encoding in every build.
/// Damaged bytes raise a protozero::exception.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  /// Moves to the next field, past the present one if that was not read.
  bool next() {
    if (unread_) reader_.skip();
    unread_ = reader_.next();
    return unread_;
  }
  uint32_t field() const { return reader_.tag(); }
  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// The present field's value as it is encoded, whatever its type.
  std::string_view raw() {
    const char* start = reader_.data().data();
    take(reader_.wire_type()).skip();
    return {start, reader_.data().data()};
  }

  // Repeated fields may be packed or not.

  void append_to(std::vector<int64_t>& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t value : take(Wire::length_delimited).get_packed_int64()) list.push_back(value);
  }
  void append_to(std::vector<float>& list) {
    if (!is_packed()) return list.push_back(take(Wire::fixed32).get_float());
    for (const float value : take(Wire::length_delimited).get_packed_float()) list.push_back(value);
  }
  /// The little-endian bytes of one or more floats or doubles.
  std::string_view fixed_bytes(size_t width) {
    if (is_packed()) return bytes();
    const char* start = reader_.data().data();
    take(width == 4 ? Wire::fixed32 : Wire::fixed64).skip();
    return {start, width};
  }

 private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader& take(Wire expected) {
    if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

/// The key and value of a StringStringEntryProto.
inline std::pair<std::string_view, std::string_view> read_entry(std::string_view bytes) {
  std::pair<std::string_view, std::string_view> entry;
  for (Message message(bytes); message.next();) {
    if (message.field() == onnx_fields::entry::kKey) entry.first = message.bytes();
    if (message.field() == onnx_fields::entry::kValue) entry.second = message.bytes();
  }
  return entry;
}

}  // namespace isorun::io
