#include <webp/decode.h>

#include "runtime/host_functions/images/image.h"

namespace isorun::runtime::host_functions {

bool decode_webp(Encoded file, Image& image) {
  int width = 0;
  int height = 0;
  return WebPGetInfo(file.data(), file.size(), &width, &height) != 0 && image.resize(height, width) &&
         WebPDecodeRGBInto(file.data(), file.size(), image.pixels.data(), image.pixels.size(), 3 * width) != nullptr;
}

}  // namespace isorun::runtime::host_functions
