#include "compiler/import/stablehlo/parser.h"

#include <algorithm>
#include <unordered_map>

#include "base/format.h"
#include "compiler/import/stablehlo/attribute_parser.h"

namespace isorun::compiler::import::stablehlo {
namespace {

using Kind = Attribute::Kind;

constexpr int64_t kMostResults = 1 << 16;

/// What the pretty form calls an attribute. A number stands for the place of one that has no keyword.
struct Keyword {
  std::string_view operation;
  std::string_view pretty;
  std::string_view generic;
};

constexpr Keyword kKeywords[] = {
    {"check.expect_almost_eq_const", "0", "value"},
    {"check.expect_eq_const", "0", "value"},
    {"chlo.constant", "0", "value"},
    {"func.call", "0", "callee"},
    {"stablehlo.broadcast", "sizes", "broadcast_sizes"},
    {"stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.compare", "0", "comparison_direction"},
    {"stablehlo.compare", "1", "compare_type"},
    {"stablehlo.composite", "0", "name"},
    {"stablehlo.concatenate", "dim", "dimension"},
    {"stablehlo.constant", "0", "value"},
    {"stablehlo.convolution", "lhs_dilate", "lhs_dilation"},
    {"stablehlo.convolution", "pad", "padding"},
    {"stablehlo.convolution", "reverse", "window_reversal"},
    {"stablehlo.convolution", "rhs_dilate", "rhs_dilation"},
    {"stablehlo.convolution", "stride", "window_strides"},
    {"stablehlo.custom_call", "0", "call_target_name"},
    {"stablehlo.dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.dynamic_iota", "dim", "iota_dimension"},
    {"stablehlo.dynamic_slice", "sizes", "slice_sizes"},
    {"stablehlo.einsum", "config", "einsum_config"},
    {"stablehlo.fft", "length", "fft_length"},
    {"stablehlo.fft", "type", "fft_type"},
    {"stablehlo.get_dimension_size", "dim", "dimension"},
    {"stablehlo.iota", "dim", "iota_dimension"},
    {"stablehlo.pad", "high", "edge_padding_high"},
    {"stablehlo.pad", "interior", "interior_padding"},
    {"stablehlo.pad", "low", "edge_padding_low"},
    {"stablehlo.reverse", "dims", "dimensions"},
    {"stablehlo.rng", "distribution", "rng_distribution"},
    {"stablehlo.rng_bit_generator", "algorithm", "rng_algorithm"},
    {"stablehlo.set_dimension_size", "dim", "dimension"},
    {"stablehlo.transpose", "dims", "permutation"},
};

void set_pretty(Operation& op, std::string_view keyword, Attribute value) {
  for (const Keyword& entry : kKeywords) {
    if (entry.pretty == keyword && entry.operation == op.name) keyword = entry.generic;
  }
  op.attributes.set(std::string(keyword), std::move(value));
}

bool has_known_syntax(std::string_view name) {
  const std::string_view dialect = name.substr(0, name.find('.'));
  // TensorFlow leaves a few operators of MHLO in its StableHLO, and those have no regions.
  if (dialect == "mhlo") return name != "mhlo.reduce" && name != "mhlo.while";
  return dialect == "stablehlo" || dialect == "chlo" || dialect == "func" || dialect == "check" ||
         name == "sdy.sharding_constraint";
}

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text), attributes_(in_) {}

  Region parse_file() {
    Region top;
    while (!in_.at_end()) {
      if (in_.peek() == '#' || in_.peek() == '!') {
        attributes_.define_alias();
      } else if (in_.sees("{-#")) {
        attributes_.file_metadata();
      } else {
        top.operations.push_back(operation());
      }
    }
    attributes_.require_resources();
    return top;
  }

 private:
  /// The values that one name stands for: `%0:2` has two.
  struct Group {
    std::string_view name;
    size_t offset = 0;
    int count = 1;
    ValueNumber first = 0;
  };

  // Values.

  ValueNumber new_values(int count) {
    if (value_count_ > INT32_MAX - count) in_.fail_at(in_.offset(), "the file has too many values");
    return std::exchange(value_count_, value_count_ + count);
  }

  void define(const Group& group) {
    if (!visible_.emplace(group.name, group).second)
      in_.fail_at(group.offset, format("%{} is defined twice", group.name));
    defined_.push_back(group.name);
  }

