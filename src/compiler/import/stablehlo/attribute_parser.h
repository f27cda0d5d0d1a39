#pragma once

#include <map>

#include "compiler/import/stablehlo/scanner.h"

namespace isorun::compiler::import::stablehlo {

/// Parses what describes operations: types, attributes and locations, with their aliases and resources.
class AttributeParser {
 public:
  explicit AttributeParser(Scanner& in) : in_(in) {}

  Type type();
  /// Types separated by commas, with no brackets.
  std::vector<Type> types();
  /// One type, or any number in parentheses.
  std::vector<Type> type_group();

  /// With `may_have_type`, a colon after a number or string starts its type. In the pretty form of an operation it
  /// starts the operation's.
  Attribute attribute(bool may_have_type = true);
  /// Adds the entries of `{name = value, ...}`.
  void dictionary(Attribute& into);
  /// `[b, 0, f]x[0, i, o]->[b, 0, f]`, as a dictionary with the specification's names.
  Attribute convolution_layout();

  /// Passes over `loc(...)`, if that comes next, and gives the name if it holds nothing else.
  std::string location();

  /// `#name = attribute` or `!name = type`.
  void define_alias();
  /// The section from `{-#` to `#-}`.
  void file_metadata();
  /// Fails if a constant still lacks its resource.
  void require_resources();

 private:
  struct AwaitedResource {
    std::shared_ptr<Dense> dense;
    size_t offset;
  };

  Type tensor_type();
  Type dialect_type();
  Attribute number(bool may_have_type);
  Attribute word_attribute();
  Attribute dialect_attribute();
  Attribute array();
  Attribute dense(bool is_resource);
  void entry(Attribute& into);
  void metadata_group();
  /// Counts what a use of an alias copies.
  void spend(size_t parts);

  Scanner& in_;
  std::map<std::string_view, Attribute> attribute_aliases_;
  std::map<std::string_view, Type> type_aliases_;
  std::map<std::string_view, std::string> location_aliases_;
  std::multimap<std::string, AwaitedResource> awaited_;
  size_t copied_parts_ = 0;
};

}  // namespace isorun::compiler::import::stablehlo
