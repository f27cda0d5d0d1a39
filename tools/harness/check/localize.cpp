#include "tools/harness/check/localize.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/output_file.h"
#include "base/scalar.h"
#include "tools/harness/cases/compare.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/check/digest.h"
#include "tools/harness/onnx/data.h"
#include "tools/harness/onnx/dataflow.h"
#include "tools/harness/onnx/variants.h"

namespace isorun::tools::harness {
namespace {

using onnx::Dataflow;
using protocol::NamedValue;
using protocol::Value;
using protocol::Values;

/// A case's tolerance suits its outputs. Values inside may be far larger, and cancel: they may also differ by this
/// share of their largest element.
constexpr double kShareOfLargest = 1e-4;

double largest_magnitude(const HostTensor& tensor) {
  double largest = 0;
  for (size_t offset = 0; is_float(tensor.type) && offset < tensor.bytes.size(); offset += byte_size(tensor.type)) {
    const double magnitude = std::abs(to_double(tensor.type, load_scalar(tensor.type, tensor.bytes.data() + offset)));
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  return largest;
}

/// A model with its data.
struct SmallCase {
  Bytes model;
  Values inputs;
  Values outputs;
};

class Localizer {
 public:
  Localizer(const Case& test, const DataSet& set, Mode mode, Engine& engine, bool is_exact)
      : test_(test),
        mode_(mode),
        is_exact_(is_exact),
        engine_(engine),
        flow_(map_file(test.model)),
        inputs_(read_inputs(test, set, test.outline.value().inputs)) {}

  std::string run(Engine& reference, const std::string& folder) {
    learn_true_values(reference);
    const std::optional<size_t> culprit = first_departure();
    if (!culprit)
      return format("no node departs from {}, which may itself differ from the stored outputs", reference.spec().name);

    // A fault of fusion, or a sum of roundings, needs some of the nodes before it to show.
    Dataflow::Nodes nodes = {*culprit};
    SmallCase small = cut(nodes, *culprit);
    bool fails = fails_alone(small);
    for (size_t steps = 1; !fails && grow(nodes, steps); steps *= 2) {
      small = cut(nodes, *culprit);
      fails = fails_alone(small);
    }
    write(small, folder);
    return format("{} is the first to depart from {}; {} {} written to {}{}", flow_.describe(*culprit),
                  reference.spec().name, nodes.size() == 1 ? "it" : format("it and {} before it", nodes.size() - 1),
                  nodes.size() == 1 ? "is" : "are", folder, fails ? "" : ", but that case does not fail");
  }

 private:
  std::vector<std::string> every_value() const {
    std::vector<std::string> names;
    for (size_t node = 0; node < flow_.size(); ++node)
      std::ranges::copy(flow_.outputs(node), std::back_inserter(names));
    return names;
  }

  void learn_true_values(Engine& reference) {
    std::vector<std::string> names = every_value();
    std::ranges::copy(flow_.external_initializers(), std::back_inserter(names));
    reference.begin_case();
    reference.load({test_.model, flow_.with_outputs(names)});
    const Values values = reference.run(inputs_);
    if (values.size() != names.size()) user_error("the reference gave {} of {} values", values.size(), names.size());
    for (size_t i = 0; i < names.size(); ++i) truth_[names[i]] = values[i].value;
    for (const auto& [name, value] : inputs_) truth_[name] = value;
  }

  Tolerance tolerance_for(const std::string& name) const {
    if (is_exact_) return {{0}, {0}};
    const std::vector<onnx::Slot>& outputs = test_.outline.value().outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].port.name == name) return test_.settings.of_output(i);
    }
    const Tolerance& common = test_.settings.common;
    const double atol =
        std::max(std::ranges::max(common.atol), kShareOfLargest * largest_magnitude(truth_.at(name).tensor));
    return {{std::ranges::max(common.rtol)}, {atol}};
  }

  /// Those of `names`, the outputs of `model`, that the engine gets wrong.
  std::set<std::string> wrong_values(Bytes model, Values inputs, const std::vector<std::string>& names) {
    if (mode_ == Mode::Constants) model = onnx::with_constant_inputs(model, inputs);
    if (mode_ == Mode::Symbolic) model = onnx::with_symbolic_sizes(model);
    engine_.begin_case();
    engine_.load({test_.model, model});
    const Values got = engine_.run(inputs);
    std::set<std::string> wrong;
    for (size_t i = 0; i < names.size(); ++i) {
      if (i >= got.size() || differs(got[i].value, names[i])) wrong.insert(names[i]);
    }
    return wrong;
  }

  bool differs(const Value& got, const std::string& name) const {
    if (is_exact_) return digest_of(got) != digest_of(truth_.at(name));
    return compare(got, {name, truth_.at(name)}, tolerance_for(name)).has_value();
  }

  std::vector<std::string> dense_outputs(size_t node) const {
    std::vector<std::string> names = flow_.outputs(node);
    std::erase_if(names, [&](const std::string& name) { return !onnx::is_dense(truth_.at(name)); });
    return names;
  }