  void operand(Operation& op) {
    const size_t start = in_.offset();
    const std::string_view name = in_.name_after('%');
    const int64_t index = in_.touches('#') && in_.accept("#") ? in_.digits() : 0;
    const auto found = visible_.find(name);
    if (in_.at_end()) in_.fail_expected("the rest of the operation");
    if (found == visible_.end()) in_.fail_at(start, format("%{} is not defined", name));
    if (index >= found->second.count) in_.fail_at(start, format("%{} has no result {}", name, index));
    op.operands.push_back(found->second.first + static_cast<int>(index));
  }

  Argument untyped_argument() { return {.value = new_values(1), .name = in_.name_after('%')}; }

  /// `%name: type {attributes} loc(...)`. The attributes are appended to `lists`.
  Argument argument(Attribute& lists) {
    Argument result = untyped_argument();
    in_.expect(":");
    result.type = annotated_type(lists);
    result.source_name = attributes_.location();
    return result;
  }

  std::vector<Argument> arguments(Attribute& lists) {
    std::vector<Argument> list;
    in_.list("(", ")", [&] { list.push_back(argument(lists)); });
    return list;
  }

  std::vector<Argument> arguments() {
    Attribute unused;
    return arguments(unused);
  }

  Type annotated_type(Attribute& lists) {
    Type type = attributes_.type();
    lists.items.push_back({.kind = Kind::Dictionary});
    optional_dictionary(lists.items.back());
    return type;
  }

  void optional_dictionary(Attribute& into) {
    if (in_.peek() == '{') attributes_.dictionary(into);
  }

  Region region(std::vector<Argument> given = {}) {
    const Scanner::Level level(in_);
    Region result{std::move(given)};
    in_.expect("{");
    if (in_.peek() == '^') {
      in_.name_after('^');
      if (in_.peek() == '(') result.arguments = arguments();
      in_.expect(":");
    }
    const size_t outer_count = defined_.size();
    for (const Argument& argument : result.arguments) define({argument.name, in_.offset(), 1, argument.value});
    while (!in_.accept("}")) {
      if (in_.peek() == '^') in_.fail_at(in_.offset(), "a region of StableHLO has only one block");
      result.operations.push_back(operation());
    }
    for (; defined_.size() > outer_count; defined_.pop_back()) visible_.erase(defined_.back());
    return result;
  }

  void optional_regions(Operation& op) {
    if (in_.peek() == '(') in_.list("(", ")", [&] { op.regions.push_back(region()); });
  }

  // Operations.

  std::vector<Group> result_groups() {
    std::vector<Group> groups;
    if (in_.peek() != '%') return groups;
    in_.list("", "=", [&] {
      const size_t start = in_.offset();
      const std::string_view name = in_.name_after('%');
      const int64_t count = in_.accept(":") ? in_.digits() : 1;
      if (count < 1 || count > kMostResults) in_.fail_at(start, format("%{} cannot have {} results", name, count));
      groups.push_back({name, start, static_cast<int>(count), new_values(static_cast<int>(count))});
    });
    return groups;
  }

  Operation operation() {
    const size_t start = in_.offset();
    Operation op{.place = in_.place_of(start), .first_result = value_count_};
    const std::vector<Group> groups = result_groups();
    const auto count = static_cast<size_t>(value_count_ - op.first_result);
    if (!groups.empty()) op.label = {groups[0].name.data() - 1, groups[0].name.size() + 1};
    if (in_.peek() == '"') {
      generic_form(op);
    } else {
      pretty_form(op, count);
    }
    if (op.result_types.size() != count) {
      in_.fail_at(start, format("{} has {} results, but types for {}", op.name, count, op.result_types.size()));
    }
    attributes_.location();
    for (const Group& group : groups) define(group);
    return op;
  }

  void generic_form(Operation& op) {
    op.name = in_.string();
    in_.list("(", ")", [&] { operand(op); });
    if (in_.accept("<")) {
      attributes_.dictionary(op.attributes);
      in_.expect(">");
    }
    optional_regions(op);
    optional_dictionary(op.attributes);
    in_.expect(":");
    attributes_.type_group();
    in_.expect("->");
    op.result_types = attributes_.type_group();
  }

