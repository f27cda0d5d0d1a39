#include "compiler/import/aten/archive.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/host_tensor.h"
#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::import::aten {
namespace {

constexpr std::string_view kModels = "models/";
constexpr std::string_view kJson = ".json";

[[noreturn]] void refuse_other_archive(const std::map<std::string, io::ZipEntry>& entries) {
  const auto has = [&](std::string_view part) {
    return std::ranges::any_of(entries, [&](const auto& entry) { return entry.first.find(part) != std::string::npos; });
  };
  if (has("data/aotinductor/")) {
    user_error("it holds machine code from AOTInductor, and no graph; save the program with torch.export.save");
  }
  if (has("serialized_exported_program.json")) {
    user_error("it is from an old PyTorch, which pickles the weights; export it again with PyTorch 2.9 or later");
  }
  if (has("data.pkl")) {
    user_error("it is a pickled {}, which isorun never loads; export the model with torch.export",
               has("constants.pkl") ? "TorchScript module" : "PyTorch checkpoint");
  }
  if (has(".npy")) user_error("it is an archive of NumPy arrays, not a model; give inputs with -i");
  if (has("model.weights.h5")) user_error("it is a Keras archive; load it, and give it to isorun.from_tensorflow");
  user_error("it is a zip archive with no program of torch.export in it; if it holds a model, unpack that");
}

/// The elements of a strided view of `storage`, in row-major order.
tensor::ConstantPtr gather_strided(const Bytes& storage, const TensorType& type, const std::vector<int64_t>& shape) {
  const DType element = type.type();
  const size_t width = byte_size(element);
  const size_t bytes = *tensor_bytes(element, shape);
  if (bytes == 0) return tensor::Constant::stored(element, {});
  if (storage.empty()) user_error("it has no data, as in a model that was exported on the meta device");

  const auto available = static_cast<int64_t>(storage.size() / width);
  int64_t last = type.offset.example;
  bool fits = last >= 0;
  bool is_dense = true;
  int64_t dense_stride = 1;
  for (size_t d = shape.size(); d-- > 0; dense_stride *= shape[d]) {
    const int64_t stride = shape[d] == 1 ? 0 : type.strides[d].example;
    int64_t reach = 0;
    fits = fits && stride >= 0 && !__builtin_mul_overflow(shape[d] - 1, stride, &reach) &&
           !__builtin_add_overflow(last, reach, &last);
    is_dense = is_dense && (shape[d] == 1 || stride == dense_stride);
  }
  if (!fits || last >= available) user_error("its file, of {} bytes, is too short for it", storage.size());
  if (is_dense) return tensor::Constant::stored(element, storage.slice(type.offset.example * width, bytes));

  const Exprs axes = make_axes(Exprs(shape.begin(), shape.end()));
  Expr place = type.offset.example;
  for (size_t d = 0; d < axes.size(); ++d) place = place + axes[d] * type.strides[d].example;
  const tensor::ConstantPtr whole = tensor::Constant::stored(element, storage.slice(0, available * width));
  const tensor::ConstantPtr view = tensor::Constant::derived(axes, load(0, element, Exprs{place}), {whole});
  // An expanded tensor may be far larger than its file, and stays a recipe.
  if (bytes > storage.size()) return view;
  const FreshBytes dense(bytes);
  view->write_to(dense.writable);
  return tensor::Constant::stored(element, dense.bytes);
}

}  // namespace

std::vector<int64_t> fixed_shape(const TensorType& type, std::string_view name) {
  std::vector<int64_t> shape;
  for (const Size& size : type.sizes) {
    if (!size.expression.empty()) user_error("\"{}\" is a weight with a dynamic size", name);
    shape.push_back(size.example);
  }
  const auto is_too_long = [](int64_t size) { return size > kMaxExtent; };
  if (tensor_bytes(type.type(), shape).value_or(SIZE_MAX) > kMaxExtent || std::ranges::any_of(shape, is_too_long)) {
    user_error("\"{}\" is {}, which is negative or too large", name, type_text(type.type(), shape));
  }
  return shape;
}

Archive::Archive(const Bytes& file) : file_(file) {
  std::vector<std::string> models;
  for (io::ZipEntry& entry : io::list_zip(file)) {
    const std::string path = entry.name.substr(entry.name.find('/') + 1);
    if (path.starts_with(kModels) && path.ends_with(kJson)) {
      models.push_back(path.substr(kModels.size(), path.size() - kModels.size() - kJson.size()));
    }
    entries_[path] = std::move(entry);
  }
  if (models.empty()) refuse_other_archive(entries_);
  if (models.size() > 1) user_error("it holds several programs ({}); save one to a file", join(models, ", "));
  model_ = models[0];
  if (const Bytes version = read("archive_version"); text_in(version) != "0") {
    user_error("it is version {} of the .pt2 archive, and isorun reads version 0; upgrade isorun",
               text_in(version).substr(0, 20));
  }
  if (entries_.contains("byteorder") && text_in(read("byteorder")) != "little") {
    user_error("it was saved on a big-endian machine; export it on a little-endian one");
  }
  list_payloads("data/weights/", "weights");
  list_payloads("data/constants/", "constants");
}

void Archive::list_payloads(const std::string& folder, std::string_view kind) {
  if (entries_.contains(folder + model_ + ".pt")) {
    user_error("its {} are pickled, and isorun never loads a pickle; export it with PyTorch 2.9 or later", kind);
  }
  for (auto& [name, payload] : parse_payloads(text_in(read(format("{}{}_{}_config.json", folder, model_, kind))))) {
    payload.file = folder + payload.file;
    payloads_[name] = std::move(payload);
  }
}

Bytes Archive::read(const std::string& path) const {
  const auto found = entries_.find(path);
  if (found == entries_.end()) user_error("the archive is damaged: it has no \"{}\"", path);
  try {
    // PyTorch can be told to leave out the checksums.
    return io::read_zip_entry(file_, found->second, found->second.crc != 0);
  } catch (const UserError& error) {
    user_error("the archive is damaged: \"{}\": {}", path, error.what());
  }
}

Bytes Archive::graph() const { return read(format("{}{}{}", kModels, model_, kJson)); }

StoredTensor Archive::tensor(const std::string& name) {
  const auto found = payloads_.find(name);
  if (found == payloads_.end()) user_error("the archive is damaged: it has no weight \"{}\"", name);
  const Payload& payload = found->second;
  if (payload.is_pickled) {
    user_error("weight \"{}\" is pickled, as a tensor subclass is, and isorun never loads a pickle", name);
  }
  if (!storages_.contains(payload.file)) storages_[payload.file] = read(payload.file);
  try {
    std::vector<int64_t> shape = fixed_shape(payload.type, name);
    return {gather_strided(storages_[payload.file], payload.type, shape), shape};
  } catch (const UserError& error) {
    user_error("weight \"{}\": {}", name, error.what());
  }
}

}  // namespace isorun::compiler::import::aten
