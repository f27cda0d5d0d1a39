#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/host_tensor.h"
#include "base/parallel.h"
#include "format/module/file.h"
#include "format/module/file_header.h"
#include "format/module/verify.h"
#include "format/target/limits.h"
#include "schema_generated.h"

namespace isorun::module {
namespace {

constexpr size_t kChecksumPiece = size_t{4} << 20;
/// Below this size, starting threads takes longer than checking the weights.
constexpr size_t kParallelBytes = size_t{16} << 20;

/// The verifier does not promise that the elements of a vector are aligned.
template <typename Item, typename Stored>
std::vector<Item> aligned_copy(const flatbuffers::Vector<Stored>* stored) {
  std::vector<Item> result(stored->size());
  if (!result.empty()) std::memcpy(static_cast<void*>(result.data()), stored->Data(), result.size() * sizeof(Item));
  return result;
}

template <typename Number>
std::vector<Number> numbers(const flatbuffers::Vector<Number>* stored) {
  return aligned_copy<Number>(stored);
}

class Decoder {
 public:
  explicit Decoder(Bytes file) : file_(std::move(file)) {}

  Module decode(const schema::Module& stored, int threads) const {
    const std::vector<schema::Weight> places = aligned_copy<schema::Weight>(stored.weights());
    std::vector<Weight> weights(places.size());
    parallel_for(weights.size(), file_.size() < kParallelBytes ? 1 : threads,
                 [&](size_t index) { weights[index] = decode(places[index]); });
    if (stored.late_weights() != nullptr) {
      for (const schema::LateWeight* late : *stored.late_weights()) decode_into(weights, *late);
    }
    return {.executables = decode_all<Executable>(stored.executables()),
            .weights = std::move(weights),
            .variables = decode_all<Variable>(stored.variables()),
            .origins = decode_all<Origin>(stored.origins()),
            .metadata = decode_all<std::pair<std::string, std::string>>(stored.metadata()),
            .parameters = decode_all<Parameter>(stored.parameters())};
  }

 private:
  static std::string decode(const flatbuffers::String& text) { return text.str(); }
  static Origin decode(const schema::Origin& origin) { return {origin.name()->str(), origin.op_type()->str()}; }

  static std::pair<std::string, std::string> decode(const schema::Note& note) {
    return {note.key()->str(), note.value()->str()};
  }

  Bytes decode(const schema::Blob& blob) const {
    if (blob.offset() % kBlobAlignment != 0 || blob.offset() > file_.size() ||
        blob.size() > file_.size() - blob.offset()) {
      user_error("{} bytes at offset {} are out of place", blob.size(), blob.offset());
    }
    Bytes bytes = file_.slice(blob.offset(), blob.size());
    if (checksum(bytes) != Hash{blob.checksum_low(), blob.checksum_high()}) {
      user_error("{} bytes at offset {} fail their checksum", blob.size(), blob.offset());
    }
    return bytes;
  }

  Weight decode(const schema::Weight& weight) const {
    const Bytes bytes = decode(weight.blob());
    return {{weight.key_low(), weight.key_high()}, bytes.size(), bytes};
  }

  static void decode_into(std::vector<Weight>& weights, const schema::LateWeight& late) {
    if (late.weight() < 0 || late.weight() >= std::ssize(weights))
      user_error("weight {} is out of range", late.weight());
    Weight& weight = weights[late.weight()];
    weight.size = static_cast<size_t>(late.size());
    weight.source = late.parameter() < 0 ? Weight::Source::Computed : Weight::Source::Parameter;
    weight.parameter = late.parameter();
  }

  static Parameter decode(const schema::Parameter& parameter) {
    return {parameter.name()->str(), DType{parameter.type()}, numbers(parameter.shape()), parameter.digest()->str()};
  }

  static Growth decode(const schema::Growth* growth) {
    return growth == nullptr ? Growth{} : Growth{growth->axis(), growth->capacity(), growth->wants_room()};
  }

