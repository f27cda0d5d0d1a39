#include <csetjmp>
#include <cstdio>

// Each of these needs what comes before it.
#include <jpeglib.h>
// The codes of messages.
#include <jerror.h>

#include "runtime/host_functions/images/image.h"

namespace isorun::runtime::host_functions {
namespace {

/// libjpeg reports errors by a call that may not return, so all that needs cleaning up lives outside the frames that
/// the jump leaves.
class JpegReader {
 public:
  JpegReader() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = [](j_common_ptr state, int level) {
      // Of the warnings, these mean that libjpeg would make up pixels. Others, such as for stray bytes, are harmless.
      const int code = state->err->msg_code;
      if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE)) fail(state);
    };
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&state_); }

  bool read(Encoded file, Image& image) {
    if (setjmp(on_error_) != 0) return false;
    jpeg_create_decompress(&state_);
    jpeg_mem_src(&state_, file.data(), file.size());
    jpeg_read_header(&state_, TRUE);
    if (!image.resize(state_.image_height, state_.image_width)) return false;
    const bool has_inks = state_.out_color_space == JCS_CMYK;
    if (!has_inks) state_.out_color_space = JCS_RGB;
    inks_.resize(has_inks ? 4 * image.width : 0);
    jpeg_start_decompress(&state_);
    for (int64_t row = 0; row < image.height; ++row) {
      JSAMPROW line = has_inks ? inks_.data() : image.pixel(row, 0);
      jpeg_read_scanlines(&state_, &line, 1);
      if (has_inks) inks_to_rgb(image.pixel(row, 0));
    }
    return true;
  }

 private:
  [[noreturn]] static void fail(j_common_ptr state) {
    std::longjmp(static_cast<JpegReader*>(state->client_data)->on_error_, 1);
  }

  /// Files hold the complement of each ink, as Adobe's programs write them.
  void inks_to_rgb(uint8_t* rgb) const {
    for (size_t i = 0; i < inks_.size() / 4; ++i) {
      for (size_t c = 0; c < 3; ++c) rgb[3 * i + c] = (inks_[4 * i + c] * inks_[4 * i + 3] + 127) / 255;
    }
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf on_error_{};
  std::vector<uint8_t> inks_;
};

}  // namespace

bool decode_jpeg(Encoded file, Image& image) { return JpegReader().read(file, image); }

}  // namespace isorun::runtime::host_functions
