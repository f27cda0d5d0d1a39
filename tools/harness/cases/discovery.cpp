#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "base/error.h"
#include "base/file_ending.h"
#include "tools/harness/cases/case.h"
#include "tools/harness/cases/files.h"

namespace isorun::tools::harness {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 6> kModelSuffixes = {".onnx", ".tflite", ".mlir", ".pt2", ".gguf", ".isorun"};
constexpr std::array<std::string_view, 5> kOnnxSuites = {"node", "simple", "pytorch-converted", "pytorch-operator",
                                                         "light"};
constexpr std::string_view kLightPrefix = "light_";

/// The last `count` parts of a path.
std::string path_ending(const std::string& path, size_t count) {
  const std::string whole = (fs::absolute(path) / "").lexically_normal().parent_path().string();
  size_t start = whole.size();
  for (size_t i = 0; i < count && start > 0; ++i) start = whole.rfind('/', start - 1);
  return whole.substr(start + 1);
}

std::string suite_of(const Case& test) { return test.name.substr(0, test.name.find('/')); }

/// ONNX's own tests are held to the tolerance of its test runner.
Tolerance default_tolerance(const Case& test) {
  const bool is_onnx_test =
      std::ranges::count(kOnnxSuites, suite_of(test)) > 0 || (test.outline && test.outline->producer == "backend-test");
  return is_onnx_test ? Tolerance{.rtol = {1e-3}, .atol = {1e-7}} : Tolerance();
}

Case make_case(const std::string& path, const std::string& model, const std::string& settings_path) {
  Case test = {.name = path_ending(path, 2), .path = path, .model = model};
  test.outline = onnx::read_outline(map_file(model));
  const Tolerance defaults = default_tolerance(test);
  test.settings = is_file(settings_path) ? read_settings(settings_path, defaults) : Settings{defaults};
  test.settings.tags.push_back(suite_of(test));
  if (test.outline) {
    for (const std::string& type : test.outline->types) test.settings.tags.push_back(type);
  }
  return test;
}

Case folder_case(const std::string& folder, const std::string& model) {
  Case test = make_case(folder, model, folder + "/data.json");
  for (const auto& [number, path] : numbered_paths(folder, "test_data_set_", "")) {
    test.data_sets.push_back({format("test_data_set_{}", number), numbered_paths(path, "input_", ".pb"),
                              numbered_paths(path, "output_", ".pb")});
  }
  if (test.data_sets.empty()) {
    test.inputs = Inputs::Seeded;
    test.data_sets.push_back({"seeded inputs"});
  }
  if (is_file(folder + "/expect.txt")) {
    const std::string text = read_text(folder + "/expect.txt");
    test.refusal = text.substr(0, text.find('\n'));
  }
  return test;
}

/// A model on its own, or one of ONNX's light_NAME.onnx, whose outputs lie beside it and whose tolerance in `real`.
Case file_case(const fs::path& model) {
  const std::string folder = model.has_parent_path() ? model.parent_path().string() : ".";
  const std::string stem = model.stem().string();
  DataSet set = {"ramp inputs"};
  if (stem.starts_with(kLightPrefix)) set.outputs = numbered_paths(folder, stem + "_output_", ".pb");
  const bool is_light = !set.outputs.empty();
  Case test = make_case(
      model, model, is_light ? format("{}/../real/test_{}/data.json", folder, stem.substr(kLightPrefix.size())) : "");
  test.inputs = is_light ? Inputs::Ramp : Inputs::Seeded;
  test.data_sets = {is_light ? set : DataSet{"seeded inputs"}};
  return test;
}

class Finder {
 public:
  void visit(const std::string& path) {
    // Links may lead in a circle, and paths may overlap.
    if (!seen_.insert(fs::canonical(path)).second) return;
    if (!is_folder(path)) return catalog.cases.push_back(file_case(path));
    if (const std::optional<std::string> model = model_in(path))
      return catalog.cases.push_back(folder_case(path, *model));
    catalog.whole_suites.insert(path_ending(path, 1));
    for (const std::string& name : folder_contents(path)) {
      const std::string inner = format("{}/{}", path, name);
      const bool is_model = std::ranges::count(kModelSuffixes, lower_case(fs::path(name).extension().string())) > 0;
      if (is_folder(inner) || (is_model && is_file(inner))) visit(inner);
    }
  }

  Catalog catalog;

 private:
  std::set<fs::path> seen_;
};

/// Gives cases that share a name more of their paths, until none do.
void make_names_unique(std::vector<Case>& cases) {
  for (size_t parts = 3;; ++parts) {
    std::map<std::string, int> uses;
    for (const Case& test : cases) ++uses[test.name];
    if (uses.size() == cases.size()) return;
    for (Case& test : cases) {
      if (uses[test.name] == 1) continue;
      const std::string longer = path_ending(test.path, parts);
      if (parts > PATH_MAX / 2) user_error("two cases are both called {}; give their paths without \"..\"", longer);
      test.name = longer;
    }
  }
}

}  // namespace

std::optional<std::string> model_in(const std::string& folder) {
  const std::vector<std::string> names = folder_contents(folder);
  for (const std::string_view suffix : kModelSuffixes) {
    for (const std::string& name : names) {
      std::string model = format("{}/{}", folder, name);
      if (lower_case(name) == format("model{}", suffix) && is_file(model)) return model;
    }
  }
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) != 0; };
  if (has("config.json") && (has("model.safetensors") || has("model.safetensors.index.json")))
    return folder + "/config.json";
  return std::nullopt;
}

Catalog find_cases(const std::vector<std::string>& paths) {
  Finder finder;
  for (std::string path : paths) {
    while (path.size() > 1 && path.back() == '/') path.pop_back();
    if (!is_file(path) && !is_folder(path)) user_error("{}: there is no such file or folder", path);
    finder.visit(path);
  }
  make_names_unique(finder.catalog.cases);
  std::ranges::sort(finder.catalog.cases, {}, &Case::name);
  return std::move(finder.catalog);
}

}  // namespace isorun::tools::harness
