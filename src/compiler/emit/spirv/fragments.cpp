#include "compiler/emit/spirv/fragments.h"

#include <spirv/unified1/GLSL.std.450.h>

#include "format/target/spirv_abi.h"

namespace isorun::compiler::emit::spirv {
namespace {

using Role = kernel::Matrix::Role;

constexpr kernel::Type kLeft{DType::F16, 8, {Role::Left, 16, 16}};
constexpr kernel::Type kRight{DType::F16, 4, {Role::Right, 16, 8}};
constexpr kernel::Type kAccumulators{DType::F32, 4, {Role::Accumulator, 16, 8}};

/// Turns the lanes of a first operand into its elements, or back.
Words reordered(const Words& left) {
  Words others;
  for (uint32_t i = 0; i < left.size(); ++i) others.push_back(left[spirv_abi::left_fragment_lane(i)]);
  return others;
}

}  // namespace

Id Fragments::pair_type() { return out_.declaration(spv::OpTypeVector, 0, {out_.half_type(), 2}); }

Id Fragments::as_pair(const Words& lanes) {
  if (lanes.size() == 1) return out_.op(spv::OpBitcast, pair_type(), lanes);
  const std::array halves = {math_.half_behind(lanes[0]), math_.half_behind(lanes[1])};
  if (halves[0] && halves[1]) return out_.op(spv::OpCompositeConstruct, pair_type(), {*halves[0], *halves[1]});
  return as_pair(packer_.pack(DType::F16, lanes));
}

Id Fragments::as_matrix(const kernel::Type& type, const Words& lanes) {
  Id matrix = matrices_.constant(type, 0);
  Id pair = 0;
  for (uint32_t i = 0; i < lanes.size(); ++i) {
    Id element = lanes[i];
    if (type.element == DType::F16) {
      if (i % 2 == 0) pair = as_pair({lanes[i], lanes[i + 1]});
      element = out_.op(spv::OpCompositeExtract, out_.half_type(), {pair, i % 2});
    }
    matrix = out_.op(spv::OpCompositeInsert, matrices_.type(type), {element, matrix, i});
  }
  return matrix;
}

Words Fragments::halves_of(Id composite, uint32_t count) {
  Words lanes;
  for (uint32_t i = 0; i < count; ++i)
    lanes.push_back(math_.from_half(out_.op(spv::OpCompositeExtract, out_.half_type(), {composite, i})));
  return lanes;
}

Words Fragments::load(const CooperativeMatrices::Place& place) {
  return reordered(halves_of(matrices_.load(kLeft, place), kLeft.lanes));
}

Words Fragments::multiply(const Words& left, const Words& right, const Words& accumulators) {
  const Id sums = matrices_.multiply(kAccumulators, {as_matrix(kLeft, reordered(left)), as_matrix(kRight, right),
                                                     as_matrix(kAccumulators, accumulators)});
  Words lanes;
  for (uint32_t i = 0; i < accumulators.size(); ++i)
    lanes.push_back(out_.op(spv::OpCompositeExtract, out_.type(DType::F32), {sums, i}));
  return lanes;
}

Words Fragments::mul_add_halves(const std::array<Words, 3>& operands) {
  const Id result =
      out_.extended(GLSLstd450Fma, pair_type(), {as_pair(operands[0]), as_pair(operands[1]), as_pair(operands[2])});
  out_.decorate(result, spv::DecorationNoContraction);
  return halves_of(result, 2);
}

}  // namespace isorun::compiler::emit::spirv
