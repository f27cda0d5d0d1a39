#pragma once

#include "base/json.h"
#include "tools/protocol/stream.h"
#include "tools/protocol/value.h"

namespace isorun::tools::protocol {

/// A line of JSON, and the blobs of bytes that follow it.
struct Message {
  Json header;
  std::vector<Bytes> blobs;

  std::string type() const { return header.at("type"); }
  /// Attaches `bytes`, and gives the number that the header calls them by.
  size_t attach(Bytes bytes);
  const Bytes& blob(const Json& number) const { return blobs.at(number.get<size_t>()); }

  void set_values(const std::string& key, const Values& values);
  Values values(const std::string& key) const;
};

void send(Stream& stream, const Message& message);

/// Throws a UserError for bytes that are no message. A field that is missing or mistyped throws when it is read.
Message receive(Stream& stream);

void to_json(Json& json, const Port& port);
void from_json(const Json& json, Port& port);
void to_json(Json& json, const Identity& identity);
void from_json(const Json& json, Identity& identity);

}  // namespace isorun::tools::protocol
