#include "runtime/host_functions/images/image.h"

#include <algorithm>
#include <cstring>

#include "runtime/host_functions/functions.h"

namespace isorun::runtime::host_functions {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMaxPixels = int64_t{1} << 28;

struct Format {
  std::string_view signature;
  bool (*decode)(Encoded, Image&);
};

constexpr Format kFormats[] = {
    {"\xff\xd8\xff", decode_jpeg},
    {"\x89PNG", decode_png},
    {"BM", decode_bmp},
    {"II", decode_tiff},
    {"MM", decode_tiff},
    {"RIFF", decode_webp},
    {"\0\0\0\x0cjP"sv, decode_jpeg2000},
    {"\xff\x4f\xff\x51", decode_jpeg2000},
    {"P", decode_pnm},
};

/// An image of no pixels if the file cannot be read.
Image decode(const Bytes& file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  const Encoded encoded(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  for (const Format& format : kFormats) {
    if (Image image; text.starts_with(format.signature) && format.decode(encoded, image)) return image;
  }
  return {};
}

/// The luma of ITU-R BT.601, in 16-bit fixed point.
std::vector<uint8_t> to_gray(const std::vector<uint8_t>& rgb) {
  std::vector<uint8_t> gray(rgb.size() / 3);
  for (size_t i = 0; i < gray.size(); ++i) {
    gray[i] = (19595 * rgb[3 * i] + 38470 * rgb[3 * i + 1] + 7471 * rgb[3 * i + 2] + (1 << 15)) >> 16;
  }
  return gray;
}

}  // namespace

bool Image::resize(int64_t rows, int64_t columns) {
  if (rows <= 0 || columns <= 0 || rows > kMaxPixels / columns) return false;
  height = rows;
  width = columns;
  pixels.assign(3 * rows * columns, 0);
  return true;
}

size_t Cursor::read(void* destination, size_t count) {
  if (offset >= file.size()) return 0;
  count = std::min<size_t>(count, file.size() - offset);
  std::memcpy(destination, &file[offset], count);
  offset += count;
  return count;
}

HostFunction image_decode(Attributes attributes) {
  return [is_gray = attributes[0] == "gray"](Operands operands) -> Results {
    const Image image = decode(operands[0].bytes);
    if (is_gray) return {make_tensor(DType::U8, {image.height, image.width, 1}, to_gray(image.pixels))};
    return {make_tensor(DType::U8, {image.height, image.width, 3}, image.pixels)};
  };
}

}  // namespace isorun::runtime::host_functions
