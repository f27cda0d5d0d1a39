#include "format/module/file.h"

#include <flatbuffers/flatbuffers.h>

#include "base/error.h"
#include "format/module/file_header.h"
#include "format/module/sample_module.h"
#include "format/module/signature.h"

namespace isorun::module {
namespace {

using namespace test;

class ModuleFile : public testing::Test {
 protected:
  Bytes written(const Module& module, int threads = 1) {
    OutputFile file(folder_ / "m.isorun");
    write_module(module, file, threads);
    return map_file(folder_ / "m.isorun");
  }

  testing::AssertionResult refuses(void (*spoil)(Function&), std::string_view message) {
    Module module = sample_module();
    spoil(module.executables[0].functions[0]);
    return fails_with<UserError>(message, [&] { read_module(written(module), "m"); });
  }

  ScratchFolder folder_;
};

TEST_F(ModuleFile, KeepsEverything) {
  const Module original = sample_module();
  const Bytes file = written(original);
  const Module copy = read_module(file, "m");
  EXPECT_EQ(copy.executables[0].target, original.executables[0].target);
  EXPECT_EQ(text_of(copy.executables[0].code.images[0]), "code");
  EXPECT_EQ(ports_text(copy.executables[0].functions[0].inputs), "\"x\" u8[n,3] (optional)");
  EXPECT_EQ(copy.executables[0].code.kernels[1].tensor_maps.at(0).windows.at(0), (TensorMap::Window{-1, -2, 3}));
  EXPECT_EQ(text_of(copy.weights[1].bytes), std::string(100, 7));
  EXPECT_EQ(text_of(written(copy, 3)), text_of(file));
}

TEST_F(ModuleFile, WeightsAreAlignedAndUsedInPlace) {
  const Bytes file = written(sample_module());
  const std::byte* weight = read_module(file, "m").weights[1].bytes.data();
  EXPECT_TRUE(weight > file.data() && weight < file.data() + file.size());
  EXPECT_EQ(reinterpret_cast<uintptr_t>(weight) % 64, 0);

  const Module shifted = read_module(bytes_of("-" + text_of(file)).slice(1, file.size()), "m");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(shifted.weights[1].bytes.data()) % 64, 0);
}

// The `asan` preset is what notices a misaligned read.
TEST_F(ModuleFile, AMisalignedListOfWeightsIsRead) {
  constexpr flatbuffers::voffset_t kWeightsField = 6;
  constexpr size_t kWeightBytes = 48;
  const Module original = sample_module();
  std::string file = text_of(written(original));
  FileHeader header;
  std::memcpy(static_cast<void*>(&header), file.data(), sizeof header);
  const auto* root = flatbuffers::GetRoot<flatbuffers::Table>(&file[header.description_offset]);
  const size_t field = reinterpret_cast<const char*>(root->GetAddressOf(kWeightsField)) - file.data();
  const std::string list(root->GetPointer<const char*>(kWeightsField), 4 + original.weights.size() * kWeightBytes);

  // The list's length takes four bytes.
  file.resize((file.size() + 7) / 8 * 8);
  flatbuffers::WriteScalar<uint32_t>(&file[field], file.size() - field);
  file += list;
  header.description_size = file.size() - header.description_offset;
  header.description_checksum = hash_bytes(bytes_of(file.substr(header.description_offset)).span());
  std::memcpy(file.data(), &header, sizeof header);
  EXPECT_EQ(text_of(read_module(bytes_of(file), "m").weights[1].bytes), std::string(100, 7));
}

TEST_F(ModuleFile, AnyChangedByteButPaddingIsNoticed) {
  const std::string file = text_of(written(sample_module()));
  for (size_t i = 0; i < file.size(); ++i) {
    std::string changed = file;
    changed[i] ^= 0x10;
    try {
      const Module module = read_module(bytes_of(changed), "m");
      EXPECT_EQ(text_of(written(module)), file) << i;
    } catch (const UserError& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with("m: "));
    }
  }
}

TEST_F(ModuleFile, AnyTruncationIsNoticed) {
  const Bytes file = written(sample_module());
  for (size_t size = 0; size < file.size(); ++size) EXPECT_THROW(read_module(file.slice(0, size), "m"), UserError);
}

TEST_F(ModuleFile, AnotherVersionSaysToCompileAgain) {
  std::string file = text_of(written(sample_module()));
  file[8] = 99;
  EXPECT_TRUE(fails_with<UserError>("format version 99", [&] { read_module(bytes_of(file), "m"); }));
}

TEST_F(ModuleFile, IndicesOutOfRangeAreRefused) {
  EXPECT_TRUE(refuses([](Function& f) { f.body[0].a[0] = 2; }, "buffer register 2"));
  EXPECT_TRUE(refuses([](Function& f) { f.body[0].a[1] = -1; }, "weight -1"));
  EXPECT_TRUE(refuses([](Function& f) { f.body[2].a.push_back(3); }, "scalar register 3"));
  EXPECT_TRUE(refuses([](Function& f) { f.body[1] = {.op = HostOp::Jump, .a = {4}}; }, "instruction 4"));
  EXPECT_TRUE(refuses([](Function& f) { f.body[1].op = HostOp{200}; }, "operation 200"));
  EXPECT_TRUE(refuses([](Function& f) { f.guard[0].a.pop_back(); }, "lacks operands"));
  EXPECT_TRUE(refuses([](Function& f) { f.guard = f.body; }, "guard"));
  EXPECT_TRUE(refuses([](Function& f) { f.launches[0].buffers.pop_back(); }, "number of arguments"));
  EXPECT_TRUE(refuses([](Function& f) { f.inputs[0].default_shape = {2, 3}; }, "too small"));
}

TEST_F(ModuleFile, AFailedWriteLeavesTheOldFileAndNothingElse) {
  write_file(folder_ / "m.isorun", "old");
  Module module = sample_module();
  module.weights[1].produce = [](std::span<std::byte>) { device_error("no memory"); };
  EXPECT_THROW(written(module), DeviceError);
  EXPECT_EQ(text_of(map_file(folder_ / "m.isorun")), "old");
  EXPECT_EQ(folder_.files().size(), 1);
}

}  // namespace
}  // namespace isorun::module
