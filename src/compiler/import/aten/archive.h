#pragma once

#include "compiler/import/aten/program.h"
#include "compiler/ir/tensor/constant.h"
#include "format/io/zip.h"

namespace isorun::compiler::import::aten {

/// A tensor of fixed shape.
struct StoredTensor {
  tensor::ConstantPtr data;
  std::vector<int64_t> shape;
};

/// The zip archive that torch.export.save writes. Nothing in it is ever unpickled.
class Archive {
 public:
  /// Refuses any other archive, and says what it is.
  explicit Archive(const Bytes& file);

  /// The JSON of the program.
  Bytes graph() const;
  /// A weight or constant, by its name in the model, with its elements in row-major order.
  StoredTensor tensor(const std::string& name);

 private:
  Bytes read(const std::string& path) const;
  void list_payloads(const std::string& folder, std::string_view kind);

  Bytes file_;
  /// By their paths below the archive's one top folder.
  std::map<std::string, io::ZipEntry> entries_;
  std::string model_;
  std::map<std::string, Payload> payloads_;
  /// Tied weights share a file.
  std::map<std::string, Bytes> storages_;
};

inline std::string_view text_in(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The sizes of a type that must have no symbolic ones. `name` is for messages.
std::vector<int64_t> fixed_shape(const TensorType& type, std::string_view name);

}  // namespace isorun::compiler::import::aten
