#include <openjpeg.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "runtime/host_functions/images/image.h"

namespace isorun::runtime::host_functions {
namespace {

using Stream = std::unique_ptr<opj_stream_t, decltype(&opj_stream_destroy)>;
using Pixel = std::array<uint8_t, 3>;

Stream open_stream(Cursor& cursor) {
  Stream stream(opj_stream_default_create(OPJ_TRUE), opj_stream_destroy);
  opj_stream_set_user_data(stream.get(), &cursor, nullptr);
  opj_stream_set_user_data_length(stream.get(), cursor.file.size());
  opj_stream_set_read_function(stream.get(), [](void* destination, OPJ_SIZE_T count, void* source) {
    const size_t read = static_cast<Cursor*>(source)->read(destination, count);
    return read > 0 ? read : static_cast<OPJ_SIZE_T>(-1);
  });
  opj_stream_set_skip_function(stream.get(), [](OPJ_OFF_T count, void* source) {
    static_cast<Cursor*>(source)->offset += count;
    return count;
  });
  opj_stream_set_seek_function(stream.get(), [](OPJ_OFF_T offset, void* source) -> OPJ_BOOL {
    static_cast<Cursor*>(source)->offset = offset;
    return OPJ_TRUE;
  });
  return stream;
}

bool is_usable(const opj_image_comp_t& plane) {
  return plane.data != nullptr && plane.w > 0 && plane.h > 0 && plane.prec > 0 && plane.prec < 32;
}

/// A plane may have fewer samples than the image has pixels.
uint8_t sample(const opj_image_comp_t& plane, int64_t row, int64_t column) {
  const int64_t y = std::min<int64_t>(row / plane.dy, plane.h - 1);
  const int64_t x = std::min<int64_t>(column / plane.dx, plane.w - 1);
  const int64_t levels = int64_t{1} << plane.prec;
  const int64_t value = plane.data[y * plane.w + x] + (plane.sgnd != 0 ? levels / 2 : 0);
  return to_8_bits(std::max<int64_t>(value, 0), levels - 1);
}

Pixel from_ycc(const Pixel& ycc) {
  const double blue = ycc[1] - 128;
  const double red = ycc[2] - 128;
  const auto shifted = [&](double shift) {
    return static_cast<uint8_t>(std::clamp(std::lround(ycc[0] + shift), 0L, 255L));
  };
  return {shifted(1.402 * red), shifted(-0.344136 * blue - 0.714136 * red), shifted(1.772 * blue)};
}

bool copy_planes(const opj_image_t& source, Image& image) {
  const std::span planes(source.comps, source.numcomps < 3 ? 1 : 3);
  if (source.color_space == OPJ_CLRSPC_CMYK || !std::ranges::all_of(planes, is_usable)) return false;
  const bool is_ycc = source.color_space == OPJ_CLRSPC_SYCC && planes.size() == 3;
  for (int64_t row = 0; row < image.height; ++row) {
    for (int64_t column = 0; column < image.width; ++column) {
      Pixel pixel;
      for (size_t c = 0; c < 3; ++c) pixel[c] = sample(planes[c % planes.size()], row, column);
      std::ranges::copy(is_ycc ? from_ycc(pixel) : pixel, image.pixel(row, column));
    }
  }
  return true;
}

}  // namespace

bool decode_jpeg2000(Encoded file, Image& image) {
  Cursor cursor{file};
  const Stream stream = open_stream(cursor);
  const bool is_bare_codestream = file[0] == 0xff;
  const std::unique_ptr<opj_codec_t, decltype(&opj_destroy_codec)> codec(
      opj_create_decompress(is_bare_codestream ? OPJ_CODEC_J2K : OPJ_CODEC_JP2), opj_destroy_codec);
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  if (opj_setup_decoder(codec.get(), &parameters) == 0) return false;

  opj_image_t* header = nullptr;
  const bool has_header = opj_read_header(stream.get(), codec.get(), &header) != 0;
  const std::unique_ptr<opj_image_t, decltype(&opj_image_destroy)> source(header, opj_image_destroy);
  return has_header && source->numcomps > 0 && image.resize(source->y1 - source->y0, source->x1 - source->x0) &&
         opj_decode(codec.get(), stream.get(), source.get()) != 0 && copy_planes(*source, image);
}

}  // namespace isorun::runtime::host_functions
