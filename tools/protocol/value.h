#pragma once

#include "base/host_tensor.h"

/// What the harness and its workers say to each other. docs/checking/worker-protocol.md describes it.
namespace isorun::tools::protocol {

inline constexpr int kVersion = 1;

/// An input or output of a model. An optional is its content, or None.
struct Value {
  enum class Kind : uint8_t { Tensor, Strings, Sequence, None };

  Kind kind = Kind::None;
  /// Of Strings, only the shape counts.
  HostTensor tensor;
  std::vector<std::string> strings;
  std::vector<Value> items;

  static Value of(HostTensor tensor) { return {Kind::Tensor, std::move(tensor)}; }
};

struct NamedValue {
  std::string name;
  Value value;
};

using Values = std::vector<NamedValue>;

/// "f32[2,3]", "string[4]", "a sequence of 2" or "an empty optional"
std::string type_text(const Value& value);

/// What a model says of one of its inputs or outputs.
struct Port {
  std::string name;
  /// Set for a tensor of numbers or bools.
  std::optional<DType> type;
  /// -1 for a dynamic size.
  std::vector<int64_t> shape;
  bool has_default = false;
};

/// The engine and device behind a worker.
struct Identity {
  std::string engine;
  std::string version;
  std::string kind;
  std::string name;
  std::string vendor;
  std::string driver;
  bool software = false;
  std::vector<std::string> capabilities;

  bool operator==(const Identity&) const = default;
};

}  // namespace isorun::tools::protocol
