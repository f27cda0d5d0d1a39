#include "base/error.h"
#include "format/target/matrix_instructions.h"
#include "runtime/drivers/rig.h"

namespace isorun::compiler::testing {
namespace {

using kernel::Builder;
using kernel::Op;
using kernel::Space;
using kernel::Value;
using Role = kernel::Matrix::Role;

/// Two subgroups each add a product to ones. The left factors come from Global memory by rows, the right one from
/// Shared memory by columns, and the sums go to Global memory by columns.
struct Product {
  static constexpr int kPitch = 72;

  DType type;
  MatrixShape shape;
  int subgroup;
  bool has_barrier = true;

  kernel::Type matrix(Role role, int rows, int columns) const {
    return {role == Role::Accumulator ? DType::F32 : type,
            rows * columns / subgroup,
            {role, static_cast<uint8_t>(rows), static_cast<uint8_t>(columns)}};
  }

  void build(Builder& b) const {
    const auto [rows, columns, depth] = shape;
    const int left = b.add_memory({.element = type});
    const int right = b.add_memory({.element = type});
    const int output = b.add_memory({});
    const int tile = b.add_memory({.space = Space::Shared, .element = type, .elements = int64_t{columns} * kPitch});
    b.loop(b.index(columns), {}, [&](Value column, const kernel::Values&) {
      const Value position = plus(b, times(b, column, kPitch), b.thread_id());
      const Value inside = below(b, b.thread_id(), depth);
      b.store(tile, position, b.load(right, position, 1, inside), inside);
      return kernel::Values{};
    });
    if (has_barrier) b.append({.op = Op::Barrier});

    const Value pitch = b.index(kPitch);
    const Value own = over(b, b.thread_id(), subgroup);
    const Value x = b.append({.op = Op::CooperativeLoad,
                              .memory = left,
                              .attribute = kernel::Orientation{},
                              .operands = {times(b, own, int64_t{rows} * kPitch), pitch}},
                             {matrix(Role::Left, rows, depth)})[0];
    const Value y = b.append({.op = Op::CooperativeLoad,
                              .memory = tile,
                              .attribute = kernel::Orientation{true},
                              .operands = {b.index(0), pitch}},
                             {matrix(Role::Right, depth, columns)})[0];
    const Value ones = b.constant(matrix(Role::Accumulator, rows, columns), from_double(DType::F32, 1));
    const Value sums =
        b.multiply({MatrixUnit::Cooperative, {rows, columns, depth}, b.type(x).element, b.type(y).element}, x, y, ones);
    b.append({.op = Op::CooperativeStore,
              .memory = output,
              .attribute = kernel::Orientation{true},
              .operands = {times(b, own, rows), b.index(int64_t{2} * rows), sums}});
  }

  static constexpr auto left = [](int64_t i) { return i * i % 17 - 8; };
  static constexpr auto right = [](int64_t i) { return i * 5 % 23 - 11; };

  Array expected() const {
    const int64_t height = int64_t{2} * shape.m;
    return array_of(DType::F32, height * shape.n, [&](int64_t i) {
      int64_t sum = 1;
      for (int k = 0; k < shape.k; ++k) sum += left(i % height * kPitch + k) * right(i / height * kPitch + k);
      return sum;
    });
  }

  Array run(Rig& rig) const {
    rig.load({rig.make_kernel(2 * subgroup, [&](Builder& b) { build(b); })});
    const int64_t height = int64_t{2} * shape.m;
    return rig.run(0, 1,
                   {array_of(type, height * kPitch, left), array_of(type, int64_t{shape.n} * kPitch, right),
                    filled(DType::F32, height * shape.n)})[2];
  }
};

class Cooperative : public OnDevice {};

TEST_P(Cooperative, MatricesAreLoadedMultipliedAndStored) {
  if (!cooperative_shape(target(), DType::F16)) GTEST_SKIP() << "no cooperative matrices";
  for (const DType type : {DType::F16, DType::BF16}) {
    const std::optional<MatrixShape> shape = cooperative_shape(target(), type);
    if (!shape) continue;
    const Product product{type, *shape, target().subgroup_size};
    EXPECT_TRUE(same(product.run(*rig_), product.expected()));
  }
}

INSTANTIATE_TEST_SUITE_P(Drivers, Cooperative, ::testing::Values("sim:cooperative", "sim:gfx942", "vulkan", "hip"),
                         [](const auto& device) { return device.param.substr(device.param.find(':') + 1); });

TEST(CooperativeSim, RefusesARaceAndAShapeThatTheTargetLacks) {
  Rig rig("sim:cooperative");
  EXPECT_THROW((Product{DType::F16, {16, 16, 16}, 32, /*has_barrier=*/false}.run(rig)), DeviceError);
  EXPECT_THROW((Product{DType::F16, {16, 8, 16}, 32}.run(rig)), DeviceError);
}

TEST(CooperativeSim, LanesOfAMatrixCannotBeReached) {
  const kernel::Type sums = Product{DType::F16, {}, 32}.matrix(Role::Accumulator, 16, 16);
  const auto peek = [&](Builder& b) { b.extract(b.constant(sums, 0), 1); };
  EXPECT_THROW(Rig("sim:cooperative").make_kernel(32, peek), InternalError);
}

}  // namespace
}  // namespace isorun::compiler::testing
