#include "compiler/ops/block_formats.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {

/// The fields of one block, by their offsets in bytes. Integers are I32, and floats F32.
class BlockReader {
 public:
  BlockReader(const Tensor& data, Expr start) : data_(data), start_(std::move(start)) {}

  Expr byte(const Expr& offset) const { return cast(DType::I32, data_.at({start_ + offset})); }
  Expr signed_byte(const Expr& offset) const { return cast(DType::I32, cast(DType::I8, byte(offset))); }
  Expr half(int offset) const { return cast(DType::F32, bitcast(DType::F16, cast(DType::U16, pair(offset)))); }
  Expr single(int offset) const { return bitcast(DType::F32, pair(offset) | pair(offset + 2) << 16); }

  /// Field number `place` of `bits` bits. The lowest fields of a run of `run` bytes come first, then their next, and
  /// so on, before the next run.
  Expr field(int offset, int bits, int run, const Expr& place) const {
    const int per_run = run * 8 / bits;
    const Expr shift = floor_div(floor_mod(place, per_run), run) * bits;
    const Expr holder = byte(offset + floor_div(place, per_run) * run + floor_mod(place, run));
    return (holder >> cast(DType::I32, shift)) & ((1 << bits) - 1);
  }

 private:
  Expr pair(int offset) const { return byte(offset) | byte(offset + 1) << 8; }

  const Tensor& data_;
  Expr start_;
};

