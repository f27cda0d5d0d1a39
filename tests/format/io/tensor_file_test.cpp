#include "format/io/tensor_file.h"

#include "base/error.h"
#include "base/output_file.h"
#include "base/scalar.h"
#include "format/io/npy.h"
#include "format/io/npz.h"
#include "format/io/tensor_proto.h"
#include "support/files.h"

namespace isorun::io {
namespace {

using namespace test;
using namespace std::string_literals;

/// What numpy.savez_compressed writes for x = numpy.arange(3, dtype="<i2").
const std::string kCompressedNpz =
    "\x50\x4b\x03\x04\x2d\x00\x00\x00\x08\x00\x00\x00\x21\x00\x6a\xcf\xf2\x51\xff\xff\xff\xff\xff\xff\xff\xff\x05"
    "\x00\x14\x00\x78\x2e\x6e\x70\x79\x01\x00\x10\x00\x86\x00\x00\x00\x00\x00\x00\x00\x4a\x00\x00\x00\x00\x00\x00"
    "\x00\x9b\xec\x17\xea\x1b\x10\xc9\xc8\x50\xc6\x50\xad\x9e\x92\x5a\x9c\x5c\xa4\x6e\xa5\xa0\x6e\x93\x69\xa4\xae"
    "\xa3\xa0\x9e\x96\x5f\x54\x52\x94\x98\x17\x9f\x5f\x94\x92\x0a\x12\x77\x4b\xcc\x29\x4e\x05\x8a\x17\x67\x24\x16"
    "\xa4\x02\xf9\x1a\xc6\x3a\x9a\x3a\x0a\xb5\x0a\x14\x00\x2e\x06\x06\x46\x06\x26\x06\x00\x50\x4b\x01\x02\x2d\x03"
    "\x2d\x00\x00\x00\x08\x00\x00\x00\x21\x00\x6a\xcf\xf2\x51\x4a\x00\x00\x00\x86\x00\x00\x00\x05\x00\x00\x00\x00"
    "\x00\x00\x00\x00\x00\x00\x00\x80\x01\x00\x00\x00\x00\x78\x2e\x6e\x70\x79\x50\x4b\x05\x06\x00\x00\x00\x00\x01"
    "\x00\x01\x00\x33\x00\x00\x00\x81\x00\x00\x00\x00\x00"s;

std::string npy(const std::string& header, const std::string& elements) {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + elements;
}

HostTensor sample(DType type, const std::vector<int64_t>& shape) {
  const FreshBytes fresh(tensor_bytes(type, shape).value());
  for (size_t offset = 0; offset < fresh.writable.size(); offset += byte_size(type)) {
    store_scalar(type, from_int(type, static_cast<int64_t>(offset) - 2), &fresh.writable[offset]);
  }
  return {type, shape, fresh.bytes};
}

std::string describe(const HostTensor& tensor) { return type_text(tensor.type, tensor.shape) + text_of(tensor.bytes); }

class TensorFile : public testing::Test {
 protected:
  NamedTensor read(const std::string& contents) {
    write_file(path_, contents);
    return read_tensor_file(path_).at(0);
  }

  testing::AssertionResult refuses(const std::string& contents, std::string_view message) {
    return fails_with<UserError>(message, [&] { read(contents); });
  }

