#include <png.h>

#include "runtime/host_functions/images/image.h"

namespace isorun::runtime::host_functions {
namespace {

/// libpng reports errors by a jump, so all that needs cleaning up lives outside the frames that it leaves.
class PngReader {
 public:
  explicit PngReader(Encoded file)
      : cursor_{file},
        state_(png_create_read_struct(
            PNG_LIBPNG_VER_STRING, nullptr, [](png_structp state, png_const_charp) { png_longjmp(state, 1); },
            [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(state_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&state_, &info_, nullptr); }

  bool read(Image& image) {
    if (info_ == nullptr) return false;
    if (setjmp(png_jmpbuf(state_)) != 0) return false;
    png_set_read_fn(state_, &cursor_, [](png_structp state, png_bytep destination, size_t count) {
      if (static_cast<Cursor*>(png_get_io_ptr(state))->read(destination, count) < count) png_error(state, "truncated");
    });
    png_read_info(state_, info_);
    if (!image.resize(png_get_image_height(state_, info_), png_get_image_width(state_, info_))) return false;
    png_set_expand(state_);
    png_set_strip_16(state_);
    png_set_strip_alpha(state_);
    png_set_gray_to_rgb(state_);
    const int passes = png_set_interlace_handling(state_);
    png_read_update_info(state_, info_);
    if (png_get_rowbytes(state_, info_) != 3 * image.width) return false;
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t row = 0; row < image.height; ++row) png_read_row(state_, image.pixel(row, 0), nullptr);
    }
    return true;
  }

 private:
  Cursor cursor_;
  png_structp state_;
  png_infop info_;
};

}  // namespace

bool decode_png(Encoded file, Image& image) { return PngReader(file).read(image); }

}  // namespace isorun::runtime::host_functions
