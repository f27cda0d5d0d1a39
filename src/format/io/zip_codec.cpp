#include "format/io/zip_codec.h"

#if defined(ISORUN_HAVE_ZLIB)
#define ZLIB_CONST
#include <zlib.h>
#endif

#include <algorithm>

#include "base/error.h"
#include "base/host_tensor.h"

namespace isorun::io {

#if defined(ISORUN_HAVE_ZLIB)

uint32_t crc(std::span<const std::byte> bytes, uint32_t before) {
  return bytes.empty() ? before : crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

Bytes inflated(const Bytes& deflated, uint64_t size) {
  constexpr uint64_t kMaxDeflateRatio = 1032;
  if (size / kMaxDeflateRatio > deflated.size()) user_error("its size is impossible");
  const FreshBytes result(size);
  z_stream stream{};
  stream.next_in = reinterpret_cast<const Bytef*>(deflated.data());
  stream.next_out = reinterpret_cast<Bytef*>(result.writable.data());
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    stream.avail_in = std::min<uint64_t>(deflated.size() - stream.total_in, 1U << 30);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, 1U << 30);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END || stream.total_out != size) user_error("its compressed data is damaged");
  return result.bytes;
}

#else

uint32_t crc(std::span<const std::byte> bytes, uint32_t before) {
  constexpr uint32_t kPolynomial = 0xedb88320;
  uint32_t remainder = ~before;
  for (const std::byte byte : bytes) {
    remainder ^= static_cast<uint32_t>(byte);
    for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder % 2 * kPolynomial);
  }
  return ~remainder;
}

Bytes inflated(const Bytes&, uint64_t) {
  user_error("it is compressed, and this runtime was built without zlib; write it with numpy.savez");
}

#endif

}  // namespace isorun::io
