#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/host_tensor.h"
#include "base/output_file.h"
#include "base/parallel.h"
#include "format/module/file.h"
#include "format/module/file_header.h"
#include "format/target/limits.h"
#include "schema_generated.h"

namespace isorun::module {
namespace {

using flatbuffers::Offset;

/// Each weight being produced takes its size in memory, and more threads than this only wait for the disk.
constexpr int kMaxProducers = 4;

/// Places blobs in the file, one after another.
class BlobWriter {
 public:
  explicit BlobWriter(const OutputFile& file) : file_(file) {}

  uint64_t reserve(size_t size) {
    const uint64_t offset = (end_ + kBlobAlignment - 1) / kBlobAlignment * kBlobAlignment;
    end_ = offset + size;
    return offset;
  }

  schema::Blob write(uint64_t offset, const Bytes& bytes) const {
    file_.write_at(offset, bytes.span());
    const Hash sum = checksum(bytes);
    return {offset, bytes.size(), sum.low, sum.high};
  }

 private:
  const OutputFile& file_;
  uint64_t end_ = sizeof(FileHeader);
};

size_t stored_size(const Weight& weight) { return weight.source == Weight::Source::Embedded ? weight.size : 0; }

std::vector<schema::Weight> write_weights(const std::vector<Weight>& weights, BlobWriter& blobs, int threads,
                                          FunctionRef<void(size_t, size_t)> progress) {
  std::vector<uint64_t> offsets;
  for (const Weight& weight : weights) offsets.push_back(blobs.reserve(stored_size(weight)));
  std::vector<schema::Weight> written(weights.size());
  std::mutex progress_mutex;
  size_t done = 0;
  parallel_for(weights.size(), std::min(threads, kMaxProducers), [&](size_t index) {
    const Weight& weight = weights[index];
    Bytes bytes = weight.bytes;
    if (weight.produce) {
      const FreshBytes fresh(weight.size);
      weight.produce(fresh.writable);
      bytes = fresh.bytes;
    }
    ISORUN_ASSERT(bytes.size() == stored_size(weight));
    written[index] = {blobs.write(offsets[index], bytes), weight.key.low, weight.key.high};
    const std::lock_guard lock(progress_mutex);
    if (progress) progress(++done, weights.size());
  });
  return written;
}

/// Builds the description. Parts are made in statements of their own, so that their order in the file does not depend
/// on the order in which a compiler evaluates arguments.
class Encoder {
 public:
  explicit Encoder(BlobWriter& blobs) : blobs_(blobs) {}

  std::span<const std::byte> describe(const Module& module, const std::vector<schema::Weight>& written) {
    const auto executables = encode_all<schema::Executable>(module.executables);
    const auto weights = out_.CreateVectorOfStructs(written);
    const auto variables = encode_all<schema::Variable>(module.variables);
    const auto origins = encode_all<schema::Origin>(module.origins);
    const auto metadata = encode_all<schema::Note>(module.metadata);
    const auto parameters = encode_all<schema::Parameter>(module.parameters);
    std::vector<Offset<schema::LateWeight>> late;
    for (int32_t i = 0; i < std::ssize(module.weights); ++i) {
      const Weight& weight = module.weights[i];
      if (weight.source != Weight::Source::Embedded)
        late.push_back(schema::CreateLateWeight(out_, i, weight.size, weight.parameter));
    }
    out_.Finish(schema::CreateModule(out_, executables, weights, variables, origins, metadata, parameters,
                                     out_.CreateVector(late)));
    return std::as_bytes(std::span(out_.GetBufferPointer(), out_.GetSize()));
  }

 private:
  template <typename Enum>
  static uint8_t number(Enum value) {
    return static_cast<uint8_t>(value);
  }

  Offset<flatbuffers::String> encode(const std::string& text) { return out_.CreateSharedString(text); }

  Offset<schema::Note> encode(const std::pair<std::string, std::string>& note) {
    return schema::CreateNoteDirect(out_, note.first.c_str(), note.second.c_str());
  }

  Offset<schema::Origin> encode(const Origin& origin) {
    const auto name = encode(origin.name);
    return schema::CreateOrigin(out_, name, encode(origin.op_type));
  }

  Offset<schema::Variable> encode(const Variable& variable) {
    return schema::CreateVariableDirect(out_, variable.name.c_str(), number(variable.type), &variable.shape,
                                        variable.initial, variable.is_seed);
  }

  Offset<schema::Parameter> encode(const Parameter& parameter) {
    const auto name = encode(parameter.name);
    const auto digest = encode(parameter.digest);
    return schema::CreateParameter(out_, name, number(parameter.type), out_.CreateVector(parameter.shape), digest);
  }

  Offset<schema::TensorMap> encode(const TensorMap& map) {
    std::vector<schema::Window> windows;
    for (const auto& [lower, upper, step] : map.windows) windows.emplace_back(lower, upper, step);
    return schema::CreateTensorMapDirect(out_, map.buffer, map.element_bytes, map.first_scalar, &map.box, &windows);
  }

  Offset<schema::Kernel> encode(const KernelInfo& kernel) {
    std::vector<Offset<schema::TensorMap>> maps;
    for (const TensorMap& map : kernel.tensor_maps) maps.push_back(encode(map));
    const std::vector<uint8_t> writes(kernel.writes.begin(), kernel.writes.end());
    return schema::CreateKernelDirect(out_, kernel.name.c_str(), kernel.image, kernel.threads, kernel.shared_bytes,
                                      &writes, kernel.scalar_count, kernel.starts_early,
                                      maps.empty() ? nullptr : &maps);
  }

