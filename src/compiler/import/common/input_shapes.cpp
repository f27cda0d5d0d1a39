#include "compiler/import/common/input_shapes.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/file_ending.h"

namespace isorun::compiler::import {
namespace {

using tensor::Shape;

constexpr int64_t kTypicalBatch = 1;
constexpr int64_t kTypicalSize = 128;

template <typename Setting>
const Setting* find_setting(const std::vector<std::pair<std::string, Setting>>& settings, std::string_view name) {
  for (const auto& [key, setting] : settings) {
    if (key == name) return &setting;
  }
  return nullptr;
}

/// Exporters write "?", "-1" or "None" for any dynamic dimension.
bool is_real_name(std::string_view name) {
  return std::ranges::any_of(name, [](unsigned char c) { return std::isalpha(c); }) && lower_case(name) != "none";
}

int64_t typical_size(const Dimension& dimension, size_t place, size_t rank) {
  if (dimension.typical > 0) return dimension.typical;
  const bool is_batch = (place == 0 && rank > 1) || lower_case(dimension.name).find("batch") != std::string::npos;
  return is_batch ? kTypicalBatch : kTypicalSize;
}

Expr checked_size(int64_t size) {
  if (size < 0 || size > kMaxExtent) user_error("a dimension of size {} is negative or too large", size);
  return size;
}

Shape given_shape(const std::vector<int64_t>& sizes, const std::optional<std::vector<Dimension>>& dimensions) {
  const auto fits = [](const Dimension& declared, int64_t size) { return declared.size < 0 || declared.size == size; };
  if (dimensions && !std::ranges::equal(*dimensions, sizes, fits)) {
    const auto text = [](const Dimension& d) { return d.size < 0 ? std::string("?") : std::to_string(d.size); };
    user_error("the shape given, [{}], does not fit the model's [{}]", join(sizes, ","), join(*dimensions, ",", text));
  }
  Shape shape;
  for (const int64_t size : sizes) shape.push_back(checked_size(size));
  return shape;
}

}  // namespace

Shape InputShapes::dynamic_shape(const std::vector<Dimension>& dimensions, const std::vector<int64_t>* example) {
  Shape shape;
  std::set<std::string_view> seen;
  for (const Dimension& dimension : dimensions) {
    // A name that one input uses twice, such as "dynamic" for height and width, says nothing about the second.
    const bool may_share = speculate_ && is_real_name(dimension.name) && seen.insert(dimension.name).second;
    const std::string name(dimension.name);
    if (dimension.size >= 0) {
      shape.push_back(checked_size(dimension.size));
    } else if (const int64_t* fixed = find_setting(options_.dimensions, dimension.name)) {
      shape.push_back(checked_size(*fixed));
    } else if (may_share && named_sizes_.contains(name)) {
      shape.push_back(named_sizes_[name]);
      shares_sizes_ = true;
    } else {
      const size_t place = shape.size();
      shape.push_back(builder_.input_size(example != nullptr ? (*example)[place]
                                                             : typical_size(dimension, place, dimensions.size())));
      if (may_share) named_sizes_[name] = shape.back();
    }
  }
  return shape;
}

Shape InputShapes::shape_of(std::string_view input, const std::optional<std::vector<Dimension>>& declared,
                            int guessed_rank) {
  if (const std::vector<int64_t>* given = find_setting(options_.shapes, input)) return given_shape(*given, declared);
  const std::vector<int64_t>* example = find_setting(options_.examples, input);
  if (declared)
    return dynamic_shape(*declared, example != nullptr && example->size() == declared->size() ? example : nullptr);
  if (example == nullptr && guessed_rank < 0)
    user_error("the model does not give its rank; say --shape {}=1x3x224x224 or the like", input);
  return dynamic_shape(std::vector<Dimension>(example != nullptr ? example->size() : guessed_rank), example);
}

bool InputShapes::is_fixed(std::string_view input) const { return find_setting(options_.shapes, input) != nullptr; }

void check_options(const Options& options, const std::set<std::string_view>& inputs,
                   const std::set<std::string_view>& dimensions) {
  for (const auto& [name, size] : options.dimensions) {
    if (dimensions.contains(name)) continue;
    user_error("no input has a dimension named \"{}\"; the names are: {}", name,
               dimensions.empty() ? "none" : join(dimensions, ", "));
  }
  for (const auto& [name, shape] : options.shapes) {
    if (inputs.contains(name)) continue;
    user_error("there is no input named \"{}\"; the inputs are: {}", name, join(inputs, ", "));
  }
}

}  // namespace isorun::compiler::import
