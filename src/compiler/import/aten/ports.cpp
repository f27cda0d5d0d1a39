#include "compiler/import/aten/ports.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "compiler/import/aten/complex.h"
#include "compiler/import/common/input_shapes.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::aten {
namespace {

std::vector<std::string> dimension_names(const TensorType& type) {
  std::vector<std::string> names;
  for (const Size& size : type.sizes) names.push_back(symbol_name(size.expression));
  if (type.is_complex) names.emplace_back();
  return names;
}

/// As torch.export names an input by its path: "batch_mask" for "['batch']['Mask']".
std::string name_of_path(std::string_view path) {
  std::string name;
  for (const std::string_view step : split_at(path, "[].")) {
    if (step.empty()) continue;
    if (!name.empty()) name += '_';
    for (const unsigned char c : step) {
      if (c != '\'') name += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '_';
    }
  }
  return name;
}

}  // namespace

void check_options(const Program& program, const Options& options) {
  std::set<std::string_view> inputs;
  std::set<std::string> dimensions;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const auto found = program.graph->tensors.find(program.graph->inputs[i].text);
    if (program.inputs[i].kind != Role::Kind::User || found == program.graph->tensors.end()) continue;
    if (!inputs.insert(found->first).second) user_error("two inputs are called \"{}\"", found->first);
    for (const std::string& name : dimension_names(found->second)) dimensions.insert(name);
  }
  dimensions.erase("");
  import::check_options(options, inputs, {dimensions.begin(), dimensions.end()});
}

int Ports::variable_number(const std::string& name) const {
  const auto found = std::ranges::find(variables_, name, &tensor::Variable::name);
  return found == variables_.end() ? -1 : static_cast<int>(found - variables_.begin());
}

Value Ports::weight(const std::string& name) {
  if (const int number = variable_number(name); number >= 0)
    return b_.read_variable(number, variables_[number].initial);
  const StoredTensor& stored = weights_.by_name.at(name);
  return b_.constant(stored.data, {stored.shape.begin(), stored.shape.end()});
}

const Values& Ports::declare_inputs(const Options& options) {
  const Graph& graph = *program_.graph;
  // The program says which sizes are equal, so that is no guess.
  InputShapes shapes(options, b_, true);
  arguments_.resize(graph.inputs.size());
  std::vector<size_t> complex_inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (program_.inputs[i].kind != Role::Kind::User) continue;
    users_.push_back(i);
    const std::string& name = graph.inputs[i].text;
    if (graph.inputs[i].kind != Argument::Kind::Name) continue;
    if (graph.integers.contains(name)) {
      arguments_[i] = b_.input({name}, DType::I64, {});
      continue;
    }
    const TensorType& type = graph.type_of(name);
    const std::vector<std::string> names = dimension_names(type);
    std::vector<Dimension> dimensions;
    for (size_t d = 0; d < type.sizes.size(); ++d) {
      const Size& size = type.sizes[d];
      dimensions.push_back({size.expression.empty() ? size.example : -1, names[d], size.example});
    }
    if (!type.element) user_error("input \"{}\" has {}, which is not supported", name, type.obstacle);
    if (type.is_complex) dimensions.push_back({2});
    const Tensor x =
        b_.input({name, names}, type.is_complex ? DType::F32 : type.type(), shapes.shape_of(name, dimensions));
    arguments_[i] = x;
    if (type.is_complex) complex_inputs.push_back(i);
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (program_.inputs[i].kind != Role::Kind::User) arguments_[i] = weight(program_.inputs[i].name);
  }
  for (const size_t i : complex_inputs) arguments_[i] = from_pairs(b_, arguments_[i].tensor->read(b_));
  define_symbols();
  check_ranges();
  for (const std::string& guard : program_.guards) check_guard(guard);
  return arguments_;
}

void Ports::define_symbols() {
  const Graph& graph = *program_.graph;
  std::vector<std::pair<const Size*, Expr>> sizes;
  for (const size_t i : users_) {
    if (!arguments_[i].tensor) continue;
    const Tensor x = arguments_[i].tensor->read(b_);
    if (const auto found = graph.integers.find(graph.inputs[i].text); found != graph.integers.end()) {
      arguments_[i] = b_.read_ints(x)[0];
      sizes.emplace_back(&found->second, arguments_[i].number);
      continue;
    }
    for (int d = 0; d < x.rank(); ++d) sizes.emplace_back(&graph.type_of(graph.inputs[i].text).sizes[d], x.shape[d]);
  }
  // A size that the user has fixed fixes its symbol everywhere.
  std::ranges::stable_partition(sizes, [](const auto& entry) { return entry.second.is_constant(); });
  for (const auto& [declared, size] : sizes) lowering_.define(symbol_name(declared->expression), size);
  for (const auto& [declared, size] : sizes) {
    if (!lowering_.evaluate(*declared).defined()) solve_for_symbol(*declared, size);
  }
  for (const size_t i : users_) {
    if (!arguments_[i].tensor) continue;
    const TensorType& type = graph.type_of(graph.inputs[i].text);
    lowering_.conform(*arguments_[i].tensor, type, format("input \"{}\"", graph.inputs[i].text));
    // Later sizes are written in the symbols, and so these must be, even where that is not simpler.
    Shape shape = arguments_[i].tensor->read(b_).shape;
    for (size_t d = 0; d < shape.size(); ++d) {
      if (const Expr size = lowering_.evaluate(type.sizes[d]); size.defined() && !shape[d].is_constant())
        shape[d] = size;
    }
    arguments_[i].tensor->relabel(b_, shape);
  }
}

