#include "runtime/drivers/sim/matrix.h"
#include <bit>
#include <cstring>
#include "base/scalar.h"
#include "format/bytecode/lanes.h"
#include "format/target/matrix_instructions.h"

namespace isorun::runtime {

float widen_factor(DType type, const std::byte* element) {
  if (type == DType::I8) return static_cast<int8_t>(*element);
  if (type == DType::U8) return static_cast<uint8_t>(*element);
  if (byte_size(type) == 1) return static_cast<float>(to_double(type, static_cast<uint8_t>(*element)));
  if (type == DType::F32) return std::bit_cast<float>(static_cast<uint32_t>(load_scalar(type, element)) & kTf32Bits);
  uint16_t bits = 0;
  std::memcpy(&bits, element, sizeof bits);
  return type == DType::F16 ? bytecode::half_to_float(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
}

void accumulate(DType type, float sum, std::byte* accumulator) {
  uint32_t bits = 0;
  std::memcpy(&bits, accumulator, sizeof bits);
  bits =
      type == DType::F32 ? std::bit_cast<uint32_t>(std::bit_cast<float>(bits) + sum) : bits + static_cast<int32_t>(sum);
  std::memcpy(accumulator, &bits, sizeof bits);
}

void add_product(std::span<const float> left, std::span<const float> right, size_t k, std::span<float> accumulators) {
  const size_t columns = right.size() / k;
  for (size_t i = 0; i < left.size(); ++i) {
    for (size_t column = 0; column < columns; ++column) {
      accumulators[i / k * columns + column] += left[i] * right[i % k * columns + column];
    }
  }
}

void multiply_fragments(const Fragments<8>& a, const Fragments<4>& b, Fragments<4>& accumulators) {
  // Lanes 2j and 2j + 1 of thread t lie in 8x8 block j of an operand, at row t / 4 and columns 2(t % 4) and the next.
  // The blocks of `a` go down first. `b` is held transposed.
  float left[16][16];
  float right[16][8];
  for (int thread = 0; thread < kWarpSize; ++thread) {
    const int row = thread / 4;
    const int column = thread % 4 * 2;
    for (int lane = 0; lane < 8; ++lane)
      left[row + lane / 2 % 2 * 8][column + lane % 2 + lane / 4 * 8] = a[lane][thread];
    for (int lane = 0; lane < 4; ++lane) right[column + lane % 2 + lane / 2 * 8][row] = b[lane][thread];
  }
  float product[16][8] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 16; ++k) {
      for (int column = 0; column < 8; ++column) product[row][column] += left[row][k] * right[k][column];
    }
  }
  for (int thread = 0; thread < kWarpSize; ++thread) {
    for (int lane = 0; lane < 4; ++lane)
      accumulators[lane][thread] += product[thread / 4 + lane / 2 * 8][thread % 4 * 2 + lane % 2];
  }
}

MatrixSource matrix_source(int thread, int lane, bool transposed) {
  const int matrix = lane / 2;
  const int row = thread / 4;
  const int column = thread % 4 * 2 + lane % 2;
  return transposed ? MatrixSource{8 * matrix + column, row} : MatrixSource{8 * matrix + row, column};
}

}  // namespace isorun::runtime