  static Variable decode(const schema::Variable& variable) {
    return {variable.name()->str(), DType{variable.type()}, numbers(variable.shape()), variable.initial(),
            variable.is_seed()};
  }

  static TensorMap decode(const schema::TensorMap& map) {
    TensorMap decoded{map.buffer(), map.element_bytes(), map.first_scalar(), numbers(map.box())};
    for (const schema::Window& window : aligned_copy<schema::Window>(map.windows()))
      decoded.windows.push_back({window.lower(), window.upper(), window.step()});
    return decoded;
  }

  static KernelInfo decode(const schema::Kernel& kernel) {
    std::vector<TensorMap> maps;
    if (kernel.tensor_maps() != nullptr) {
      for (const schema::TensorMap* map : *kernel.tensor_maps()) maps.push_back(decode(*map));
    }
    const std::vector<uint8_t> writes = numbers(kernel.writes());
    return {.name = kernel.name()->str(),
            .image = kernel.image(),
            .threads = kernel.threads(),
            .shared_bytes = kernel.shared_bytes(),
            .writes = {writes.begin(), writes.end()},
            .scalar_count = kernel.scalar_count(),
            .starts_early = kernel.starts_early(),
            .tensor_maps = std::move(maps)};
  }

  static HostInstruction decode(const schema::Instruction& instruction) {
    return {HostOp{instruction.op()}, ScalarOp{instruction.scalar()}, DType{instruction.type()},
            DType{instruction.operand_type()}, numbers(instruction.operands())};
  }

  static Launch decode(const schema::Launch& launch) {
    return {launch.kernel(), launch.groups(), numbers(launch.buffers()), numbers(launch.scalars()),
            launch.flops(),  launch.bytes(),  numbers(launch.origins())};
  }

  static Dimension decode(const schema::Dimension& dimension) {
    return {dimension.size(), dimension.name()->str(), dimension.scalar()};
  }

  Port decode(const schema::Port& port) const {
    Port decoded{port.name()->str(), DType{port.type()},    decode_all<Dimension>(port.shape()),
                 port.buffer(),      port.default_weight(), numbers(port.default_shape()),
                 port.is_text(),     decode(port.growth())};
    if (port.integer_keys() != nullptr) decoded.integer_keys = numbers(port.integer_keys());
    if (port.string_keys() != nullptr) decoded.string_keys = decode_all<std::string>(port.string_keys());
    decoded.has_open_rank = port.has_open_rank();
    return decoded;
  }

  HostCall decode(const schema::HostCall& call) const {
    return {.function = call.function()->str(),
            .attributes = decode_all<std::string>(call.attributes()),
            .operands = decode_all<Port>(call.operands()),
            .results = decode_all<Port>(call.results()),
            .sizes = numbers(call.sizes()),
            .origins = numbers(call.origins())};
  }

  Function decode(const schema::Function& function) const {
    return {.name = function.name()->str(),
            .inputs = decode_all<Port>(function.inputs()),
            .outputs = decode_all<Port>(function.outputs()),
            .scalars = numbers(function.scalars()),
            .buffer_count = function.buffer_count(),
            .guard = decode_all<HostInstruction>(function.guard()),
            .applies = function.applies(),
            .body = decode_all<HostInstruction>(function.body()),
            .launches = decode_all<Launch>(function.launches()),
            .messages = decode_all<std::string>(function.messages()),
            .arena_bytes = function.arena_bytes(),
            .host_calls = decode_all<HostCall>(function.host_calls())};
  }

  Initializer decode(const schema::Initializer& initializer) const {
    return {initializer.weight(), decode(*initializer.function())};
  }

