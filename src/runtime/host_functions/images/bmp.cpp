// Windows bitmaps: with a palette, plain or run-length encoded, or with 16, 24 or 32 bits a pixel.
#include <array>
#include <bit>
#include <cstdlib>

#include "runtime/host_functions/images/image.h"

namespace isorun::runtime::host_functions {
namespace {

enum class Compression : uint8_t { None, Runs8, Runs4, BitFields };

constexpr int64_t kFileHeaderBytes = 14;
/// The oldest header, whose sizes have 16 bits and whose palette entries have 3 bytes.
constexpr int64_t kCoreHeaderBytes = 12;

class BmpReader {
 public:
  BmpReader(Encoded file, Image& image) : file_(file), image_(image) {}

  bool read() {
    const int64_t header_bytes = field(kFileHeaderBytes, 4);
    const bool is_core = header_bytes == kCoreHeaderBytes;
    const auto width = static_cast<int32_t>(is_core ? field(18, 2) : field(18, 4));
    const int64_t height = static_cast<int32_t>(is_core ? field(20, 2) : field(22, 4));
    const uint32_t compression = is_core ? 0 : field(30, 4);
    bits_ = field(is_core ? 24 : 28, 2);
    is_top_down_ = height < 0;
    palette_ = kFileHeaderBytes + header_bytes;
    entry_bytes_ = is_core ? 3 : 4;
    if (compression > static_cast<uint32_t>(Compression::BitFields) || is_truncated_) return false;
    if (!image_.resize(std::abs(height), width)) return false;

    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f};
    const int64_t start = field(10, 4);
    switch (static_cast<Compression>(compression)) {
      case Compression::Runs8: return bits_ == 8 && read_runs(start);
      case Compression::Runs4: return bits_ == 4 && read_runs(start);
      case Compression::BitFields: masks_ = {field(54, 4), field(58, 4), field(62, 4)}; break;
      case Compression::None: break;
    }
    return (bits_ == 24 || (bits_ <= 32 && std::has_single_bit(bits_))) && read_rows(start);
  }

 private:
  /// A little-endian number; 0 past the end of the file.
  uint32_t field(int64_t offset, int64_t bytes) {
    is_truncated_ = is_truncated_ || offset + bytes > std::ssize(file_);
    uint32_t value = 0;
    for (int64_t i = 0; i < bytes && !is_truncated_; ++i) value |= uint32_t{file_[offset + i]} << (8 * i);
    return value;
  }

  /// Pixel `index` of those packed from `offset` on. Within a byte, the first lies in the highest bits.
  uint32_t packed_pixel(int64_t offset, int64_t index) {
    const int64_t bit = index * bits_;
    if (bits_ >= 8) return field(offset + bit / 8, bits_ / 8);
    return (field(offset + bit / 8, 1) >> (8 - bits_ - bit % 8)) & ((1U << bits_) - 1);
  }

  void put(int64_t row, int64_t column, uint32_t value) {
    if (row >= image_.height || column >= image_.width) return;
    if (bits_ <= 8) value = field(palette_ + value * entry_bytes_, 3);
    uint8_t* rgb = image_.pixel(is_top_down_ ? row : image_.height - 1 - row, column);
    for (size_t c = 0; c < 3; ++c) rgb[c] = masks_[c] == 0 ? 0 : to_8_bits(value & masks_[c], masks_[c]);
  }

  bool read_rows(int64_t start) {
    const int64_t row_bytes = (image_.width * bits_ + 31) / 32 * 4;
    for (int64_t row = 0; row < image_.height && !is_truncated_; ++row) {
      for (int64_t column = 0; column < image_.width; ++column) {
        put(row, column, packed_pixel(start + row * row_bytes, column));
      }
    }
    return !is_truncated_;
  }

  /// Each pair of bytes is a count and the pixels to repeat, or else 0 and a command.
  bool read_runs(int64_t offset) {
    enum : uint8_t { kEndOfRow, kEndOfImage, kMove };
    int64_t row = 0;
    int64_t column = 0;
    while (row < image_.height && !is_truncated_) {
      const int64_t count = field(offset, 1);
      const int64_t command = field(offset + 1, 1);
      offset += 2;
      if (count > 0) {
        for (int64_t i = 0; i < count; ++i) put(row, column++, packed_pixel(offset - 1, i % (8 / bits_)));
      } else if (command == kEndOfRow) {
        column = 0;
        ++row;
      } else if (command == kEndOfImage) {
        break;
      } else if (command == kMove) {
        column += field(offset++, 1);
        row += field(offset++, 1);
      } else {
        for (int64_t i = 0; i < command; ++i) put(row, column++, packed_pixel(offset, i));
        offset += (command * bits_ + 15) / 16 * 2;
      }
    }
    return !is_truncated_;
  }

  Encoded file_;
  Image& image_;
  bool is_truncated_ = false;
  bool is_top_down_ = false;
  uint32_t bits_ = 0;
  int64_t palette_ = 0;
  int64_t entry_bytes_ = 0;
  /// The bits of red, green and blue in a pixel or palette entry.
  std::array<uint32_t, 3> masks_ = {0xff0000, 0xff00, 0xff};
};

}  // namespace

bool decode_bmp(Encoded file, Image& image) { return BmpReader(file, image).read(); }

}  // namespace isorun::runtime::host_functions