  ScratchFolder folder_;
  std::string path_ = folder_ / "tensor";
};

TEST_F(TensorFile, EveryTypeSurvivesEveryFormat) {
  for (int number = 0; number < kDTypeCount; ++number) {
    const auto type = static_cast<DType>(number);
    if (type == DType::Index) continue;
    for (const std::vector<int64_t>& shape : {std::vector<int64_t>{}, {5}, {2, 0}, {1, 3, 3}}) {
      const HostTensor tensor = sample(type, shape);
      write_npy(path_, tensor);
      EXPECT_EQ(describe(adopt_type(read_tensor_file(path_).at(0), type)), describe(tensor));
      write_tensor_proto(path_, "a/é", tensor);
      EXPECT_EQ(describe(read_tensor_file(path_).at(0).tensor), describe(tensor));
      EXPECT_EQ(read_tensor_file(path_).at(0).name, "a/é");
      write_npz(path_, std::vector<NamedTensor>{{"first", sample(DType::F32, {2})}, {"a/é", tensor}});
      EXPECT_EQ(describe(adopt_type(read_tensor_file(path_).at(1), type)), describe(tensor));
      EXPECT_EQ(read_tensor_file(path_).at(1).name, "a/é");
    }
  }
}

TEST_F(TensorFile, ReadsFortranOrderAndBigEndian) {
  const NamedTensor stored =
      read(npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n", "\0\1\0\4\0\2\0\5\0\3\1\6"s));
  EXPECT_EQ(elements_of<int16_t>(stored.tensor.bytes), (std::vector<int16_t>{1, 2, 3, 4, 5, 262}));
}

TEST_F(TensorFile, ATypedArrayKeepsItsType) {
  const NamedTensor stored = read(npy("{'descr': '<u2', 'fortran_order': False, 'shape': ()}", "ab"));
  EXPECT_EQ(adopt_type(stored, DType::BF16).type, DType::U16);
}

TEST_F(TensorFile, ReadsCompressedArchives) {
  const NamedTensor stored = read(kCompressedNpz);
  EXPECT_EQ(stored.name, "x");
  EXPECT_EQ(elements_of<int16_t>(stored.tensor.bytes), (std::vector<int16_t>{0, 1, 2}));
}

TEST_F(TensorFile, ReadsTheTypedFieldsOfATensorProto) {
  EXPECT_EQ(elements_of<float>(read("\x08\1\x10\1\x25\0\0\xc0\x3f"s).tensor.bytes), std::vector<float>{1.5});
  EXPECT_EQ(elements_of<int64_t>(read("\x08\2\x10\7\x3a\3\5\x80\1"s).tensor.bytes), (std::vector<int64_t>{5, 128}));
  // Three i4 in int32_data, two to an entry.
  EXPECT_EQ(elements_of<int8_t>(read("\x08\3\x10\x16\x2a\2\x2f\x08"s).tensor.bytes), (std::vector<int8_t>{-1, 2, -8}));
}

TEST_F(TensorFile, SaysWhatIsWrong) {
  EXPECT_TRUE(refuses("", "empty"));
  EXPECT_TRUE(refuses("1.0, 2.0, 3.0\n", "not a tensor file"));
  EXPECT_TRUE(refuses(npy("{'descr': '<c8', 'fortran_order': False, 'shape': ()}", ""), "'c8' is not supported"));
  EXPECT_TRUE(
      refuses(npy("{'descr': '<f4', 'fortran_order': False, 'shape': (9999999999999, 9999999999)}", ""), "truncated"));
  EXPECT_TRUE(refuses("\x08\2\x10\1\x4a\4abcd", "4 bytes of data do not match its type, f32[2]"));
}

TEST_F(TensorFile, DamageIsNeverACrash) {
  const HostTensor tensor = sample(DType::F32, {2, 3});
  write_tensor_proto(path_, "x", tensor);
  for (const std::string& whole :
       {text_of(map_file(path_)), encode_npy(tensor).header + text_of(tensor.bytes), kCompressedNpz}) {
    for (size_t place = 0; place < whole.size(); ++place) {
      EXPECT_THROW(read(whole.substr(0, place)), UserError) << place;
      std::string changed = whole;
      changed[place] ^= 0xff;
      write_file(path_, changed);
      try {
        for (const NamedTensor& stored : read_tensor_file(path_)) {
          EXPECT_EQ(stored.tensor.bytes.size(), tensor_bytes(stored.tensor.type, stored.tensor.shape));
        }
      } catch (const UserError& error) {
        EXPECT_TRUE(contains(error.what(), path_));
      }
    }
  }
}

}  // namespace
}  // namespace isorun::io