  void pretty_form(Operation& op, size_t result_count) {
    if (!in_.sees_word()) in_.fail_expected("an operation");
    op.name = in_.word();
    if (in_.at_end()) in_.fail_expected("the rest of the operation");
    if (op.name.find('.') == std::string::npos) op.name.insert(0, op.name == "module" ? "builtin." : "func.");
    if (op.name == "builtin.module") return module(op);
    if (op.name == "func.func") return function(op);
    if (op.name == "stablehlo.while") return while_loop(op, result_count);
    if (op.name == "stablehlo.reduce") return reduce(op, result_count);
    if (!has_known_syntax(op.name)) {
      op.result_types.resize(result_count);
      return in_.skip_line();
    }
    optional_dictionary(op.attributes);
    items(op);
    if (op.name == "stablehlo.composite") optional_regions(op);
    optional_dictionary(op.attributes);
    const Attribute* value = op.attributes.find("value");
    if (value != nullptr && value->dense && result_count == 1 && in_.peek() != ':') {
      op.result_types = {value->dense->type};
    } else {
      signature(op, result_count);
    }
  }

  /// With no arrow, the results have the last of the types.
  void signature(Operation& op, size_t result_count) {
    if (result_count == 0 && in_.peek() != ':') return;
    in_.expect(":");
    optional_dictionary(op.attributes);
    std::vector<Type> types = in_.peek() == '(' ? attributes_.type_group() : attributes_.types();
    if (in_.accept("->")) {
      op.result_types = attributes_.type_group();
    } else {
      op.result_types.assign(types.end() - static_cast<ptrdiff_t>(std::min(result_count, types.size())), types.end());
    }
  }

  /// Most pretty forms are operands and attributes, with or without a keyword, in a list with commas.
  void items(Operation& op) {
    int unnamed = 0;
    const auto item = [&] {
      if (in_.peek() == '%') return operand(op);
      const size_t start = in_.offset();
      if (in_.sees_word()) {
        const std::string_view keyword = in_.word();
        if (in_.accept("=")) return keyword_value(op, keyword);
        in_.seek(start);
      }
      set_pretty(op, std::to_string(unnamed++), attributes_.attribute(false));
    };
    if (in_.peek() == '@' || in_.peek() == '"') item();
    if (in_.peek() == '(') {
      if (op.name == "stablehlo.composite") return;
      in_.list("(", ")", item);
      if (!op.name.ends_with(".convolution")) return;
    }
    if (in_.peek() == ':' || in_.peek() == '{' || in_.peek() == '}' || in_.sees("loc(")) return;
    do {
      item();
      if (in_.peek() == '[') subscript(op);
      if (in_.peek() == '<') in_.skip_group();
    } while (in_.accept(","));
  }

  void keyword_value(Operation& op, std::string_view keyword) {
    if (keyword == "dim_numbers" || keyword == "window") {
      Attribute fields = keyword == "window" ? attributes_.attribute() : attributes_.convolution_layout();
      for (const Attribute& field : fields.items) set_pretty(op, field.name, field);
    } else if (keyword == "batching_dims" || keyword == "contracting_dims") {
      const std::string_view role = keyword.substr(0, keyword.find('_'));
      op.attributes.set(format("lhs_{}_dimensions", role), attributes_.attribute());
      in_.expect("x");
      op.attributes.set(format("rhs_{}_dimensions", role), attributes_.attribute());
    } else if (keyword == "format") {
      in_.expect("e");
      op.attributes.set("exponent_bits", Attribute::of(in_.digits()));
      in_.expect("m");
      op.attributes.set("mantissa_bits", Attribute::of(in_.digits()));
    } else {
      set_pretty(op, keyword, attributes_.attribute(false));
    }
  }

  /// The index of get_tuple_element, or the ranges of slice.
  void subscript(Operation& op) {
    if (!op.name.ends_with(".slice")) {
      in_.expect("[");
      op.attributes.set("index", Attribute::of(in_.integer()));
      return in_.expect("]");
    }
    Ints starts;
    Ints limits;
    Ints strides;
    in_.list("[", "]", [&] {
      starts.push_back(in_.integer());
      in_.expect(":");
      limits.push_back(in_.integer());
      strides.push_back(in_.accept(":") ? in_.integer() : 1);
    });
    op.attributes.set("start_indices", Attribute::of(starts));
    op.attributes.set("limit_indices", Attribute::of(limits));
    op.attributes.set("strides", Attribute::of(strides));
  }

  void keyword_dictionary(Operation& op) {
    if (in_.accept_word("attributes")) attributes_.dictionary(op.attributes);
  }

