#include "compiler/import/stablehlo/module.h"

#include <algorithm>
#include <set>

#include "compiler/import/common/errors.h"
#include "compiler/import/stablehlo/registry.h"

namespace isorun::compiler::import::stablehlo {
namespace {

constexpr size_t kPlacesShown = 3;

std::string text_or_empty(const Operation& op, std::string_view key) {
  const Attribute* found = op.attributes.find(key);
  return found == nullptr ? "" : found->text;
}

/// JAX wraps CHLO's operators in composites. The operator is faster and more exact than its decomposition.
void unwrap_composite(Operation& op) {
  const std::string name = op.name == "stablehlo.composite" ? text_or_empty(op, "name") : "";
  if (!name.starts_with("chlo.") || Registry::built_in().find(name) == nullptr) return;
  const Attribute* attributes = op.attributes.find("composite_attributes");
  op.attributes.items = attributes == nullptr ? std::vector<Attribute>() : attributes->items;
  op.name = name;
}

void prepare_operations(Region& region, std::vector<tensor::Origin>& origins) {
  for (Operation& op : region.operations) {
    unwrap_composite(op);
    // Constants would crowd out the work in a profile.
    if (op.name == "stablehlo.constant") continue;
    op.origin = static_cast<int>(origins.size());
    const std::string type = operator_name(op);
    origins.push_back({format("{}{}line {}", op.label, op.label.empty() ? "" : " in ", op.place.line),
                       type.starts_with("stablehlo.") ? type.substr(type.find('.') + 1) : type});
    for (Region& inner : op.regions) prepare_operations(inner, origins);
  }
}

/// Visits the entry points and the functions that they come to call.
class Survey {
 public:
  explicit Survey(const Module& module) : module_(module), pending_(module.entry_points()) {
    reached_.insert(pending_.begin(), pending_.end());
    for (size_t i = 0; i < pending_.size(); ++i) visit_regions(*pending_[i]);
  }

  bool finds_checks() const { return finds_checks_; }
  /// Whether a custom call takes it in place of a region. JAX leaves those public.
  bool is_combiner(const Operation* function) const { return combiners_.contains(function); }

  void refuse_unsupported() const {
    if (unsupported_.empty()) return;
    const std::string lines = join(unsupported_, "\n  ", [](const auto& entry) {
      const size_t shown = std::min(entry.second.size(), kPlacesShown);
      const size_t rest = entry.second.size() - shown;
      const auto places = join(std::span(entry.second).first(shown), ", ", [](Place at) { return to_string(at); });
      return format("{} at {}{}", entry.first, places, rest == 0 ? "" : format(" and {} more places", rest));
    });
    if (unsupported_.size() == 1) user_error("unsupported {}", lines);
    user_error("{} unsupported operators and types:\n  {}", unsupported_.size(), lines);
  }

 private:
  void visit_regions(const Operation& op) {
    for (const Region& region : op.regions) {
      for (const Argument& argument : region.arguments) visit(argument.type, op.place);
      for (const Operation& inner : region.operations) visit(inner);
    }
  }

  void visit(const Type& type, Place place) {
    if (type.kind == Type::Kind::Unsupported) note(format("type {}", type.name), place);
    for (const Type& item : type.items) visit(item, place);
  }

  void visit(const Operation& op) {
    const std::string name = operator_name(op);
    finds_checks_ = finds_checks_ || name.starts_with("check.") || name.starts_with("@check.");
    if (!op.is_return() && Registry::built_in().find(name) == nullptr) {
      note(format("{} {}", name.starts_with('@') ? "custom call" : "operator", name), op.place);
    }
    for (const Type& type : op.result_types) visit(type, op.place);
    if (name == "func.call") reach(op, text_or_empty(op, "callee"));
    if (name == "stablehlo.composite") reach(op, text_or_empty(op, "decomposition"));
    if (const Attribute* called = op.attributes.find("called_computations")) {
      for (const Attribute& callee : called->items) {
        reach(op, callee.text);
        combiners_.insert(&module_.function(callee.text));
      }
    }
    visit_regions(op);
  }

  void reach(const Operation& caller, const std::string& name) {
    try {
      const Operation* callee = &module_.function(name);
      if (reached_.insert(callee).second) pending_.push_back(callee);
    } catch (const UserError& error) {
      fail_in(caller, error.what());
    }
  }

  void note(const std::string& what, Place place) {
    std::vector<Place>& places = unsupported_[what];
    if (places.empty() || places.back().line != place.line) places.push_back(place);
  }

  const Module& module_;
  std::vector<const Operation*> pending_;
  std::set<const Operation*> reached_;
  std::set<const Operation*> combiners_;
  std::map<std::string, std::vector<Place>> unsupported_;
  bool finds_checks_ = false;
};

bool has_body(const Operation& function) {
  return function.regions.size() == 1 && !function.regions[0].operations.empty();
}

}  // namespace

std::string operator_name(const Operation& op) {
  return op.name == "stablehlo.custom_call" ? "@" + text_or_empty(op, "call_target_name") : op.name;
}

void fail_in(const Operation& op, std::string_view cause) {
  throw NodeError(format("{}: {}: {}", to_string(op.place), operator_name(op), cause));
}

Module::Module(Region top, std::vector<tensor::Origin>& origins) : top_(std::move(top)) {
  prepare_operations(top_, origins);
  collect(top_);
  const Survey survey(*this);
  survey.refuse_unsupported();
  std::erase_if(entry_points_, [&](const Operation* function) { return survey.is_combiner(function); });
  if (entry_points_.empty()) user_error("the file has no public function");
  checks_itself_ = survey.finds_checks();
  if (checks_itself_ && !functions_.contains("main")) add_main_of_tests();
}

void Module::collect(const Region& region) {
  for (const Operation& op : region.operations) {
    const std::string name = text_or_empty(op, "sym_name");
    if (op.name == "builtin.module") {
      if (name_.empty()) name_ = name;
      for (const Region& inner : op.regions) collect(inner);
    } else if (op.name == "func.func") {
      if (!functions_.emplace(name, &op).second) fail_in(op, format("@{} is defined twice", name));
      const std::string visibility = text_or_empty(op, "sym_visibility");
      if (has_body(op) && (visibility.empty() || visibility == "public" || name == "main")) {
        entry_points_.insert(name == "main" ? entry_points_.begin() : entry_points_.end(), &op);
      }
    } else if (op.name != "sdy.mesh") {
      fail_in(op, "only functions are supported outside a function");
    }
  }
}

/// A file of many tests is run as one.
void Module::add_main_of_tests() {
  main_of_tests_ = {.name = "func.func", .regions = {Region()}};
  main_of_tests_.attributes.set("sym_name", Attribute::of_text("main"));
  std::vector<Operation>& calls = main_of_tests_.regions[0].operations;
  for (const Operation* test : entry_points_) {
    const Region& body = test->regions[0];
    if (!body.arguments.empty()) continue;
    calls.push_back({.name = "func.call", .place = test->place});
    calls.back().attributes.set("callee", test->attributes.at("sym_name"));
  }
  if (calls.empty()) return;
  calls.push_back({.name = "func.return"});
  entry_points_ = {&main_of_tests_};
}

const Operation& Module::function(const std::string& name) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) user_error("there is no function @{}", name);
  if (!has_body(*found->second)) user_error("the function @{} has no body", name);
  return *found->second;
}

}  // namespace isorun::compiler::import::stablehlo