  /// Only this node's values are asked for, so that what leads to them is compiled as in the whole model.
  bool departs(size_t node) {
    const std::vector<std::string> names = dense_outputs(node);
    return !names.empty() && !wrong_values(flow_.with_outputs(names), inputs_, names).empty();
  }

  std::optional<size_t> departing_output() {
    std::vector<std::string> names;
    for (const onnx::Slot& slot : test_.outline.value().outputs) {
      if (flow_.producer(slot.port.name)) names.push_back(slot.port.name);
    }
    const std::set<std::string> wrong = wrong_values(flow_.with_outputs(names), inputs_, names);
    return wrong.empty() ? std::nullopt : flow_.producer(*wrong.begin());
  }

  /// Bisects the ancestry of a wrong output. A node that is right clears all that it depends on.
  std::optional<size_t> first_departure() {
    std::optional<size_t> culprit = departing_output();
    Dataflow::Nodes cleared;
    while (culprit) {
      std::vector<size_t> suspects = flow_.ancestry(*culprit);
      std::erase_if(suspects, [&](size_t node) {
        return node == culprit || cleared.contains(node) || dense_outputs(node).empty();
      });
      if (suspects.empty()) break;
      const size_t middle = suspects[suspects.size() / 2];
      if (departs(middle)) {
        culprit = middle;
      } else {
        std::ranges::copy(flow_.ancestry(middle), std::inserter(cleared, cleared.end()));
      }
    }
    return culprit;
  }

  /// Adds the producers of `nodes`, `steps` times over, and says whether there were any.
  bool grow(Dataflow::Nodes& nodes, size_t steps) const {
    const size_t before = nodes.size();
    for (size_t step = 0; step < steps; ++step) {
      for (const std::string& name : flow_.needs(nodes)) {
        if (const std::optional<size_t> producer = flow_.producer(name)) nodes.insert(*producer);
      }
    }
    return nodes.size() > before;
  }

  SmallCase cut(Dataflow::Nodes& nodes, size_t last) const {
    SmallCase small;
    Values constants;
    const auto is_input = [&](const std::string& name) {
      return std::ranges::count(inputs_, name, &NamedValue::name) > 0;
    };
    for (const std::string& name : flow_.needs(nodes)) {
      if (!truth_.contains(name)) continue;
      const NamedValue known = {name, truth_.at(name)};
      const std::optional<size_t> producer = flow_.producer(name);
      if (!onnx::is_dense(known.value)) {
        if (!producer) user_error("{} needs the input \"{}\", which is no tensor", flow_.describe(last), name);
        nodes.insert(*producer);
        return cut(nodes, last);
      }
      const bool is_constant = producer ? flow_.operator_of(*producer) == "Constant" : !is_input(name);
      (is_constant ? constants : small.inputs).push_back(known);
    }
    for (const std::string& name : dense_outputs(last)) small.outputs.push_back({name, truth_.at(name)});
    if (small.outputs.empty()) user_error("{} is the first to depart, and gives no tensor", flow_.describe(last));
    small.model = flow_.cut(nodes, small.inputs, constants, small.outputs);
    return small;
  }

  bool fails_alone(const SmallCase& small) {
    std::vector<std::string> names;
    for (const NamedValue& output : small.outputs) names.push_back(output.name);
    return !wrong_values(small.model, small.inputs, names).empty();
  }

  void write(const SmallCase& small, const std::string& folder) const {
    if (std::error_code absent; std::filesystem::equivalent(folder + "/model.onnx", test_.model, absent)) {
      user_error("{} is the case itself; give another --localize-dir", folder);
    }
    const std::string data = folder + "/test_data_set_0";
    make_folders(data);
    write_file(folder + "/model.onnx", onnx::as_text(small.model));
    for (const auto& [prefix, values] : {std::pair("input_", &small.inputs), std::pair("output_", &small.outputs)}) {
      for (const auto& earlier : numbered_paths(data, prefix, ".pb")) std::remove(earlier.second.c_str());
      for (size_t i = 0; i < values->size(); ++i)
        write_file(format("{}/{}{}.pb", data, prefix, i), onnx::tensor_proto((*values)[i]).encode());
    }
    std::vector<Tolerance> tolerances;
    for (const NamedValue& output : small.outputs) tolerances.push_back(tolerance_for(output.name));
    write_tolerances(folder + "/data.json", tolerances);
  }

  const Case& test_;
  Mode mode_;
  bool is_exact_;
  Engine& engine_;
  Dataflow flow_;
  Values inputs_;
  /// The reference's value for each name.
  std::map<std::string, Value> truth_;
};

}  // namespace

std::string localize(const Case& test, const DataSet& set, Mode mode, Engine& engine, Engine& reference,
                     const std::string& folder, bool is_exact) {
  if (!test.outline) return "only ONNX models can be localized";
  try {
    return Localizer(test, set, mode, engine, is_exact).run(reference, folder);
  } catch (const std::runtime_error& error) {
    return format("it could not be localized: {}", error.what());
  }
}

}  // namespace isorun::tools::harness
