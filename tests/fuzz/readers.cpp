// Gives libFuzzer's bytes to the reader that ISORUN_READER names. It may refuse them; any other failure is a finding.

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/os/program.h"
#include "compiler/import/aten/archive.h"
#include "compiler/import/aten/import.h"
#include "compiler/import/checkpoints/import.h"
#include "compiler/import/litert/import.h"
#include "compiler/import/onnx/import.h"
#include "compiler/import/stablehlo/import.h"
#include "format/io/npy.h"
#include "format/io/npz.h"
#include "format/io/tensor_proto.h"
#include "format/module/file.h"
#include "format/module/file_header.h"
#include "tools/protocol/message.h"

namespace isorun::fuzz {

namespace import = compiler::import;
namespace protocol = tools::protocol;

class StoredStream final : public protocol::Stream {
 public:
  explicit StoredStream(std::span<const std::byte> bytes) : rest_(bytes) {}

  void write(std::span<const std::byte>) override { throw protocol::Closed(); }

 private:
  size_t read_some(std::span<std::byte> bytes) override {
    if (rest_.empty()) throw protocol::Closed();
    const size_t count = std::min(bytes.size(), rest_.size());
    std::memcpy(bytes.data(), rest_.data(), count);
    rest_ = rest_.subspan(count);
    return count;
  }

  std::span<const std::byte> rest_;
};

// No such file exists, so a model reaches no external data.
constexpr const char* kPath = "fuzzed model";

/// A graph with no archive is promised its weights.
void read_aten(const Bytes& file) {
  import::Options options{kPath};
  if (!io::is_zip(file)) {
    for (const auto& input : import::aten::parse_program(import::aten::text_in(file)).inputs)
      options.given_weights[input.name];
  }
  import::import_aten(file, options);
}

void read_gguf(const Bytes& file) { import::import_checkpoint(file, {kPath}); }

/// The bytes are a config.json, a zero byte, and the model.safetensors beside it.
void read_checkpoint(const Bytes& file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  const size_t end = text.find('\0');
  if (end == std::string_view::npos) return;
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / format("isorun-fuzz-{}", os::process_id());
  struct Removal {
    const std::filesystem::path& folder;
    ~Removal() { std::filesystem::remove_all(folder); }
  };
  std::filesystem::create_directory(folder);
  const Removal removal{folder};
  std::ofstream(folder / "config.json") << text.substr(0, end);
  std::ofstream(folder / "model.safetensors") << text.substr(end + 1);
  import::import_checkpoint(file.slice(0, end), {folder});
}

void read_litert(const Bytes& file) { import::import_litert(file, {kPath}); }

void read_onnx(const Bytes& file) { import::import_onnx(file, {kPath}); }

void read_stablehlo(const Bytes& file) { import::import_stablehlo(file, {kPath}); }

void read_tensor_file(const Bytes& file) {
  if (io::is_npz(file)) {
    io::read_npz(file);
  } else if (io::is_npy(file)) {
    io::read_npy(file);
  } else {
    io::read_tensor_proto(file);
  }
}

/// The description's size and checksum are put right, or no change to it would get past them.
void read_module(const Bytes& file) {
  std::vector<std::byte> bytes(file.span().begin(), file.span().end());
  module::FileHeader header;
  if (bytes.size() >= sizeof header) {
    std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof header);
    const auto description = file.span().subspan(std::min<uint64_t>(header.description_offset, file.size()));
    header.description_size = description.size();
    header.description_checksum = hash_bytes(description);
    std::memcpy(bytes.data(), &header, sizeof header);
  }
  module::read_module(Bytes(std::move(bytes)), kPath);
}

void read_message(const Bytes& file) {
  StoredStream stream(file.span());
  try {
    protocol::receive(stream).values("inputs");
  } catch (const protocol::Closed&) {
    user_error("the message is cut short");
  } catch (const Json::exception& error) {
    user_error("a field is missing or mistyped: {}", error.what());
  } catch (const std::out_of_range&) {
    user_error("a value names a blob that is not there");
  }
}

}  // namespace isorun::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    isorun::fuzz::ISORUN_READER(isorun::Bytes::copy_of(std::as_bytes(std::span(data, size))));
  } catch (const isorun::UserError&) {
    return 0;
  } catch (const isorun::DeviceError&) {
    // The host is out of memory.
    return 0;
  }
  return 0;
}
