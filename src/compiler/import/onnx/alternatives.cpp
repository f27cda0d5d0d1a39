#include "compiler/import/onnx/alternatives.h"

#include <algorithm>
#include <exception>

#include "compiler/import/common/errors.h"

namespace isorun::compiler::import::onnx {
namespace {

/// The cases of one result that have one structure, at most one from each arm.
struct Merged {
  Value structure;
  /// By arm. The condition is false where the arm has no such case.
  std::vector<Case> parts;
};

std::vector<Case> cases_of(const Value& value) {
  const auto* cases = std::get_if<Cases>(&value);
  return cases != nullptr ? *cases->list : std::vector<Case>{{boolean(true), value}};
}

/// Whether merging two packed values of one structure would lose what later nodes may need to know.
bool knows_more_apart(Builder& b, const Value& first, const Value& second) {
  if (const auto* list = std::get_if<PackedList>(&first)) {
    const uint32_t other = std::get<PackedList>(second).ranks;
    return list->ranks != 0 && other != 0 && list->ranks != other;
  }
  const auto is_list_of_sizes = [&](const Value& value) {
    constexpr int64_t kLongest = 64;
    const auto* x = std::get_if<Tensor>(&value);
    return x != nullptr && x->type == DType::I64 && x->rank() == 1 &&
           x->shape[0].as_int().value_or(kMaxExtent) <= kLongest && b.known_elements(*x);
  };
  return is_list_of_sizes(first) && is_list_of_sizes(second) &&
         std::get<Tensor>(first).shape != std::get<Tensor>(second).shape;
}

void merge_case(Builder& b, Case one, size_t arm, size_t arm_count, Merging merging, std::vector<Merged>& merged) {
  for (Merged& other : merged) {
    const std::optional<Value> common = common_structure(other.structure, one.value);
    if (!common || !other.parts[arm].condition.is_false()) continue;
    if (merging == Merging::KeepKnowledge && knows_more_apart(b, other.structure, one.value)) continue;
    other.structure = *common;
    other.parts[arm] = std::move(one);
    return;
  }
  merged.push_back({one.value, std::vector<Case>(arm_count, {boolean(false)})});
  merged.back().parts[arm] = std::move(one);
}

}  // namespace

std::optional<std::string> Alternatives::add(const Expr& condition, FunctionRef<Values()> side) {
  tensor::Arm arm = b_.start_arm(condition);
  try {
    b_.extend(arm, [&] { values_.push_back(side()); });
  } catch (const LimitError&) {
    throw;
  } catch (const UserError& error) {
    return error.what();
  }
  arms_.push_back(std::move(arm));
  return std::nullopt;
}

Values Alternatives::join(Merging merging) {
  if (arms_.size() == 1) {
    b_.join(std::move(arms_));
    return std::move(values_[0]);
  }
  std::vector<std::vector<Merged>> results(values_.at(0).size());
  for (size_t k = 0; k < arms_.size(); ++k) {
    if (values_[k].size() != results.size()) {
      user_error("its branches give {} and {} results", results.size(), values_[k].size());
    }
    b_.extend(arms_[k], [&] {
      for (size_t i = 0; i < results.size(); ++i) {
        for (Case& one : cases_of(values_[k][i])) {
          one.value = packed(b_, {one.value})[0];
          merge_case(b_, std::move(one), k, arms_.size(), merging, results[i]);
        }
      }
    });
  }
  for (const std::vector<Merged>& cases : results) {
    for (const auto& [structure, parts] : cases) {
      for (size_t k = 0; k < arms_.size(); ++k) {
        const bool has_it = !parts[k].condition.is_false();
        const Tensors given = has_it ? flatten({parts[k].value}) : Tensors(flatten({structure}).size());
        arms_[k].results.insert(arms_[k].results.end(), given.begin(), given.end());
        if (cases.size() > 1) arms_[k].flags.push_back(parts[k].condition);
      }
    }
  }

  const tensor::Arm joined = b_.join(std::move(arms_));
  std::span<const Tensor> tensors = joined.results;
  auto flag = joined.flags.begin();
  Values values;
  for (const std::vector<Merged>& cases : results) {
    std::vector<Case> list;
    for (const Merged& one : cases) {
      list.push_back({cases.size() > 1 ? *flag++ : boolean(true), unflatten({one.structure}, tensors)[0]});
      tensors = tensors.subspan(flatten({one.structure}).size());
    }
    values.push_back(list.size() == 1 ? list[0].value : Cases{std::make_shared<std::vector<Case>>(list)});
  }
  return values;
}

Values choose(Builder& b, const Exprs& conditions, FunctionRef<Values(size_t)> side, Merging merging) {
  std::vector<size_t> possible;
  for (size_t i = 0; i < conditions.size(); ++i) {
    const std::optional<bool> known = b.decide(conditions[i]);
    if (known == true) return side(i);
    if (!known) possible.push_back(i);
  }
  if (possible.size() <= 1) return side(possible.empty() ? 0 : possible[0]);

  Alternatives alternatives(b);
  std::exception_ptr failure;
  std::vector<std::pair<size_t, std::string>> invalid;
  for (const size_t i : possible) {
    const auto lower = [&] {
      try {
        return side(i);
      } catch (const UserError&) {
        failure = std::current_exception();
        throw;
      }
    };
    if (std::optional<std::string> why = alternatives.add(conditions[i], lower)) invalid.emplace_back(i, *why);
  }
  if (alternatives.empty()) std::rethrow_exception(failure);
  for (const auto& [i, why] : invalid) b.check(!conditions[i], "this run takes a branch that is invalid: " + why);
  return alternatives.join(merging);
}

Values for_each_case(Builder& b, const Value& value, FunctionRef<Values(const Value&)> side, Merging merging) {
  const std::vector<Case> cases = cases_of(value);
  Exprs conditions;
  for (const Case& one : cases) conditions.push_back(one.condition);
  return choose(b, conditions, [&](size_t i) { return side(cases[i].value); }, merging);
}

Value settle(Builder& b, const Value& value, FunctionRef<void(const Value&)> require) {
  const auto pass_on = [&](const Value& one) {
    require(one);
    return Values{one};
  };
  return std::holds_alternative<Cases>(value) ? for_each_case(b, value, pass_on, Merging::Always)[0] : value;
}

}  // namespace isorun::compiler::import::onnx