  void module(Operation& op) {
    if (in_.peek() == '@') op.attributes.set("sym_name", attributes_.attribute());
    keyword_dictionary(op);
    op.regions.push_back(region());
  }

  void function(Operation& op) {
    if (in_.sees_word()) op.attributes.set("sym_visibility", attributes_.attribute());
    if (in_.peek() != '@') in_.fail_expected("the function's name");
    op.attributes.set("sym_name", attributes_.attribute());
    Attribute of_arguments{.kind = Kind::List};
    Attribute of_results{.kind = Kind::List};
    std::vector<Argument> parameters;
    in_.list("(", ")", [&] {
      // A declaration gives the types alone.
      parameters.push_back(in_.peek() == '%' ? argument(of_arguments) : Argument{.type = annotated_type(of_arguments)});
    });
    if (in_.accept("->")) {
      if (in_.peek() == '(') {
        in_.list("(", ")", [&] { annotated_type(of_results); });
      } else {
        attributes_.type();
      }
    }
    op.attributes.set("arg_attrs", std::move(of_arguments));
    op.attributes.set("res_attrs", std::move(of_results));
    keyword_dictionary(op);
    const bool is_declaration = op.attributes.find("sym_visibility") != nullptr && in_.peek() != '{' && !in_.at_end();
    if (!is_declaration) op.regions.push_back(region(std::move(parameters)));
  }

  void while_loop(Operation& op, size_t result_count) {
    std::vector<Argument> carried;
    in_.list("(", ")", [&] {
      carried.push_back(untyped_argument());
      in_.expect("=");
      operand(op);
    });
    signature(op, result_count);
    for (size_t i = 0; i < std::min(carried.size(), op.result_types.size()); ++i) carried[i].type = op.result_types[i];
    keyword_dictionary(op);
    in_.expect_word("cond");
    op.regions.push_back(region(carried));
    in_.expect_word("do");
    op.regions.push_back(region(carried));
  }

  void reduce(Operation& op, size_t result_count) {
    Operation initial;
    do {
      in_.expect("(");
      operand(op);
      in_.expect_word("init");
      in_.expect(":");
      operand(initial);
      in_.expect(")");
    } while (in_.accept(","));
    std::ranges::copy(initial.operands, std::back_inserter(op.operands));
    const std::string_view applied = in_.accept_word("applies") ? in_.word() : "";
    in_.expect_word("across");
    in_.expect_word("dimensions");
    in_.expect("=");
    op.attributes.set("dimensions", attributes_.attribute());
    optional_dictionary(op.attributes);
    signature(op, result_count);
    op.regions.push_back(applied.empty() ? reducer() : region_that_applies(applied, op));
  }

  /// Its arguments are written in pairs, and are all the first ones and then all the second ones.
  Region reducer() {
    in_.expect_word("reducer");
    std::vector<Argument> firsts;
    std::vector<Argument> seconds;
    do {
      const size_t start = in_.offset();
      const std::vector<Argument> pair = arguments();
      if (pair.size() != 2) in_.fail_at(start, "the arguments of a reducer come in pairs");
      firsts.push_back(pair[0]);
      seconds.push_back(pair[1]);
    } while (in_.peek() == '(');
    std::ranges::move(seconds, std::back_inserter(firsts));
    return region(std::move(firsts));
  }

  Region region_that_applies(std::string_view name, const Operation& reduction) {
    Type scalar = reduction.result_types.empty() ? Type() : reduction.result_types[0];
    scalar.shape = Ints();
    const ValueNumber first = new_values(3);
    Region body{.arguments = {{first, scalar}, {first + 1, scalar}}};
    body.operations.push_back({.name = std::string(name),
                               .place = reduction.place,
                               .operands = {first, first + 1},
                               .first_result = first + 2,
                               .result_types = {scalar}});
    body.operations.push_back({.name = "stablehlo.return", .place = reduction.place, .operands = {first + 2}});
    return body;
  }

  Scanner in_;
  AttributeParser attributes_;
  ValueNumber value_count_ = 0;
  std::unordered_map<std::string_view, Group> visible_;
  /// The keys of `visible_`, in order of definition.
  std::vector<std::string_view> defined_;
};

}  // namespace

Region parse_text(std::string_view text) { return Parser(text).parse_file(); }

}  // namespace isorun::compiler::import::stablehlo
