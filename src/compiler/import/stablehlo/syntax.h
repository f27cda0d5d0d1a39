#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/tensor/constant.h"

/// A file of MLIR text as a tree. The pretty and the generic form of an operation give the same tree. Views refer to
/// the text, which must outlive it.
namespace isorun::compiler::import::stablehlo {

using Ints = std::vector<int64_t>;

/// Both count from 1, the column in bytes.
struct Place {
  int64_t line = 1;
  int64_t column = 1;
};

/// "12:5"
std::string to_string(const Place& place);

inline constexpr int64_t kDynamicSize = -1;

struct Type {
  enum class Kind : uint8_t { Tensor, Tuple, Token, Unsupported };

  Kind kind = Kind::Tensor;
  DType element = DType::F32;
  /// Nothing if the rank is open.
  std::optional<Ints> shape;
  std::vector<Type> items;
  /// What an Unsupported type is called, such as "complex<f64>".
  std::string_view name;
  /// A pair of F32 is held as one U64, so that the operators which only move elements serve it too.
  bool is_complex = false;
};

/// The elements of `dense<...>` or `dense_resource<...>`.
struct Dense {
  Type type;
  /// Null if the type is not supported. A splat has one element, whatever its shape.
  tensor::ConstantPtr data;
  bool is_splat = false;
};

struct Attribute {
  enum class Kind : uint8_t {
    Unit,
    Integer,  ///< Also true and false.
    Real,
    Text,  ///< A string, a symbol or the value of an enumeration.
    List,
    Dictionary,
    Dense,
  };

  Kind kind = Kind::Unit;
  /// Its key, in a dictionary.
  std::string name;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<Attribute> items;
  std::shared_ptr<const Dense> dense;
  /// Whether `find` has given it.
  mutable bool is_read = false;

  static Attribute of(int64_t value) { return {.kind = Kind::Integer, .integer = value}; }
  static Attribute of(const Ints& values);
  static Attribute of_text(std::string text) { return {.kind = Kind::Text, .text = std::move(text)}; }

  // These read a dictionary. They throw a UserError if an entry is of another kind, or is missing and has no default.

  const Attribute* find(std::string_view key) const;
  const Attribute& at(std::string_view key) const;
  int64_t integer_at(std::string_view key, std::optional<int64_t> otherwise = {}) const;
  double real_at(std::string_view key, std::optional<double> otherwise = {}) const;
  std::string text_at(std::string_view key, const char* otherwise = nullptr) const;
  const Dense& dense_at(std::string_view key) const;
  /// The integers of a list, nested lists or a dense tensor, in row-major order. None if the entry is missing.
  Ints ints_at(std::string_view key) const;

  void set(std::string key, Attribute value);
};

/// Values are numbered through the whole file.
using ValueNumber = int32_t;

struct Argument {
  ValueNumber value = 0;
  Type type;
  /// Without the percent sign.
  std::string_view name;
  /// The name that its location gives, if any.
  std::string source_name;
};

struct Operation;

/// One block. StableHLO has no regions of more.
struct Region {
  std::vector<Argument> arguments;
  std::vector<Operation> operations;
};

struct Operation {
  /// With its dialect: "stablehlo.add".
  std::string name;
  Place place;
  /// The name of its first result, such as "%3"; or empty.
  std::string_view label;
  std::vector<ValueNumber> operands;
  /// The others follow it.
  ValueNumber first_result = 0;
  std::vector<Type> result_types;
  /// A dictionary, with the names of the generic form. The fields of dimension numbers are entries of their own.
  Attribute attributes{.kind = Attribute::Kind::Dictionary};
  std::vector<Region> regions;
  /// Its place in Program::origins.
  int origin = -1;

  bool is_return() const { return name == "func.return" || name == "stablehlo.return"; }
  /// A custom call may give its results as one tuple, as TensorFlow's do.
  bool packs_results() const {
    return name == "stablehlo.custom_call" && result_types.size() == 1 && result_types[0].kind == Type::Kind::Tuple;
  }
  const std::vector<Type>& unpacked_result_types() const {
    return packs_results() ? result_types[0].items : result_types;
  }
};

/// Operations, types and attributes nest no deeper.
inline constexpr int kMaxNesting = 100;

}  // namespace isorun::compiler::import::stablehlo