  Offset<schema::Instruction> encode(const HostInstruction& instruction) {
    return schema::CreateInstructionDirect(out_, number(instruction.op), number(instruction.scalar),
                                           number(instruction.type), number(instruction.operand_type), &instruction.a);
  }

  Offset<schema::Launch> encode(const Launch& launch) {
    return schema::CreateLaunchDirect(out_, launch.kernel, launch.groups, &launch.buffers, &launch.scalars,
                                      launch.flops, launch.bytes, &launch.origins);
  }

  Offset<schema::Dimension> encode(const Dimension& dimension) {
    return schema::CreateDimension(out_, dimension.size, encode(dimension.name), dimension.scalar);
  }

  Offset<schema::Port> encode(const Port& port) {
    const auto name = encode(port.name);
    const auto shape = encode_all<schema::Dimension>(port.shape);
    const schema::Growth growth(port.growth.axis, port.growth.capacity, port.growth.wants_room);
    const auto integer_keys = out_.CreateVector(port.integer_keys);
    const auto string_keys = encode_all<flatbuffers::String>(port.string_keys);
    return schema::CreatePort(out_, name, number(port.type), shape, port.buffer, port.default_weight,
                              out_.CreateVector(port.default_shape), port.is_text,
                              port.growth.axis < 0 ? nullptr : &growth, integer_keys, string_keys, port.has_open_rank);
  }

  Offset<schema::HostCall> encode(const HostCall& call) {
    const auto function = encode(call.function);
    const auto attributes = encode_all<flatbuffers::String>(call.attributes);
    const auto operands = encode_all<schema::Port>(call.operands);
    const auto results = encode_all<schema::Port>(call.results);
    const auto sizes = out_.CreateVector(call.sizes);
    return schema::CreateHostCall(out_, function, attributes, operands, results, sizes,
                                  out_.CreateVector(call.origins));
  }

  Offset<schema::Function> encode(const Function& function) {
    const auto name = encode(function.name);
    const auto inputs = encode_all<schema::Port>(function.inputs);
    const auto outputs = encode_all<schema::Port>(function.outputs);
    const auto scalars = out_.CreateVector(function.scalars);
    const auto guard = encode_all<schema::Instruction>(function.guard);
    const auto body = encode_all<schema::Instruction>(function.body);
    const auto launches = encode_all<schema::Launch>(function.launches);
    const auto messages = encode_all<flatbuffers::String>(function.messages);
    const auto host_calls = encode_all<schema::HostCall>(function.host_calls);
    return schema::CreateFunction(out_, name, inputs, outputs, scalars, function.buffer_count, guard, function.applies,
                                  body, launches, messages, function.arena_bytes, host_calls);
  }

  Offset<schema::Initializer> encode(const Initializer& initializer) {
    return schema::CreateInitializer(out_, initializer.weight, encode(initializer.function));
  }

  Offset<schema::Target> encode(const Target& target) {
    std::vector<Offset<schema::Limit>> limits;
    for_each_limit(target, [&](const char* name, int64_t value) {
      limits.push_back(schema::CreateLimitDirect(out_, name, value));
    });
    const auto name = encode(target.name);
    const auto architecture = encode(target.architecture);
    const auto features = encode_all<flatbuffers::String>(target.features);
    return schema::CreateTarget(out_, number(target.kind), name, architecture, features, number(target.index_type),
                                out_.CreateVector(limits));
  }

  Offset<schema::Executable> encode(const Executable& executable) {
    std::vector<schema::Blob> images;
    for (const Bytes& image : executable.code.images)
      images.push_back(blobs_.write(blobs_.reserve(image.size()), image));
    const auto target = encode(executable.target);
    const auto kernels = encode_all<schema::Kernel>(executable.code.kernels);
    const auto functions = encode_all<schema::Function>(executable.functions);
    const auto initializers = encode_all<schema::Initializer>(executable.initializers);
    return schema::CreateExecutable(out_, target, out_.CreateVectorOfStructs(images), kernels, functions, initializers,
                                    executable.code.input_alignment);
  }

  template <typename Table, typename Item>
  Offset<flatbuffers::Vector<Offset<Table>>> encode_all(const std::vector<Item>& items) {
    std::vector<Offset<Table>> tables;
    for (const Item& item : items) tables.push_back(encode(item));
    return out_.CreateVector(tables);
  }

  BlobWriter& blobs_;
  flatbuffers::FlatBufferBuilder out_;
};

}  // namespace

void write_module(const Module& module, OutputFile& file, int threads, FunctionRef<void(size_t, size_t)> progress) {
  BlobWriter blobs(file);
  Encoder encoder(blobs);
  const std::span<const std::byte> description =
      encoder.describe(module, write_weights(module.weights, blobs, threads, progress));
  const FileHeader header = {.description_offset = blobs.reserve(description.size()),
                             .description_size = description.size(),
                             .description_checksum = hash_bytes(description)};
  file.write_at(header.description_offset, description);
  file.write_at(0, std::as_bytes(std::span(&header, 1)));
  file.commit();
}

}  // namespace isorun::module
