#include "compiler/emit/spirv/cooperative.h"

namespace isorun::compiler::emit::spirv {
namespace {

// From SPV_KHR_cooperative_matrix and SPV_KHR_bfloat16, which are newer than the oldest headers that isorun builds
// with.
constexpr auto kCapabilityMatrix = static_cast<spv::Capability>(6022);
constexpr auto kCapabilityBFloat16 = static_cast<spv::Capability>(5116);
constexpr auto kCapabilityBFloat16Matrix = static_cast<spv::Capability>(5118);
constexpr auto kOpType = static_cast<spv::Op>(4456);
constexpr auto kOpLoad = static_cast<spv::Op>(4457);
constexpr auto kOpStore = static_cast<spv::Op>(4458);
constexpr auto kOpMulAdd = static_cast<spv::Op>(4459);
constexpr uint32_t kEncodingBFloat16 = 0;
constexpr uint32_t kRowMajor = 0;
constexpr uint32_t kColumnMajor = 1;

uint32_t use_of(kernel::Matrix::Role role) {
  return role == kernel::Matrix::Role::Left ? 0 : role == kernel::Matrix::Role::Right ? 1 : 2;
}

}  // namespace

Id CooperativeMatrices::element_type(DType element) {
  if (element == DType::F16) return out_.half_type();
  if (element != DType::BF16) return out_.type(element);
  out_.require(kCapabilityBFloat16, "SPV_KHR_bfloat16");
  out_.require(kCapabilityBFloat16Matrix);
  return out_.declaration(spv::OpTypeFloat, 0, {16, kEncodingBFloat16});
}

Id CooperativeMatrices::type(const kernel::Type& matrix) {
  out_.require(kCapabilityMatrix, "SPV_KHR_cooperative_matrix");
  const auto [role, rows, columns] = matrix.matrix;
  return out_.declaration(kOpType, 0,
                          {element_type(matrix.element), out_.word(spv::ScopeSubgroup), out_.word(rows),
                           out_.word(columns), out_.word(use_of(role))});
}

Id CooperativeMatrices::constant(const kernel::Type& matrix, Bits bits) {
  const Id element = out_.declaration(spv::OpConstant, element_type(matrix.element), {static_cast<uint32_t>(bits)});
  return out_.declaration(spv::OpConstantComposite, type(matrix), {element});
}

Words CooperativeMatrices::operands_of(const kernel::Type& matrix, const Place& place) {
  const Storage::Pointer start = place.storage.point_into_array(place.position);
  const Id stride =
      math_.with_number(ScalarOp::Div, place.pitch, kWidestAccess / byte_size(matrix.element), DType::U32);
  Words operands{start.id, out_.word(place.by_columns ? kColumnMajor : kRowMajor), stride};
  operands.insert(operands.end(), start.attributes.begin(), start.attributes.end());
  return operands;
}

Id CooperativeMatrices::load(const kernel::Type& matrix, const Place& place) {
  return out_.op(kOpLoad, type(matrix), operands_of(matrix, place));
}

void CooperativeMatrices::store(const kernel::Type& matrix, const Place& place, Id value) {
  Words operands = operands_of(matrix, place);
  operands.insert(operands.begin() + 1, value);
  out_.statement(kOpStore, operands);
}

Id CooperativeMatrices::multiply(const kernel::Type& accumulators, Words operands) {
  constexpr uint32_t kAllSigned = 0xf;
  if (is_integer(accumulators.element)) operands.push_back(kAllSigned);
  return out_.op(kOpMulAdd, type(accumulators), operands);
}

}  // namespace isorun::compiler::emit::spirv
