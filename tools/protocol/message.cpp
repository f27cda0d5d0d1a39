#include "tools/protocol/message.h"

#include "base/error.h"

namespace isorun::tools::protocol {
namespace {

constexpr int kMaxNesting = 32;
constexpr size_t kQuotedCharacters = 200;

DType named_type(const std::string& name) {
  const std::optional<DType> type = parse_dtype(name);
  if (!type) user_error("unknown element type \"{}\"", name);
  return *type;
}

Json encode(const Value& value, Message& message) {
  const HostTensor& tensor = value.tensor;
  switch (value.kind) {
    case Value::Kind::Tensor:
      return {{"kind", "tensor"},
              {"type", to_string(tensor.type)},
              {"shape", tensor.shape},
              {"blob", message.attach(tensor.bytes)}};
    case Value::Kind::Strings: return {{"kind", "strings"}, {"shape", tensor.shape}, {"strings", value.strings}};
    case Value::Kind::Sequence: {
      Json items = Json::array();
      for (const Value& item : value.items) items.push_back(encode(item, message));
      return {{"kind", "sequence"}, {"items", std::move(items)}};
    }
    case Value::Kind::None: break;
  }
  return {{"kind", "none"}};
}

Value decode(const Json& json, const Message& message, int depth) {
  if (depth > kMaxNesting) user_error("sequences nest more than {} deep", kMaxNesting);
  const std::string kind = json.at("kind");
  Value value;
  if (kind == "tensor") {
    value = Value::of({named_type(json.at("type")), json.at("shape"), message.blob(json.at("blob"))});
    if (tensor_bytes(value.tensor.type, value.tensor.shape) != value.tensor.bytes.size())
      user_error("{} bytes cannot be {}", value.tensor.bytes.size(), type_text(value));
  } else if (kind == "strings") {
    value = {Value::Kind::Strings, {.shape = json.at("shape")}, json.at("strings")};
    if (tensor_bytes(DType::U8, value.tensor.shape) != value.strings.size())
      user_error("{} strings cannot be {}", value.strings.size(), type_text(value));
  } else if (kind == "sequence") {
    value.kind = Value::Kind::Sequence;
    for (const Json& item : json.at("items")) value.items.push_back(decode(item, message, depth + 1));
  } else if (kind != "none") {
    user_error("unknown kind of value \"{}\"", kind);
  }
  return value;
}

}  // namespace

size_t Message::attach(Bytes bytes) {
  blobs.push_back(std::move(bytes));
  return blobs.size() - 1;
}

void Message::set_values(const std::string& key, const Values& values) {
  Json list = Json::array();
  for (const auto& [name, value] : values) {
    list.push_back(encode(value, *this));
    list.back()["name"] = name;
  }
  header[key] = std::move(list);
}

Values Message::values(const std::string& key) const {
  Values result;
  for (const Json& json : header.at(key)) result.push_back({json.value("name", ""), decode(json, *this, 0)});
  return result;
}

void send(Stream& stream, const Message& message) {
  Json header = message.header;
  for (const Bytes& blob : message.blobs) header["blobs"].push_back(blob.size());
  const std::string line = header.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  stream.write(std::as_bytes(std::span(line)));
  for (const Bytes& blob : message.blobs) stream.write(blob.span());
}

Message receive(Stream& stream) {
  const std::string line = stream.read_line();
  Message message;
  message.header = parse_json(line, /*is_strict=*/false);
  if (!message.header.contains("type")) user_error("this is no message: {}", line.substr(0, kQuotedCharacters));
  for (const size_t size : message.header.value("blobs", std::vector<size_t>())) {
    const FreshBytes blob(size);
    stream.read(blob.writable);
    message.blobs.push_back(blob.bytes);
  }
  return message;
}

void to_json(Json& json, const Port& port) {
  json = {{"name", port.name}, {"shape", port.shape}, {"has_default", port.has_default}};
  if (port.type) json["type"] = to_string(*port.type);
}

void from_json(const Json& json, Port& port) {
  port = {json.at("name"), parse_dtype(json.value("type", "")), json.value("shape", std::vector<int64_t>()),
          json.value("has_default", false)};
}

void to_json(Json& json, const Identity& identity) {
  json = {{"engine", identity.engine},     {"version", identity.version},
          {"kind", identity.kind},         {"name", identity.name},
          {"vendor", identity.vendor},     {"driver", identity.driver},
          {"software", identity.software}, {"capabilities", identity.capabilities}};
}

void from_json(const Json& json, Identity& identity) {
  identity = {json.at("engine"),
              json.value("version", ""),
              json.at("kind"),
              json.value("name", ""),
              json.value("vendor", ""),
              json.value("driver", ""),
              json.value("software", false),
              json.value("capabilities", std::vector<std::string>())};
}

}  // namespace isorun::tools::protocol
