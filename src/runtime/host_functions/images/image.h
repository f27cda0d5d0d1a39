#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace isorun::runtime::host_functions {

using Encoded = std::span<const uint8_t>;

/// Rows from the top, of pixels of 8 bits each of red, green and blue. Transparency is dropped.
struct Image {
  /// Makes room for the pixels. False if there are none, or more than any small file should be able to ask for.
  bool resize(int64_t rows, int64_t columns);
  uint8_t* pixel(int64_t row, int64_t column) { return &pixels[3 * (row * width + column)]; }

  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;
};

/// A sample from 0 to `highest`, scaled to 8 bits.
inline uint8_t to_8_bits(uint64_t sample, uint64_t highest) {
  return sample >= highest ? 255 : static_cast<uint8_t>((sample * 255 + highest / 2) / highest);
}

// Each gives false if the file is damaged or of a kind that it cannot read.

bool decode_bmp(Encoded file, Image& image);
bool decode_jpeg(Encoded file, Image& image);
bool decode_jpeg2000(Encoded file, Image& image);
bool decode_png(Encoded file, Image& image);
bool decode_pnm(Encoded file, Image& image);
bool decode_tiff(Encoded file, Image& image);
bool decode_webp(Encoded file, Image& image);

/// A position in an encoded file, for the libraries that read through callbacks.
struct Cursor {
  /// Gives the number of bytes read, which is smaller at the end of the file.
  size_t read(void* destination, size_t count);

  Encoded file;
  uint64_t offset = 0;
};

}  // namespace isorun::runtime::host_functions
