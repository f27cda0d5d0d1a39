#include "tools/worker/ports.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "format/module/signature.h"

namespace isorun::tools::worker {
namespace {

using module::Port;
using protocol::Value;

constexpr const char* kPresent = ".present";
constexpr const char* kValues = ".values";
constexpr const char* kShapes = ".shapes";
constexpr int64_t kItemRank = 8;

template <typename Element>
HostTensor tensor_of(DType type, std::vector<int64_t> shape, const std::vector<Element>& elements) {
  return {type, std::move(shape), Bytes::copy_of(std::as_bytes(std::span(elements)))};
}

HostTensor zeros_for(const Port& port) {
  std::vector<int64_t> shape;
  for (const module::Dimension& dimension : port.shape) shape.push_back(dimension.size >= 0 ? dimension.size : 1);
  HostTensor zeros = tensor_of(port.type, shape, std::vector<std::byte>(tensor_bytes(port.type, shape).value_or(0)));
  zeros.is_text = port.is_text;
  return zeros;
}

class Packer {
 public:
  explicit Packer(const std::vector<Port>& ports) : ports_(ports) {}

  void add(const std::string& name, const Value& value) {
    const bool is_present = value.kind != Value::Kind::None;
    if (find(name + kPresent) && (find(name) || find(name + kValues)))
      inputs.push_back({name + kPresent, tensor_of<uint8_t>(DType::Bool, {}, {is_present})});
    if (value.kind == Value::Kind::Strings)
      return inputs.push_back({name, make_text(value.tensor.shape, value.strings)});
    if (value.kind == Value::Kind::Tensor) return inputs.push_back({name, value.tensor});
    if (const Port* port = find(name + kValues)) return add_sequence(name, port->type, value.items);
    if (is_present || !find(name)) user_error("input \"{}\" cannot be {}", name, type_text(value));
    inputs.push_back({name, zeros_for(*find(name))});
  }

  std::vector<runtime::Input> inputs;

 private:
  const Port* find(const std::string& name) const {
    const int place = module::find_port(ports_, name);
    return place < 0 ? nullptr : &ports_[place];
  }

  void add_sequence(const std::string& name, DType type, const std::vector<Value>& items) {
    std::vector<std::byte> elements;
    std::vector<int64_t> shapes;
    for (const Value& item : items) {
      const HostTensor& tensor = item.tensor;
      if (item.kind != Value::Kind::Tensor || tensor.type != type || std::ssize(tensor.shape) > kItemRank)
        user_error("input \"{}\" cannot hold {}", name, type_text(item));
      elements.insert(elements.end(), tensor.bytes.span().begin(), tensor.bytes.span().end());
      shapes.insert(shapes.end(), tensor.shape.begin(), tensor.shape.end());
      shapes.insert(shapes.end(), kItemRank - tensor.shape.size(), -1);
    }
    inputs.push_back({name + kValues, tensor_of(type, {std::ssize(elements) / byte_size(type)}, elements)});
    inputs.push_back({name + kShapes, tensor_of(DType::I64, {std::ssize(items), kItemRank}, shapes)});
  }

  const std::vector<Port>& ports_;
};

Value unpack_sequence(const HostTensor& elements, const HostTensor& shapes) {
  Value sequence = {Value::Kind::Sequence};
  size_t offset = 0;
  for (int64_t item = 0; item < shapes.shape[0]; ++item) {
    std::vector<int64_t> shape(kItemRank);
    std::memcpy(shape.data(), shapes.bytes.data() + item * kItemRank * sizeof(int64_t), kItemRank * sizeof(int64_t));
    std::erase(shape, -1);
    const std::optional<size_t> size = tensor_bytes(elements.type, shape);
    ISORUN_ASSERT(size && *size <= elements.bytes.size() - offset);
    sequence.items.push_back(Value::of({elements.type, shape, elements.bytes.slice(offset, *size)}));
    offset += *size;
  }
  return sequence;
}

Value unpack_strings(const HostTensor& text) {
  const std::vector<std::string_view> strings = strings_of(text);
  return {Value::Kind::Strings, {.shape = text_shape(text)}, {strings.begin(), strings.end()}};
}

/// The name of the value whose first port is at `place`, if that port has the given ending.
std::optional<std::string> stem_at(const std::vector<Port>& ports, size_t place, std::string_view ending) {
  if (place >= ports.size() || !ports[place].name.ends_with(ending)) return std::nullopt;
  return ports[place].name.substr(0, ports[place].name.size() - ending.size());
}

ValuePorts content_at(const std::vector<Port>& ports, size_t place) {
  const std::optional<std::string> stem = stem_at(ports, place, kValues);
  if (!stem || stem_at(ports, place + 1, kShapes) != stem) return {.name = ports[place].name, .content = place};
  const Port& shapes = ports[place + 1];
  const bool is_sequence = shapes.type == DType::I64 && shapes.shape.size() == 2 && shapes.shape[1].size == kItemRank;
  return {is_sequence ? *stem : ports[place].name, false, is_sequence, place};
}

}  // namespace

std::vector<ValuePorts> group_ports(const std::vector<Port>& ports) {
  std::vector<ValuePorts> groups;
  for (size_t place = 0; place < ports.size(); place = groups.back().content + (groups.back().is_sequence ? 2 : 1)) {
    const bool is_optional = ports[place].type == DType::Bool && ports[place].shape.empty() &&
                             place + 1 < ports.size() &&
                             stem_at(ports, place, kPresent) == content_at(ports, place + 1).name;
    groups.push_back(content_at(ports, place + (is_optional ? 1 : 0)));
    groups.back().is_optional = is_optional;
  }
  return groups;
}

std::vector<runtime::Input> to_tensors(const protocol::Values& values, const std::vector<Port>& ports) {
  Packer packer(ports);
  for (const auto& [name, value] : values) packer.add(name, value);
  return std::move(packer.inputs);
}

protocol::Values from_tensors(const std::vector<runtime::Tensor>& tensors, const std::vector<Port>& ports) {
  protocol::Values values;
  const auto at = [&](size_t place) -> const HostTensor& { return std::get<HostTensor>(tensors[place]); };
  for (const auto& [name, is_optional, is_sequence, content] : group_ports(ports)) {
    if (is_optional && *at(content - 1).bytes.data() == std::byte{0}) {
      values.push_back({name});
    } else if (is_sequence) {
      values.push_back({name, unpack_sequence(at(content), at(content + 1))});
    } else {
      values.push_back({name, at(content).is_text ? unpack_strings(at(content)) : Value::of(at(content))});
    }
  }
  return values;
}

}  // namespace isorun::tools::worker
