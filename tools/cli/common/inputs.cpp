#include "tools/cli/common/inputs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/file_ending.h"
#include "base/os/file_status.h"
#include "format/io/seeded.h"
#include "format/module/signature.h"
#include "runtime/device/host_limits.h"
#include "tools/value_files/value_file.h"
#include "tools/worker/ports.h"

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

std::vector<GivenTensor> read_file(const std::string& path) {
  std::vector<GivenTensor> given;
  try {
    for (io::NamedTensor& tensor : io::read_tensor_file(path)) given.push_back({std::move(tensor), path});
  } catch (const UserError& error) {
    if (!os::file_status(path) || map_file(path).empty()) throw;
    try {
      given.push_back({{value_files::read_value_file(path, value_files::Container::Sequence).name}, path, -1, true});
    } catch (const UserError&) {
      user_error("{}", error.what());
    }
  }
  return given;
}

void read_argument(const std::string& text, std::vector<GivenTensor>& given) {
  const auto [name, path] = split_name(text);
  std::vector<GivenTensor> tensors = read_file(path);
  const auto name_of = [](const GivenTensor& tensor) { return tensor.stored.name; };
  if (name.empty()) {
    for (GivenTensor& tensor : tensors) {
      // numpy.savez calls the arrays that it is given no names for arr_0, arr_1, ...
      const bool is_unnamed = name_of(tensor).empty() || name_of(tensor).starts_with("arr_");
      if (is_unnamed) tensor.position = static_cast<int>(given.size());
      given.push_back(std::move(tensor));
    }
    return;
  }
  const auto chosen = tensors.size() == 1 ? tensors.begin() : std::ranges::find(tensors, name, name_of);
  if (chosen == tensors.end()) {
    user_error("{}: there is no array \"{}\"; it has: {}", path, name, join(tensors, ", ", name_of));
  }
  chosen->stored.name = name;
  given.push_back(std::move(*chosen));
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
    const std::string suffix =
        lower_case(std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), number).ptr);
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

/// The tensors for the sequence or optional in a file.
std::vector<runtime::Input> bind_container(const module::Function& entry, const std::string& name,
                                           const GivenTensor& file) {
  const std::vector<worker::ValuePorts> values = worker::group_ports(entry.inputs);
  const auto found = std::ranges::find(values, name, &worker::ValuePorts::name);
  if (found == values.end() || (!found->is_optional && !found->is_sequence)) {
    user_error("{}: it holds a sequence or an optional, and input \"{}\" is a tensor", file.path, name);
  }
  const auto container = found->is_optional ? value_files::Container::Optional : value_files::Container::Sequence;
  return worker::to_tensors({{name, value_files::read_value_file(file.path, container).value}}, entry.inputs);
}

}  // namespace

std::vector<GivenTensor> read_given(const std::vector<std::string>& files, const std::string& folder) {
  std::vector<GivenTensor> given;
  if (!folder.empty()) {
    for (const auto& [number, path] : input_files(folder)) {
      for (GivenTensor& tensor : read_file(path)) {
        tensor.position = number;
        given.push_back(std::move(tensor));
      }
    }
  }
  for (const std::string& text : files) read_argument(text, given);
  return given;
}

std::vector<runtime::Input> bind_inputs(const module::Function& entry, const std::vector<GivenTensor>& given) {
  // Without such a file, a sequence or an optional is given as its several tensors.
  std::vector<Port> ports = entry.inputs;
  if (std::ranges::any_of(given, &GivenTensor::is_container)) {
    ports.clear();
    for (const worker::ValuePorts& value : worker::group_ports(entry.inputs)) {
      ports.emplace_back(entry.inputs[value.content]).name = value.name;
    }
  }
  std::vector<Port> by_position = ports;
  std::erase_if(by_position, [](const Port& port) { return port.default_weight >= 0; });
  if (given.size() > by_position.size()) by_position = ports;

  std::vector<runtime::Input> inputs;
  for (const GivenTensor& file : given) {
    const int place = module::find_port(ports, file.stored.name);
    if (place < 0 && (file.position < 0 || file.position >= std::ssize(by_position))) {
      user_error("{}: the model has no input {}; its inputs are: {}", file.path,
                 file.position < 0 ? format("\"{}\"", file.stored.name) : format("number {}", file.position),
                 module::ports_text(entry.inputs));
    }
    const Port& port = place >= 0 ? ports[place] : by_position[file.position];
    if (!file.is_container) {
      inputs.push_back({port.name, io::adopt_type(file.stored, port.type)});
    } else {
      std::ranges::move(bind_container(entry, port.name, file), std::back_inserter(inputs));
    }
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
