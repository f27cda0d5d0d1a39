#include "tools/cli/common/inputs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/os/file_status.h"
#include "format/io/seeded.h"
#include "format/module/signature.h"
#include "runtime/device/host_limits.h"

namespace isorun::tools::cli {
namespace {

using module::Port;

/// Splits NAME=FILE. Either may hold an "=" itself, so the split that leaves an existing file wins.
std::pair<std::string, std::string> split_name(const std::string& text) {
  const auto exists = [](const std::string& path) { return os::file_status(path).has_value(); };
  const size_t first = text.find('=');
  for (size_t equals = first; equals != std::string::npos; equals = text.find('=', equals + 1)) {
    if (exists(text.substr(equals + 1))) return {text.substr(0, equals), text.substr(equals + 1)};
  }
  if (first == std::string::npos || exists(text)) return {"", text};
  return {text.substr(0, first), text.substr(first + 1)};
}

void read_argument(const std::string& text, std::vector<GivenTensor>& given) {
  const auto [name, path] = split_name(text);
  std::vector<io::NamedTensor> tensors = io::read_tensor_file(path);
  if (name.empty()) {
    for (io::NamedTensor& tensor : tensors) {
      // numpy.savez calls the arrays that it is given no names for arr_0, arr_1, ...
      const bool is_unnamed = tensor.name.empty() || tensor.name.starts_with("arr_");
      given.push_back({std::move(tensor), path, is_unnamed ? static_cast<int>(given.size()) : -1});
    }
    return;
  }
  const auto chosen = tensors.size() == 1 ? tensors.begin() : std::ranges::find(tensors, name, &io::NamedTensor::name);
  if (chosen == tensors.end()) {
    user_error("{}: there is no array \"{}\"; it has: {}", path, name,
               join(tensors, ", ", [](const io::NamedTensor& tensor) { return tensor.name; }));
  }
  chosen->name = name;
  given.push_back({std::move(*chosen), path});
}

/// The paths of a folder's input_N.pb files by N, or of its input_N.npy files where there is no .pb.
std::map<int, std::string> input_files(const std::string& folder) {
  std::error_code error;
  std::filesystem::directory_iterator listing(folder, error);
  if (error) user_error("{}: cannot open the folder: {}", folder, error.message());
  std::map<int, std::string> files;
  for (const std::filesystem::directory_entry& item : listing) {
    constexpr std::string_view kPrefix = "input_";
    const std::string name = item.path().filename();
    if (!name.starts_with(kPrefix)) continue;
    int number = -1;
    const std::string_view suffix =
        std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), number).ptr;
    if (number >= 0 && (suffix == ".pb" || (suffix == ".npy" && !files.contains(number))))
      files[number] = format("{}/{}", folder, name);
  }
  return files;
}

std::vector<int64_t> seeded_shape(const Port& port, const ModelArguments& model) {
  for (const auto& [name, shape] : model.shapes()) {
    if (name == port.name) return shape;
  }
  std::vector<int64_t> shape;
  for (const module::Dimension& dimension : visible_shape(port)) {
    shape.push_back(dimension.size >= 0 ? dimension.size : 1);
    for (const auto& [name, size] : model.dimensions()) {
      if (name == dimension.name) shape.back() = size;
    }
  }
  return shape;
}

void check_fixed_names(const module::Function& entry, const ModelArguments& model) {
  const std::string inputs = module::ports_text(entry.inputs);
  for (const auto& dimension : model.dimensions()) {
    const auto has_it = [&](const Port& port) {
      return std::ranges::count(port.shape, dimension.first, &module::Dimension::name) > 0;
    };
    if (std::ranges::none_of(entry.inputs, has_it))
      user_error("--dim: there is no dimension \"{}\" in {}", dimension.first, inputs);
  }
  for (const auto& [name, shape] : model.shapes()) {
    if (module::find_port(entry.inputs, name) < 0)
      user_error("--shape: there is no input \"{}\" among {}", name, inputs);
  }
}

}  // namespace

std::vector<GivenTensor> read_given(const std::vector<std::string>& files, const std::string& folder) {
  std::vector<GivenTensor> given;
  if (!folder.empty()) {
    for (const auto& [number, path] : input_files(folder)) {
      for (io::NamedTensor& tensor : io::read_tensor_file(path)) given.push_back({std::move(tensor), path, number});
    }
  }
  for (const std::string& text : files) read_argument(text, given);
  return given;
}

std::vector<runtime::Input> bind_inputs(const module::Function& entry, const std::vector<GivenTensor>& given) {
  std::vector<Port> by_position = entry.inputs;
  std::erase_if(by_position, [](const Port& port) { return port.default_weight >= 0; });
  if (given.size() > by_position.size()) by_position = entry.inputs;

  std::vector<runtime::Input> inputs;
  for (const auto& [stored, path, position] : given) {
    const int place = module::find_port(entry.inputs, stored.name);
    if (place < 0 && (position < 0 || position >= std::ssize(by_position))) {
      user_error("{}: the model has no input {}; its inputs are: {}", path,
                 position < 0 ? format("\"{}\"", stored.name) : format("number {}", position),
                 module::ports_text(entry.inputs));
    }
    const Port& port = place >= 0 ? entry.inputs[place] : by_position[position];
    inputs.push_back({port.name, io::adopt_type(stored, port.type)});
  }
  return inputs;
}

std::vector<runtime::Input> seeded_inputs(const module::Function& entry, const ModelArguments& model) {
  check_fixed_names(entry, model);
  std::vector<runtime::Input> inputs;
  for (const Port& port : entry.inputs) {
    if (port.default_weight >= 0) continue;
    const std::vector<int64_t> shape = seeded_shape(port, model);
    const std::optional<size_t> size = tensor_bytes(port.type, shape);
    if (!size || *size > runtime::available_memory() / 2) {
      device_error("input \"{}\" would be {}, which is too large for this machine's memory", port.name,
                   type_text(port.type, shape));
    }
    inputs.push_back(
        {port.name, port.is_text ? io::seeded_text(port.name, shape) : io::seeded_tensor(port.name, port.type, shape)});
  }
  return inputs;
}

}  // namespace isorun::tools::cli
