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

class Unpacker {
 public:
  Unpacker(const std::vector<runtime::Tensor>& tensors, const std::vector<Port>& ports)
      : tensors_(tensors), ports_(ports) {}

  bool done() const { return next_ == ports_.size(); }

  protocol::NamedValue take() {
    const std::string& name = ports_[next_].name;
    const HostTensor& tensor = std::get<HostTensor>(tensors_[next_++]);
    const std::string stem = name.substr(0, name.rfind('.'));
    if (name == stem + kPresent && tensor.type == DType::Bool && tensor.shape.empty() &&
        (is_next(stem) || is_next(stem + kValues))) {
      Value content = take().value;
      return {stem, *tensor.bytes.data() == std::byte{0} ? Value() : std::move(content)};
    }
    if (name == stem + kValues && is_next(stem + kShapes) && ports_[next_].type == DType::I64 &&
        ports_[next_].shape.size() == 2 && ports_[next_].shape[1].size == kItemRank) {
      return {stem, unpack_sequence(tensor, std::get<HostTensor>(tensors_[next_++]))};
    }
    return {name, tensor.is_text ? unpack_strings(tensor) : Value::of(tensor)};
  }

 private:
  bool is_next(const std::string& name) const { return !done() && ports_[next_].name == name; }

  const std::vector<runtime::Tensor>& tensors_;
  const std::vector<Port>& ports_;
  size_t next_ = 0;
};

}  // namespace

std::vector<runtime::Input> to_tensors(const protocol::Values& values, const std::vector<Port>& ports) {
  Packer packer(ports);
  for (const auto& [name, value] : values) packer.add(name, value);
  return std::move(packer.inputs);
}

protocol::Values from_tensors(const std::vector<runtime::Tensor>& tensors, const std::vector<Port>& ports) {
  protocol::Values values;
  for (Unpacker unpacker(tensors, ports); !unpacker.done();) values.push_back(unpacker.take());
  return values;
}

}  // namespace isorun::tools::worker
