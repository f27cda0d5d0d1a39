#include "compiler/schedule/cpu/shuffles.h"

namespace isorun::compiler::schedule {

bool has_shuffles(const Target& target) { return target.kind != DeviceKind::Vm && target.vector_bytes >= 16; }

kernel::Value shuffle(Writer& writer, const kernel::Values& vectors, int lanes, int count,
                      FunctionRef<int(int)> source) {
  kernel::Builder& ir = writer.ir();
  kernel::Values picked;
  for (int lane = 0; lane < count; ++lane) {
    picked.push_back(ir.extract(ir.splat(vectors[source(lane) / lanes], lanes), source(lane) % lanes));
  }
  return ir.build(picked);
}

kernel::Values transpose_lanes(Writer& writer, kernel::Values rows) {
  constexpr int kHalfRegisterBytes = 16;
  const int size = static_cast<int>(rows.size());
  // Weaving two rows is one instruction in a short vector. In a longer one, exchanging blocks is.
  const bool weaves = size * byte_size(writer.ir().type(rows[0]).element) <= kHalfRegisterBytes;
  for (int bit = 1; bit < size; bit *= 2) {
    kernel::Values next;
    for (int row = 0; row < size; ++row) {
      const kernel::Values pair = weaves ? kernel::Values{rows[row / 2], rows[(row + size) / 2]}
                                         : kernel::Values{rows[row & ~bit], rows[row | bit]};
      next.push_back(shuffle(writer, pair, size, size, [&](int lane) {
        if (weaves) return lane % 2 * size + row % 2 * size / 2 + lane / 2;
        return ((lane & bit) != 0 ? size : 0) + (lane & ~bit) + (row & bit);
      }));
    }
    rows = std::move(next);
  }
  return rows;
}

}  // namespace isorun::compiler::schedule