  Target decode(const schema::Target& stored) const {
    Target target = {DeviceKind{stored.kind()}, stored.name()->str(), stored.architecture()->str(),
                     decode_all<std::string>(stored.features()), DType{stored.index_type()}};
    for_each_limit(target, [&]<typename Number>(std::string_view name, Number& value) {
      for (const schema::Limit* limit : *stored.limits()) {
        if (limit->name()->string_view() == name) value = static_cast<Number>(limit->value());
      }
    });
    return target;
  }

  Executable decode(const schema::Executable& executable) const {
    return {decode(*executable.target()),
            {decode_all<Bytes>(executable.images()), decode_all<KernelInfo>(executable.kernels()),
             executable.input_alignment()},
            decode_all<Function>(executable.functions()),
            decode_all<Initializer>(executable.initializers())};
  }

  template <typename Item, typename Stored>
  std::vector<Item> decode_all(const flatbuffers::Vector<Stored>* stored) const {
    std::vector<Item> items;
    if (stored == nullptr) return items;
    items.reserve(stored->size());
    if constexpr (std::is_same_v<Stored, const schema::Blob*>) {
      for (const schema::Blob& blob : aligned_copy<schema::Blob>(stored)) items.push_back(decode(blob));
    } else {
      for (const auto* item : *stored) items.push_back(decode(*item));
    }
    return items;
  }

  Bytes file_;
};

const schema::Module& checked_description(const Bytes& file, const FileHeader& header) {
  const uint64_t offset = header.description_offset;
  const uint64_t size = header.description_size;
  if (offset > file.size() || size != file.size() - offset) {
    user_error("it has {} bytes and should have {}", file.size(), offset + size);
  }
  const std::span<const std::byte> description = file.span().subspan(offset);
  if (hash_bytes(description) != header.description_checksum) user_error("its description fails its checksum");
  if (offset % kBlobAlignment != 0 || size >= FLATBUFFERS_MAX_BUFFER_SIZE) user_error("its header is malformed");
  // Every table takes a few bytes, so only a description that refers to its tables many times over passes this count.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(size);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(description.data()), size, 64, max_tables);
  if (!schema::VerifyModuleBuffer(verifier)) user_error("its description is malformed");
  return *schema::GetModule(description.data());
}

Bytes aligned(const Bytes& file) {
  if (reinterpret_cast<uintptr_t>(file.data()) % kBlobAlignment == 0) return file;
  const FreshBytes copy(file.size());
  std::ranges::copy(file.span(), copy.writable.begin());
  return copy.bytes;
}

}  // namespace

bool is_module_file(const Bytes& file) {
  return file.size() >= kMagic.size() && std::memcmp(file.data(), kMagic.data(), kMagic.size()) == 0;
}

Hash checksum(const Bytes& bytes) {
  Hash sum = {bytes.size(), 0};
  for (size_t offset = 0; offset < bytes.size(); offset += kChecksumPiece) {
    const Bytes piece = bytes.slice(offset, std::min(kChecksumPiece, bytes.size() - offset));
    sum = combine(sum, hash_bytes(piece.span()));
    piece.evict();
  }
  return sum;
}

Module read_module(const Bytes& file, const std::string& name, int threads) {
  if (!is_module_file(file)) user_error("{}: not an isorun module; make one with `isorun compile`", name);
  FileHeader header;
  std::memcpy(static_cast<void*>(&header), file.data(), std::min(sizeof header, file.size()));
  if (header.version < kOldestFormatVersion || header.version > kFormatVersion) {
    user_error(
        "{}: the module has format version {}, and this isorun reads versions {} to {}; compile the model again{}",
        name, header.version, kOldestFormatVersion, kFormatVersion,
        header.version > kFormatVersion ? ", or use a newer isorun" : "");
  }
  try {
    const Bytes usable = aligned(file);
    Module module = Decoder(usable).decode(checked_description(usable, header), threads);
    verify(module);
    usable.evict();
    return module;
  } catch (const UserError& error) {
    user_error("{}: the module is damaged or truncated: {}; copy or compile it again", name, error.what());
  }
}

}  // namespace isorun::module
