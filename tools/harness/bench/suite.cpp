#include "tools/harness/bench/suite.h"

#include <algorithm>

#include "base/file_ending.h"
#include "tools/harness/bench/sources.h"
#include "tools/harness/cases/files.h"
#include "tools/harness/cases/toml_reader.h"

namespace isorun::tools::harness::bench {
namespace {

constexpr int64_t kSuiteVersion = 1;
constexpr int64_t kMaxCores = 1024;
/// Keeps the width of a range, and each number in it, exact in a double.
constexpr int64_t kMaxNumber = int64_t{1} << 52;

class SuiteReader : public TomlReader {
 public:
  using TomlReader::TomlReader;

  Suite read_file(const toml::table& file) {
    require_version(file, kSuiteVersion);
    allow_keys(file, {"version", "model", "device", "benchmark"});
    for_each_member(file, "model", [&](const std::string& name, const toml::node& node) {
      suite_.models[name] = read_model(plain_name(name, node), table_of(name, node));
    });
    for_each_member(file, "device", [&](const std::string& name, const toml::node& node) {
      suite_.devices[name] = read_device(plain_name(name, node), table_of(name, node));
    });
    const toml::node* matrices = file.get("benchmark");
    if (matrices == nullptr || !matrices->is_array_of_tables())
      fail(matrices ? *matrices : file, "a suite needs tables that start with [[benchmark]]");
    for (const toml::node& node : *matrices->as_array()) suite_.matrices.push_back(read_matrix(*node.as_table()));
    return std::move(suite_);
  }

 private:
  void allow_keys(const toml::table& table, std::initializer_list<std::string_view> keys) const {
    for (const auto& [key, value] : table) {
      if (std::ranges::count(keys, key.str()) == 0)
        fail(value, format("unknown key \"{}\"; the keys here are {}", key.str(), join(keys, ", ")));
    }
  }

  const toml::table& table_of(std::string_view key, const toml::node& node) const {
    if (!node.is_table()) fail(node, format("\"{}\" takes a table", key));
    return *node.as_table();
  }

  template <typename Visit>
  void for_each_member(const toml::table& table, std::string_view key, const Visit& visit) const {
    if (!table.contains(key)) return;
    for (const auto& [name, value] : table_of(key, *table.get(key))) visit(std::string(name.str()), value);
  }

  /// If the key is there, replaces `list` by what `read` makes of each of its items.
  template <typename Item, typename Read>
  void read_list(const toml::table& table, std::string_view key, std::vector<Item>& list, const Read& read) const {
    if (!table.contains(key)) return;
    list.clear();
    for (const toml::node* item : items(key, *table.get(key))) list.push_back(read(*item));
  }

  void read_texts(const toml::table& table, std::string_view key, std::vector<std::string>& list) const {
    if (table.contains(key)) list = texts(key, *table.get(key));
  }

  std::string optional_text(const toml::table& table, std::string_view key) const {
    return table.contains(key) ? text(key, *table.get(key)) : "";
  }

  int64_t integer(std::string_view key, const toml::node& node, int64_t least, int64_t most) const {
    const std::optional<int64_t> value = node.value_exact<int64_t>();
    if (!value || *value < least || *value > most)
      fail(node, format("\"{}\" takes a whole number from {} to {}", key, least, most));
    return *value;
  }

  std::optional<double> positive(const toml::table& table, std::string_view key, double most) const {
    if (!table.contains(key)) return std::nullopt;
    const double value = table.get(key)->value_or(0.0);
    if (value > 0 && value <= most) return value;
    fail(*table.get(key), format("\"{}\" takes a number above 0, up to {}", key, most));
  }

  bool flag(std::string_view key, const toml::node& node) const {
    if (!node.is_boolean()) fail(node, format("\"{}\" takes true or false", key));
    return node.as_boolean()->get();
  }

  std::string plain_name(const std::string& name, const toml::node& node) const {
    if (name.empty() || name.find_first_of("/,= ") != std::string::npos)
      fail(node, format("the name \"{}\" becomes part of ids, so it may have no slash, comma, = or space", name));
    return name;
  }

  std::string beside_suite(const std::string& name) const {
    return name.starts_with('/') ? name : path().substr(0, path().rfind('/') + 1) + name;
  }

  Sizes read_sizes(const toml::table& table) const {
    Sizes sizes;
    for (const auto& [key, value] : table) {
      const std::string name(key.str());
      if (!value.is_array()) {
        sizes.dimensions[name] = integer(name, value, 0, kMaxNumber);
        continue;
      }
      std::vector<int64_t>& shape = sizes.shapes[name];
      for (const toml::node& size : *value.as_array()) shape.push_back(integer(name, size, 0, kMaxNumber));
    }
    return sizes;
  }