namespace {

using Block = BlockReader;

Expr as_f32(const Expr& integer) { return cast(DType::F32, integer); }

Expr five_bits(const Block& block, int offset, const Expr& j) {
  return block.field(offset + 4, 4, 16, j) | block.field(offset, 1, 1, j) << 4;
}

Expr q4_0(const Block& block, const Expr& j) { return block.half(0) * as_f32(block.field(2, 4, 16, j) - 8); }
Expr q4_1(const Block& block, const Expr& j) {
  return block.half(0) * as_f32(block.field(4, 4, 16, j)) + block.half(2);
}
Expr q5_0(const Block& block, const Expr& j) { return block.half(0) * as_f32(five_bits(block, 2, j) - 16); }
Expr q5_1(const Block& block, const Expr& j) { return block.half(0) * as_f32(five_bits(block, 4, j)) + block.half(2); }
Expr q8_0(const Block& block, const Expr& j) { return block.half(0) * as_f32(block.signed_byte(2 + j)); }
Expr q8_1(const Block& block, const Expr& j) { return block.half(0) * as_f32(block.signed_byte(4 + j)); }
Expr q8_k(const Block& block, const Expr& j) { return block.single(0) * as_f32(block.signed_byte(4 + j)); }
Expr q1_0(const Block& block, const Expr& j) { return block.half(0) * as_f32(block.field(2, 1, 1, j) * 2 - 1); }
Expr q2_0(const Block& block, const Expr& j) { return block.half(0) * as_f32(block.field(2, 2, 1, j) - 1); }
Expr tq2_0(const Block& block, const Expr& j) { return block.half(64) * as_f32(block.field(0, 2, 32, j) - 1); }

Expr q2_k(const Block& block, const Expr& j) {
  const Expr scales = block.byte(floor_div(j, 16));
  return block.half(80) * as_f32(scales & 15) * as_f32(block.field(16, 2, 32, j)) -
         block.half(82) * as_f32(scales >> 4);
}

Expr q3_k(const Block& block, const Expr& j) {
  const Expr part = floor_div(j, 16);
  const Expr scale = (block.field(96, 4, 8, part) | block.field(104, 2, 4, part) << 4) - 32;
  return block.half(108) * as_f32(scale) * as_f32((block.field(32, 2, 32, j) | block.field(0, 1, 32, j) << 2) - 4);
}

/// Q4_K and Q5_K keep a scale and a minimum of six bits for each of eight parts in twelve bytes.
Expr with_part_scales(const Block& block, const Expr& j, const Expr& steps) {
  const Expr part = floor_div(j, 32);
  const auto six_bits = [&](int which) {
    const Expr own = block.byte(4 + 4 * which + floor_mod(part, 4));
    const Expr shared = (block.byte(12 + floor_mod(part, 4)) >> 4 * which) & 15;
    return as_f32(select(lt(part, 4), own & 63, shared | own >> 6 << 4));
  };
  return block.half(0) * six_bits(0) * as_f32(steps) - block.half(2) * six_bits(1);
}

Expr q4_k(const Block& block, const Expr& j) { return with_part_scales(block, j, block.field(16, 4, 32, j)); }

Expr q5_k(const Block& block, const Expr& j) {
  return with_part_scales(block, j, block.field(48, 4, 32, j) | block.field(16, 1, 32, j) << 4);
}

Expr q6_k(const Block& block, const Expr& j) {
  const Expr steps = (block.field(0, 4, 64, j) | block.field(128, 2, 32, j) << 4) - 32;
  return block.half(208) * as_f32(block.signed_byte(192 + floor_div(j, 16))) * as_f32(steps);
}

/// The unevenly spaced level that four bits stand for in IQ4_NL and IQ4_XS.
Expr uneven_level(const Expr& code) {
  constexpr int kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  Exprs levels;
  for (const int level : kLevels) levels.push_back(constant(DType::F32, level));
  for (int bit = 8; bit > 0; bit /= 2) {
    for (int low = 0; low < bit; ++low) levels[low] = select(ne(code & bit, 0), levels[low + bit], levels[low]);
  }
  return levels[0];
}

Expr iq4_nl(const Block& block, const Expr& j) { return block.half(0) * uneven_level(block.field(2, 4, 16, j)); }

Expr iq4_xs(const Block& block, const Expr& j) {
  const Expr part = floor_div(j, 32);
  const Expr scale = (block.field(4, 4, 1, part) | block.field(2, 2, 1, part) << 4) - 32;
  return block.half(0) * as_f32(scale) * uneven_level(block.field(8, 4, 16, j));
}

/// A byte is a fraction whose first digits in base 3 are elements. Runs of 32, 16 and 4 bytes hold 5, 5 and 4 each.
Expr tq1_0(const Block& block, const Expr& j) {
  const auto by_run = [&](const Expr& first, const Expr& second, const Expr& third) {
    return select(lt(j, 160), first, select(lt(j, 240), second, third));
  };
  const Expr digit = by_run(floor_div(j, 32), floor_div(j - 160, 16), floor_div(j - 240, 4));
  Expr fraction = block.byte(by_run(floor_mod(j, 32), 32 + floor_mod(j, 16), 48 + floor_mod(j, 4)));
  for (int k = 0; k < 4; ++k) fraction = select(gt(digit, k), fraction * 3, fraction);
  return block.half(52) * as_f32(((fraction & 255) * 3 >> 8) - 1);
}

/// Twice the value of an E2M1 float, as a whole number. The scales that go with it are halved.
Expr doubled_e2m1(const Expr& code) {
  const Expr exponent = (code >> 1) & 3;
  const Expr size = select(eq(exponent, 0), code & 1, (2 | (code & 1)) << (exponent - 1));
  return as_f32(select(ge(code, 8), -size, size));
}

Expr mxfp4(const Block& block, const Expr& j) {
  const Expr exponent = block.byte(0);
  const Expr scale = select(lt(exponent, 2), int_constant(DType::I32, 1 << 21) << exponent, (exponent - 1) << 23);
  return bitcast(DType::F32, scale) * doubled_e2m1(block.field(1, 4, 16, j));
}

Expr nvfp4(const Block& block, const Expr& j) {
  const Expr code = block.byte(floor_div(j, 16));
  const Expr exponent = (code >> 3) & 15;
  const Expr steps = select(eq(exponent, 0), code & 7, (8 | (code & 7)) << (exponent - 1));
  const Expr scale = as_f32(select(eq(code, 127), 0, steps)) * constant(DType::F32, 0x1p-10);
  return scale * doubled_e2m1(block.field(4, 4, 8, j));
}

constexpr BlockFormat kBlockFormats[] = {
    {"q1_0", 128, 18, q1_0},   {"q2_0", 64, 18, q2_0},    {"q4_0", 32, 18, q4_0},     {"q4_1", 32, 20, q4_1},
    {"q5_0", 32, 22, q5_0},    {"q5_1", 32, 24, q5_1},    {"q8_0", 32, 34, q8_0},     {"q8_1", 32, 36, q8_1},
    {"q2_k", 256, 84, q2_k},   {"q3_k", 256, 110, q3_k},  {"q4_k", 256, 144, q4_k},   {"q5_k", 256, 176, q5_k},
    {"q6_k", 256, 210, q6_k},  {"q8_k", 256, 292, q8_k},  {"iq4_nl", 32, 18, iq4_nl}, {"iq4_xs", 256, 136, iq4_xs},
    {"tq1_0", 256, 54, tq1_0}, {"tq2_0", 256, 66, tq2_0}, {"mxfp4", 32, 17, mxfp4},   {"nvfp4", 64, 36, nvfp4}};

}  // namespace

Expr BlockFormat::at(const Tensor& data, const Expr& offset) const {
  return decode(BlockReader(data, floor_div(offset, elements) * bytes), floor_mod(offset, elements));
}

const BlockFormat& find_block_format(std::string_view name) {
  const BlockFormat* found = std::ranges::find(kBlockFormats, name, &BlockFormat::name);
  if (found == std::end(kBlockFormats)) {
    user_error("the block format \"{}\" is not supported; these are: {}", name,
               join(kBlockFormats, ", ", [](const BlockFormat& known) { return std::string(known.name); }));
  }
  return *found;
}

Tensor dequantize_blocks(Builder& b, const Tensor& data, const BlockFormat& format, const Shape& shape, DType type) {
  require_type(data, DType::U8, "the blocks");
  if (shape.empty()) user_error("blocks cannot hold a scalar");
  b.check(eq(floor_mod(shape.back(), format.elements), 0), "rows of {} elements are not whole blocks of {}",
          {shape.back(), format.elements});
  require_shape(b, data, {floor_div(product(shape), format.elements) * format.bytes}, "the blocks");
  return b.map(shape, [&](const Position& p) { return cast(type, format.at(data, linearize(p, shape))); });
}

}  // namespace isorun::compiler::ops