/// A derived dimension is `factor * symbol + offset`.
void Ports::solve_for_symbol(const Size& declared, const Expr& size) {
  std::string unknown;
  const auto at = [&](int64_t guess) {
    const Expr value = evaluate_python(declared.expression, [&](const std::string& name) {
      unknown = name;
      return Expr(guess);
    });
    return value.defined() && value.type() == DType::Index ? value : Expr(0);
  };
  const Expr offset = at(0);
  const Expr factor = at(1) - offset;
  if (factor.as_int() > 0) lowering_.define(unknown, floor_div(max(size - offset, 0), factor));
}

void Ports::check_ranges() {
  const Graph& graph = *program_.graph;
  for (const auto& [name, range] : program_.ranges) {
    const Expr size = lowering_.symbol(name);
    if (!size.defined()) continue;
    std::string what = "size " + name;
    for (const size_t i : users_) {
      if (!arguments_[i].tensor) continue;
      const Shape& shape = arguments_[i].tensor->read(b_).shape;
      if (const auto found = std::ranges::find(shape, size); found != shape.end() && !size.is_constant()) {
        what = format("dimension {} of input \"{}\"", found - shape.begin(), graph.inputs[i].text);
        break;
      }
    }
    const std::string message = without_braces(what) + " is {}, and the model was exported for ";
    // PyTorch traces as if no size were below 2, and then lets a size be 1.
    const int64_t low = range.low == 2 ? 1 : range.low.value_or(-kMaxExtent);
    if (low > -kMaxExtent) b_.check(ge(size, low), message + "at least {}", {size, low});
    if (range.high.value_or(kMaxExtent) < kMaxExtent)
      b_.check(le(size, *range.high), message + "at most {}", {size, *range.high});
  }
}

/// A symbol, or a path such as "L['x'].size()[0]".
Expr Ports::value_at(const std::string& path) const {
  if (!path.starts_with("L[")) return lowering_.symbol(path);
  const size_t end = std::min(path.find(".size()["), path.size());
  const std::string name = name_of_path(std::string_view(path).substr(1, end - 1));
  for (size_t k = 0; k < users_.size(); ++k) {
    const Argument& input = program_.graph->inputs[users_[k]];
    if (name != input.text && name != "kwargs_" + input.text && name != format("flat_args_{}", k)) continue;
    const Value& value = arguments_[users_[k]];
    if (!value.tensor) return end == path.size() ? value.number : Expr();
    const Shape& shape = value.tensor->read(b_).shape;
    for (size_t d = 0; d < shape.size(); ++d) {
      if (path.substr(end) == format(".size()[{}]", d)) return shape[d];
    }
  }
  return {};
}

void Ports::check_guard(const std::string& guard) {
  // Inputs are dense here, and strides never change a result.
  if (guard.find(".stride()") != std::string::npos || guard.find(".storage_offset()") != std::string::npos) return;
  const Expr holds = evaluate_python(guard, [&](const std::string& path) { return value_at(path); });
  if (!holds.defined() || !holds.is_host_value()) {
    user_error("the model was exported on a condition that isorun cannot check: {}", guard);
  }
  b_.check(cast(DType::Bool, holds), "the model was exported for sizes with " + without_braces(guard));
}

size_t Ports::input_called(const Role& output) const {
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const bool is_user = program_.inputs[i].kind == Role::Kind::User;
    const std::string& name = is_user ? program_.graph->inputs[i].text : program_.inputs[i].name;
    if (arguments_[i].tensor && name == output.name && is_user == (output.kind == Role::Kind::Update)) return i;
  }
  user_error("the graph updates \"{}\", which it does not take", output.name);
}

void Ports::add_output(std::string name, const Tensor& value, const TensorType* type) {
  while (!output_names_.insert(name).second) name += '_';
  b_.output({name, type != nullptr ? dimension_names(*type) : std::vector<std::string>()},
            type != nullptr && type->is_complex ? to_pairs(b_, value) : value);
}

void Ports::declare_outputs(const Values& results) {
  const Graph& graph = *program_.graph;
  b_.set_origin(-1, "");
  std::vector<std::pair<size_t, Tensor>> updates;
  for (size_t i = 0; i < results.size(); ++i) {
    const Role& role = program_.outputs[i];
    const Value& result = results[i];
    if (result.tensor && role.kind != Role::Kind::User) {
      updates.emplace_back(input_called(role), result.tensor->read(b_));
    } else if (result.tensor) {
      add_output(role.name, result.tensor->read(b_), &graph.type_of(graph.outputs[i].text));
    } else if (result.number.defined()) {
      add_output(role.name, ops::fill(b_, {}, result.number), nullptr);
    }
  }
  for (const auto& [place, elements] : updates) {
    MutableTensor& target = *arguments_[place].tensor;
    const Tensor old = target.read(b_);
    target.write(b_, ops::broadcast_to(b_, ops::convert(b_, elements, old.type), old.shape));
  }
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (!arguments_[i].tensor || !arguments_[i].tensor->is_written()) continue;
    const Tensor elements = arguments_[i].tensor->read(b_);
    const Role& role = program_.inputs[i];
    if (role.kind == Role::Kind::User) {
      add_output(graph.inputs[i].text + "_updated", elements, &graph.type_of(graph.inputs[i].text));
      continue;
    }
    changed_weights_.insert(role.name);
    if (const int number = variable_number(role.name); number >= 0) b_.write_variable(number, elements);
  }
}

}  // namespace isorun::compiler::import::aten