  Model read_model(const std::string& name, const toml::table& table) const {
    allow_keys(table, {"source", "sha256", "sizes", "ranges", "torch", "tolerance"});
    Model model = {name, optional_text(table, "source"), optional_text(table, "sha256")};
    if (model.source.empty()) fail(table, format("the model \"{}\" has no \"source\"", name));
    if (table.contains("sha256") && !is_sha256(model.sha256))
      fail(*table.get("sha256"), "\"sha256\" takes 64 hexadecimal digits, in lower case");
    if (!is_remote(model.source)) model.source = beside_suite(model.source);
    if (table.contains("sizes")) model.sizes = read_sizes(table_of("sizes", *table.get("sizes")));
    for_each_member(table, "ranges", [&](const std::string& input, const toml::node& node) {
      const std::vector<const toml::node*> ends = items(input, node);
      if (ends.size() != 2) fail(node, format("write the range of \"{}\" as [LEAST, GREATEST]", input));
      const int64_t least = integer(input, *ends[0], -kMaxNumber, kMaxNumber);
      model.ranges[input] = {least, integer(input, *ends[1], least, kMaxNumber)};
    });
    if (table.contains("torch")) model.definition = parse_definition(beside_suite(optional_text(table, "torch")), name);
    model.tolerance = positive(table, "tolerance", 1);
    return model;
  }

  Device read_device(const std::string& name, const toml::table& table) const {
    allow_keys(table, {"device", "cores", "architecture", "tags"});
    Device device = {name, table.contains("device") ? optional_text(table, "device") : name};
    read_list(table, "cores", device.cores,
              [&](const toml::node& item) { return static_cast<int>(integer("cores", item, 0, kMaxCores - 1)); });
    device.architecture = optional_text(table, "architecture");
    read_texts(table, "tags", device.tags);
    return device;
  }

  std::string model_name(const toml::node& node) const {
    std::string name = text("models", node);
    if (!suite_.models.contains(name)) fail(node, format("there is no table [model.{}]", name));
    return name;
  }

  std::string precision(const toml::node& node) const {
    std::string name = text("precision", node);
    if (std::ranges::count(kPrecisions, name) == 0)
      fail(node, format("unknown precision \"{}\"; choose from {}", name, join(kPrecisions, ", ")));
    return name;
  }

  Matrix read_matrix(const toml::table& table) const {
    allow_keys(table, {"name", "presets", "models", "devices", "vs", "precision", "threads", "sizes", "symbolic",
                       "compile_only", "rounds", "seconds"});
    Matrix matrix = {optional_text(table, "name")};
    read_texts(table, "presets", matrix.presets);
    read_texts(table, "devices", matrix.devices);
    read_texts(table, "vs", matrix.peers);
    read_list(table, "models", matrix.models, [&](const toml::node& item) { return model_name(item); });
    if (matrix.models.empty()) fail(table, "this benchmark names no \"models\"");
    read_list(table, "precision", matrix.precisions, [&](const toml::node& item) { return precision(item); });
    read_list(table, "threads", matrix.threads, [&](const toml::node& item) {
      return item.value<std::string_view>() == "all" ? 0 : static_cast<int>(integer("threads", item, 1, kMaxCores));
    });
    read_list(table, "sizes", matrix.sizes,
              [&](const toml::node& item) { return read_sizes(table_of("sizes", item)); });
    read_list(table, "symbolic", matrix.symbolic, [&](const toml::node& item) { return flag("symbolic", item); });
    if (const toml::node* node = table.get("compile_only")) matrix.compile_only = flag("compile_only", *node);
    if (const toml::node* node = table.get("rounds"))
      matrix.effort.rounds = static_cast<int>(integer("rounds", *node, 1, kMaxRounds));
    matrix.effort.seconds = positive(table, "seconds", kMaxSeconds);
    return matrix;
  }

  Suite suite_;
};

}  // namespace

Suite read_suite(const std::string& path) {
  SuiteReader reader(path);
  return reader.read_file(reader.parse(read_text(path)));
}

Definition parse_definition(const std::string& text, const std::string& model_name) {
  const size_t colon = text.rfind(':');
  if (has_ending(text, ".py") || colon == std::string::npos) return {text, "build", model_name};
  return {text.substr(0, colon), text.substr(colon + 1), model_name};
}

}  // namespace isorun::tools::harness::bench
