// Netpbm's PBM, PGM and PPM, each in its plain (P1 to P3) and its raw (P4 to P6) form.
#include <algorithm>
#include <optional>
#include <string_view>

#include "runtime/host_functions/images/image.h"

namespace isorun::runtime::host_functions {
namespace {

constexpr int64_t kHighestSample = 65535;

class PnmReader {
 public:
  explicit PnmReader(Encoded file) : file_(file), is_plain_(file[1] <= '3'), kind_(Kind((file[1] - '1') % 3)) {}

  bool read(Image& image) {
    const int64_t width = number().value_or(0);
    const int64_t height = number().value_or(0);
    highest_ = kind_ == Kind::Bitmap ? 1 : number().value_or(0);
    // No pixel takes less than a bit.
    if (highest_ < 1 || highest_ > kHighestSample || width * height / 8 > std::ssize(file_)) return false;
    if (!image.resize(height, width)) return false;
    if (!is_plain_) ++offset_;
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t column = 0; column < width; ++column) {
        if (!read_pixel(column, image.pixel(row, column))) return false;
      }
    }
    return true;
  }

 private:
  enum class Kind : uint8_t { Bitmap, Gray, Colour };

  bool read_pixel(int64_t column, uint8_t* rgb) {
    for (int c = 0; c < (kind_ == Kind::Colour ? 3 : 1); ++c) {
      const std::optional<int64_t> value = kind_ == Kind::Bitmap ? bit(column) : sample();
      if (!value) return false;
      // In a bitmap, 1 is black.
      std::fill(rgb + c, rgb + 3, to_8_bits(kind_ == Kind::Bitmap ? *value ^ 1 : *value, highest_));
    }
    return true;
  }

  std::optional<int64_t> bit(int64_t column) {
    if (is_plain_) return number(1);
    if (column % 8 == 0 && offset_++ >= file_.size()) return std::nullopt;
    return (file_[offset_ - 1] >> (7 - column % 8)) & 1;
  }

  std::optional<int64_t> sample() {
    if (is_plain_) return number();
    int64_t value = 0;
    for (int i = 0; i < (highest_ > 255 ? 2 : 1); ++i) {
      if (offset_ >= file_.size()) return std::nullopt;
      value = value << 8 | file_[offset_++];
    }
    return value;
  }

  std::optional<int64_t> number(int most_digits = 9) {
    skip_blanks();
    int64_t value = 0;
    int digits = 0;
    for (; digits < most_digits && offset_ < file_.size() && file_[offset_] >= '0' && file_[offset_] <= '9'; ++digits) {
      value = 10 * value + (file_[offset_++] - '0');
    }
    return digits > 0 ? std::optional(value) : std::nullopt;
  }

  void skip_blanks() {
    for (bool in_comment = false; offset_ < file_.size(); ++offset_) {
      const char c = static_cast<char>(file_[offset_]);
      in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
      if (!in_comment && std::string_view(" \t\n\v\f\r").find(c) == std::string_view::npos) return;
    }
  }

  Encoded file_;
  bool is_plain_;
  Kind kind_;
  size_t offset_ = 2;
  int64_t highest_ = 0;
};

}  // namespace

bool decode_pnm(Encoded file, Image& image) {
  return file.size() > 2 && file[1] >= '1' && file[1] <= '6' && PnmReader(file).read(image);
}

}  // namespace isorun::runtime::host_functions
