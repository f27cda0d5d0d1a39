#include "tools/cli/common/outputs.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/output_file.h"
#include "format/io/npy.h"
#include "format/io/npz.h"
#include "format/io/tensor_proto.h"
#include "tools/cli/common/overwrite_check.h"
#include "tools/value_files/value_file.h"
#include "tools/worker/ports.h"

namespace isorun::tools::cli {
namespace {

namespace fs = std::filesystem;

/// N, of a file called `prefix`N.npy or `prefix`N.pb.
std::optional<size_t> number_of(const fs::path& path, std::string_view prefix) {
  const std::string stem = path.stem().string();
  const std::string digits = stem.substr(std::min(prefix.size(), stem.size()));
  const bool is_numbered = stem.starts_with(prefix) && !digits.empty() && digits.size() < 10 &&
                           digits.find_first_not_of("0123456789") == std::string::npos;
  if (!is_numbered || (path.extension() != ".npy" && path.extension() != ".pb")) return std::nullopt;
  return std::stoul(digits);
}

/// Whether a file in another format holds the very outputs that it is named for.
bool holds(const fs::path& path, std::span<const io::NamedTensor> outputs) {
  try {
    return std::ranges::equal(
        io::read_tensor_file(path), outputs, [](const io::NamedTensor& a, const io::NamedTensor& b) {
          return a.tensor.shape == b.tensor.shape && std::ranges::equal(a.tensor.bytes.span(), b.tensor.bytes.span());
        });
  } catch (const UserError&) {
    return false;
  }
}

/// The files of an earlier run that writing `outputs` has not replaced.
std::vector<fs::path> find_stale(const std::string& folder, const std::string& extension, size_t files_written,
                                 std::span<const io::NamedTensor> outputs) {
  std::error_code unknown;
  const std::vector<fs::path> files(fs::directory_iterator(folder, unknown), fs::directory_iterator{});
  // The outputs of a case's data set are the ones that it expects, and no run's.
  const bool is_data_set =
      fs::weakly_canonical(folder + "/.", unknown).filename().string().starts_with("test_data_set_");
  std::vector<fs::path> stale;
  for (const fs::path& path : files) {
    const std::optional<size_t> number = number_of(path, "output_");
    if ((!number && path.filename() != "outputs.npz") || !fs::is_regular_file(path, unknown)) continue;
    const bool is_surplus = number && *number >= outputs.size();
    if (path.extension() == "." + extension) {
      if (number && *number >= files_written) stale.push_back(path);
    } else if (!is_data_set && (is_surplus || !holds(path, number ? outputs.subspan(*number, 1) : outputs))) {
      stale.push_back(path);
    }
  }
  return stale;
}

void write_protos(const std::vector<std::string>& paths, const std::vector<module::Port>& ports,
                  const std::vector<io::NamedTensor>& outputs) {
  std::vector<runtime::Tensor> tensors;
  for (const io::NamedTensor& output : outputs) tensors.emplace_back(output.tensor);
  const protocol::Values values = worker::from_tensors(tensors, ports);
  for (size_t i = 0; const worker::ValuePorts& group : worker::group_ports(ports)) {
    if (group.is_optional || group.is_sequence) {
      value_files::write_container_file(paths[i], values[i], group.is_optional);
    } else {
      io::write_tensor_proto(paths[i], group.name, outputs[group.content].tensor);
    }
    ++i;
  }
}

}  // namespace

void write_outputs(const std::string& folder, const std::string& extension, const std::vector<module::Port>& ports,
                   const std::vector<io::NamedTensor>& outputs, const std::vector<std::string>& inputs) {
  const auto is_input = [&](const std::string& path) {
    return std::ranges::any_of(inputs, [&](const std::string& input) { return is_same_file(path, input); });
  };
  std::vector<std::string> paths;
  const size_t count = extension == "pb" ? worker::group_ports(ports).size() : outputs.size();
  for (size_t i = 0; i < count; ++i) paths.push_back(format("{}/output_{}.{}", folder, i, extension));
  if (extension == "npz") paths = {folder + "/outputs.npz"};
  for (const std::string& path : paths) {
    if (is_input(path)) user_error("{}: the output would replace an input; give -o another folder", path);
  }

  make_folders(folder);
  if (extension == "pb") write_protos(paths, ports, outputs);
  for (size_t i = 0; i < paths.size(); ++i) {
    if (extension == "npz") io::write_npz(paths[i], outputs);
    if (extension == "npy") io::write_npy(paths[i], outputs[i].tensor);
  }
  for (const fs::path& path : find_stale(folder, extension, paths.size(), outputs)) {
    if (std::error_code failure; !is_input(path) && !fs::remove(path, failure) && failure) {
      user_error("{}: cannot remove this output of an earlier run: {}", path.string(), failure.message());
    }
  }
}

}  // namespace isorun::tools::cli
