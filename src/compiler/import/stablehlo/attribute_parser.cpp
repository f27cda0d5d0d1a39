#include "compiler/import/stablehlo/attribute_parser.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"
#include "base/host_tensor.h"
#include "compiler/import/stablehlo/literals.h"

namespace isorun::compiler::import::stablehlo {
namespace {

using Kind = Attribute::Kind;

constexpr size_t kMaxRank = 64;
/// Aliases of aliases could otherwise double in size with each line.
constexpr size_t kMostCopiedParts = 1 << 21;

std::optional<DType> element_type(std::string_view name) {
  using enum DType;
  constexpr std::pair<std::string_view, DType> kNames[] = {{"f32", F32},
                                                           {"i32", I32},
                                                           {"i64", I64},
                                                           {"i1", Bool},
                                                           {"f16", F16},
                                                           {"bf16", BF16},
                                                           {"f64", F64},
                                                           {"i2", I2},
                                                           {"i4", I4},
                                                           {"i8", I8},
                                                           {"i16", I16},
                                                           {"ui2", U2},
                                                           {"ui4", U4},
                                                           {"ui8", U8},
                                                           {"ui16", U16},
                                                           {"ui32", U32},
                                                           {"ui64", U64},
                                                           {"index", I64},
                                                           {"f8E4M3FN", F8E4M3FN},
                                                           {"f8E4M3FNUZ", F8E4M3FNUZ},
                                                           {"f8E5M2", F8E5M2},
                                                           {"f8E5M2FNUZ", F8E5M2FNUZ},
                                                           {"f8E8M0FNU", F8E8M0},
                                                           {"f4E2M1FN", F4E2M1},
                                                           {"f6E2M3FN", F6E2M3},
                                                           {"f6E3M2FN", F6E3M2}};
  if (name.starts_with("si")) name.remove_prefix(1);
  for (const auto& [known, type] : kNames) {
    if (known == name) return type;
  }
  return std::nullopt;
}

/// The number of nodes in a type or attribute; a huge one if it nests too deeply.
template <typename Tree>
size_t count_parts(const Tree& tree, int depth = 0) {
  if (depth == kMaxNesting) return kMostCopiedParts;
  size_t count = 1;
  for (const Tree& item : tree.items) count += count_parts(item, depth + 1);
  return count;
}

bool has_fixed_size(const Type& type) {
  if (!type.shape) return false;
  Ints sizes = *type.shape;
  std::ranges::replace(sizes, 0, 1);
  return tensor_bytes(DType::U8, sizes).value_or(SIZE_MAX) <= static_cast<size_t>(kMaxExtent);
}

}  // namespace

void AttributeParser::spend(size_t parts) {
  copied_parts_ += parts - 1;
  if (copied_parts_ >= kMostCopiedParts) in_.fail_at(in_.offset(), "the aliases expand too far");
}

Type AttributeParser::tensor_type() {
  const size_t start = in_.offset();
  in_.expect("<");
  std::optional<Ints> shape;
  if (in_.accept("*")) {
    in_.expect("x");
  } else {
    for (shape.emplace(); in_.peek() == '?' || std::isdigit(static_cast<uint8_t>(in_.peek())); in_.expect("x")) {
      shape->push_back(in_.accept("?") ? kDynamicSize : in_.digits());
    }
    Ints known = *shape;
    std::ranges::replace(known, kDynamicSize, 1);
    if (known.size() > kMaxRank || !has_fixed_size({.shape = known})) in_.fail_at(start, "this tensor is too large");
  }
  Type result = type();
  if (result.kind == Type::Kind::Tuple || result.kind == Type::Kind::Token) {
    in_.fail_at(start, "the elements of a tensor must be numbers");
  }
  result.shape = std::move(shape);
  if (in_.accept(",")) attribute();
  in_.expect(">");
  return result;
}

Type AttributeParser::dialect_type() {
  const size_t start = in_.offset();
  const std::string_view name = in_.name_after('!');
  if (const auto alias = type_aliases_.find(name); alias != type_aliases_.end()) {
    spend(count_parts(alias->second));
    return alias->second;
  }
  if (name == "stablehlo.token") return {.kind = Type::Kind::Token};
  if (in_.touches('<')) {
    in_.skip_group();
  } else if (name.find('.') == std::string_view::npos) {
    in_.fail_at(start, format("the type !{} is not defined", name));
  }
  return {.kind = Type::Kind::Unsupported, .name = name};
}

Type AttributeParser::type() {
  const Scanner::Level level(in_);
  if (in_.peek() == '!') return dialect_type();
  if (!in_.sees_word()) in_.fail_expected("a type");
  const size_t start = in_.offset();
  const std::string_view name = in_.word();
  if (name == "tensor") return tensor_type();
  if (const std::optional<DType> element = element_type(name)) return {.element = *element, .shape = Ints()};
  if (name == "complex") {
    in_.expect("<");
    const Type part = type();
    in_.expect(">");
    if (part.kind != Type::Kind::Tensor || part.element != DType::F32)
      return {.kind = Type::Kind::Unsupported, .name = "complex<f64>"};
    return {.element = DType::U64, .shape = Ints(), .is_complex = true};
  }
  if (name == "tuple") {
    Type tuple{.kind = Type::Kind::Tuple};
    in_.list("<", ">", [&] { tuple.items.push_back(type()); });
    return tuple;
  }
  if (in_.at_end()) in_.fail_at(start, "the file ends inside this type; it may be cut off");
  if (in_.touches('<')) in_.skip_group();
  return {.kind = Type::Kind::Unsupported, .name = name};
}

std::vector<Type> AttributeParser::types() {
  std::vector<Type> list{type()};
  while (in_.accept(",")) list.push_back(type());
  return list;
}

std::vector<Type> AttributeParser::type_group() {
  if (in_.peek() != '(') return {type()};
  std::vector<Type> list;
  in_.list("(", ")", [&] { list.push_back(type()); });
  return list;
}

Attribute AttributeParser::number(bool may_have_type) {
  const size_t start = in_.offset();
  const std::string_view text = in_.number();
  const bool is_real = text.find('.') != std::string_view::npos;
  const Type given = may_have_type && in_.accept(":") ? type() : Type{.element = is_real ? DType::F64 : DType::I64};
  if (given.kind != Type::Kind::Tensor) return {};
  const DType written = given.element;
  const size_t end = in_.offset();
  in_.seek(start);
  const Bits bits = read_element(in_, written);
  in_.seek(end);
  if (is_float(written)) return {.kind = Kind::Real, .real = to_double(written, bits)};
  return Attribute::of(static_cast<int64_t>(bits));
}

Attribute AttributeParser::array() {
  Attribute list{.kind = Kind::List};
  in_.expect("<");
  type();
  if (in_.peek() == ':') {
    in_.list(":", ">", [&] { list.items.push_back(attribute(false)); });
  } else {
    in_.expect(">");
  }
  return list;
}

Attribute AttributeParser::dense(bool is_resource) {
  // The elements cannot be read before the type that follows them.
  const size_t start = in_.offset();
  if (in_.peek() != '<') in_.fail_expected("'<'");
  in_.skip_group();
  in_.expect(":");
  const auto value = std::make_shared<Dense>(Dense{type()});
  const size_t end = in_.offset();
  if (value->type.kind == Type::Kind::Unsupported) return {.kind = Kind::Dense, .dense = value};
  if (!has_fixed_size(value->type)) in_.fail_at(start, "a constant must be a tensor of fixed shape");
  in_.seek(start + 1);
  if (is_resource) {
    awaited_.emplace(in_.key(), AwaitedResource{value, start});
  } else {
    read_dense(in_, *value);
  }
  in_.expect(">");
  in_.seek(end);
  return {.kind = Kind::Dense, .dense = value};
}

Attribute AttributeParser::word_attribute() {
  const size_t start = in_.offset();
  const std::string_view word = in_.word();
  if (word == "true" || word == "false") return Attribute::of(word == "true" ? 1 : 0);
  if (word == "dense" || word == "dense_resource") return dense(word != "dense");
  if (word == "array") return array();
  if (word == "tensor" || word == "tuple") {
    in_.seek(start);
    type();
    return {};
  }
  if (!in_.touches('<') && !in_.touches('(')) return Attribute::of_text(std::string(word));
  in_.skip_group();
  return {};
}

Attribute AttributeParser::convolution_layout() {
  Attribute layout{.kind = Kind::Dictionary};
  const auto side = [&](std::string_view role, std::string_view letters, std::string_view first,
                        std::string_view second) {
    std::map<int64_t, int64_t> spatial;
    int64_t place = 0;
    in_.list("[", "]", [&] {
      if (in_.accept_word(letters.substr(0, 1))) {
        layout.set(format("{}_{}_dimension", role, first), Attribute::of(place));
      } else if (in_.accept_word(letters.substr(1, 1))) {
        layout.set(format("{}_{}_dimension", role, second), Attribute::of(place));
      } else {
        spatial[in_.digits()] = place;
      }
      ++place;
    });
    Ints places;
    for (const auto& [number, dimension] : spatial) places.push_back(dimension);
    layout.set(format("{}_spatial_dimensions", role), Attribute::of(places));
  };
  side("input", "bf", "batch", "feature");
  in_.expect("x");
  side("kernel", "io", "input_feature", "output_feature");
  in_.expect("->");
  side("output", "bf", "batch", "feature");
  return layout;
}

Attribute AttributeParser::dialect_attribute() {
  const size_t start = in_.offset();
  const std::string_view name = in_.name_after('#');
  if (!in_.touches('<')) {
    if (const auto alias = attribute_aliases_.find(name); alias != attribute_aliases_.end()) {
      spend(count_parts(alias->second));
      return alias->second;
    }
    const bool is_known = name.find('.') != std::string_view::npos || location_aliases_.contains(name);
    if (!is_known) in_.fail_at(start, format("the attribute #{} is not defined", name));
    return {};
  }

  Attribute result{.kind = Kind::Dictionary};
  if (name == "stablehlo" || name == "chlo") {
    in_.expect("<");
    in_.word();
    result = Attribute::of_text(std::string(in_.word()));
    in_.expect(">");
  } else if (name == "stablehlo.conv" && !in_.sees("<raw")) {
    in_.expect("<");
    result = convolution_layout();
    in_.expect(">");
  } else if (name == "stablehlo.conv" || name == "stablehlo.dot" || name == "stablehlo.gather" ||
             name == "stablehlo.scatter") {
    in_.list(name == "stablehlo.conv" ? "<raw" : "<", ">", [&] {
      if (in_.peek() != '>') entry(result);
    });
  } else {
    in_.skip_group();
  }
  return result;
}

Attribute AttributeParser::attribute(bool may_have_type) {
  const Scanner::Level level(in_);
  Attribute result;
  switch (in_.peek()) {
    case '#': return dialect_attribute();
    case '[':
      result.kind = Kind::List;
      in_.list("[", "]", [&] { result.items.push_back(attribute()); });
      break;
    case '{':
      result.kind = Kind::Dictionary;
      dictionary(result);
      break;
    case '"':
      result = Attribute::of_text(in_.string());
      if (may_have_type && in_.accept(":")) type();
      break;
    case '@':
      in_.expect("@");
      result = Attribute::of_text(in_.key());
      while (in_.accept("::@")) result.text += "::@" + in_.key();
      break;
    case '!': type(); break;
    case '<': in_.skip_group(); break;
    case '(':
      type_group();
      in_.expect("->");
      type_group();
      break;
    default:
      if (in_.sees_word()) return word_attribute();
      if (in_.peek() != '-' && !std::isdigit(static_cast<uint8_t>(in_.peek()))) in_.fail_expected("an attribute");
      return number(may_have_type);
  }
  return result;
}

void AttributeParser::entry(Attribute& into) {
  std::string key = in_.key();
  Attribute value = in_.accept("=") ? attribute() : Attribute();
  if (!key.ends_with("dimension_numbers")) return into.set(std::move(key), std::move(value));
  std::ranges::move(value.items, std::back_inserter(into.items));
}

void AttributeParser::dictionary(Attribute& into) {
  in_.list("{", "}", [&] { entry(into); });
}

std::string AttributeParser::location() {
  if (!in_.accept_word("loc")) return "";
  const size_t start = in_.offset();
  in_.expect("(");
  std::string name;
  if (in_.peek() == '"') {
    name = in_.string();
  } else if (in_.peek() == '#') {
    const auto alias = location_aliases_.find(in_.name_after('#'));
    if (alias != location_aliases_.end()) name = alias->second;
  }
  if (in_.accept(")")) return name;
  in_.seek(start);
  in_.skip_group();
  return "";
}

void AttributeParser::define_alias() {
  const char sigil = in_.peek();
  const std::string_view name = in_.name_after(sigil);
  in_.expect("=");
  if (sigil == '!') {
    type_aliases_[name] = type();
  } else if (in_.sees("loc(")) {
    location_aliases_[name] = location();
  } else {
    attribute_aliases_[name] = attribute();
  }
}

void AttributeParser::metadata_group() {
  const std::string key = in_.key();
  in_.expect(":");
  if (in_.peek() == '{') return in_.list("{", "}", [&] { metadata_group(); });
  const size_t start = in_.offset();
  const auto [first, end] = awaited_.equal_range(key);
  for (auto user = first; user != end; ++user) {
    in_.seek(start);
    read_resource(in_, *user->second.dense);
  }
  if (first == end) in_.peek() == '"' ? in_.raw_string() : in_.word();
  awaited_.erase(first, end);
}

void AttributeParser::file_metadata() {
  in_.list("{-#", "#-}", [&] { metadata_group(); });
}

void AttributeParser::require_resources() {
  if (awaited_.empty()) return;
  const auto& [name, user] = *awaited_.begin();
  in_.fail_at(user.offset,
              name == "__elided__"
                  ? "this constant was left out when the file was printed; print it with its large constants"
                  : format("the file does not hold the resource {}; it may be cut off", name));
}

}  // namespace isorun::compiler::import::stablehlo
