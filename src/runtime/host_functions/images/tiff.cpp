#include <tiffio.h>

#include <cstdio>
#include <memory>

#include "runtime/host_functions/images/image.h"

/// Takes the place of libtiff's JBIG codec, which would link a library under the GPL. Such files cannot be decoded.
extern "C" int TIFFInitJBIG(TIFF*, int) { return 0; }  // NOLINT(readability-identifier-naming)

namespace isorun::runtime::host_functions {
namespace {

using Tiff = std::unique_ptr<TIFF, decltype(&TIFFClose)>;

Cursor& cursor_of(thandle_t handle) { return *static_cast<Cursor*>(handle); }

tmsize_t read_bytes(thandle_t handle, void* destination, tmsize_t count) {
  return static_cast<tmsize_t>(cursor_of(handle).read(destination, count));
}

toff_t seek(thandle_t handle, toff_t offset, int from) {
  Cursor& cursor = cursor_of(handle);
  cursor.offset = offset + (from == SEEK_CUR ? cursor.offset : from == SEEK_END ? cursor.file.size() : 0);
  return cursor.offset;
}

Tiff open_tiff(Cursor& cursor) {
  constexpr tmsize_t kMaxAllocation = tmsize_t{1} << 30;
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                 TIFFOpenOptionsFree);
  const auto silence = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), silence, nullptr);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), silence, nullptr);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMaxAllocation);
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t handle) -> toff_t { return cursor_of(handle).file.size(); };
  return {TIFFClientOpenExt("", "r", &cursor, read_bytes, write, seek, close, size, nullptr, nullptr, options.get()),
          TIFFClose};
}

/// Keeps libtiff from multiplying the colours by the alpha channel, by saying that they already are.
void ignore_alpha(TIFF* tiff) {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) return;
  const std::vector<uint16_t> associated(count, EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, count, associated.data());
}

}  // namespace

bool decode_tiff(Encoded file, Image& image) {
  Cursor cursor{file};
  const Tiff tiff = open_tiff(cursor);
  if (!tiff) return false;
  uint32_t width = 0;
  uint32_t height = 0;
  TIFFGetField(tiff.get(), TIFFTAG_IMAGEWIDTH, &width);
  TIFFGetField(tiff.get(), TIFFTAG_IMAGELENGTH, &height);
  if (!image.resize(height, width)) return false;
  ignore_alpha(tiff.get());
  std::vector<uint32_t> packed(image.pixels.size() / 3);
  if (TIFFReadRGBAImageOriented(tiff.get(), width, height, packed.data(), ORIENTATION_TOPLEFT, 1) == 0) return false;
  for (size_t i = 0; i < packed.size(); ++i) {
    image.pixels[3 * i] = TIFFGetR(packed[i]);
    image.pixels[3 * i + 1] = TIFFGetG(packed[i]);
    image.pixels[3 * i + 2] = TIFFGetB(packed[i]);
  }
  return true;
}

}  // namespace isorun::runtime::host_functions
