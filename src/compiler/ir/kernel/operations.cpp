// What is the same for every instruction of an operation.
#include "base/error.h"
#include "base/overloaded.h"
#include "compiler/ir/kernel/ir.h"

namespace isorun::compiler::kernel {
namespace {

/// A Value has one result, but must stay where it is.
enum class Yield : uint8_t { Pure, Value, Effect };

struct Traits {
  std::string_view name;
  Yield yield;
  /// Of the kind that the operation takes.
  Attribute attribute = {};
};

Traits traits_of(Op op) {
  using enum Yield;
  switch (op) {
    case Op::Constant: return {"constant", Pure, Literal{}};
    case Op::Argument: return {"argument", Pure, ArgumentNumber{}};
    case Op::GroupId: return {"group_id", Pure};
    case Op::ThreadId: return {"thread_id", Pure};
    case Op::HiddenZero: return {"hidden_zero", Pure};
    case Op::Scalar: return {"scalar", Pure};
    case Op::Splat: return {"splat", Pure};
    case Op::Build: return {"build", Pure};
    case Op::Extract: return {"extract", Pure, FirstLane{}};
    case Op::Load: return {"load", Value, Alignment{}};
    case Op::Store: return {"store", Effect, Alignment{}};
    case Op::Prefetch: return {"prefetch", Effect, CacheLevel{}};
    case Op::Atomic: return {"atomic", Value, Ordering{}};
    case Op::For: return {"for", Effect, Unroll{}};
    case Op::Repeat: return {"repeat", Effect};
    case Op::If: return {"if", Effect};
    case Op::Barrier: return {"barrier", Effect};
    case Op::ShuffleXor: return {"shuffle_xor", Value, XorDistance{}};
    case Op::AsyncCopy: return {"async_copy", Effect, CopySource{}};
    case Op::AsyncCommit: return {"async_commit", Effect};
    case Op::AsyncWait: return {"async_wait", Effect, InFlight{}};
    case Op::MatrixLoad: return {"matrix_load", Value, Orientation{}};
    case Op::MatrixMultiply: return {"matrix_multiply", Value, MatrixInstruction{}};
    case Op::CooperativeLoad: return {"cooperative_load", Value, Orientation{}};
    case Op::CooperativeStore: return {"cooperative_store", Effect, Orientation{}};
    case Op::CooperativeMultiply: return {"cooperative_multiply", Value, MatrixInstruction{}};
    case Op::WarpgroupMultiply: return {"warpgroup_multiply", Value, WarpgroupForm{}};
    case Op::Native: return {"native", Pure, NativeFunction{}};
    case Op::WarpgroupWait: return {"warpgroup_wait", Value, InFlight{}};
    case Op::PhaseInit: return {"phase_init", Effect, Arrivals{}};
    case Op::PhaseArrive: return {"phase_arrive", Effect, Arrival{}};
    case Op::PhaseWait: return {"phase_wait", Effect};
    case Op::TensorCopy: return {"tensor_copy", Effect, BoxSource{}};
    case Op::SetRegisters: return {"set_registers", Effect, RegisterCount{}};
    case Op::GridWait: return {"grid_wait", Effect};
    case Op::GridRelease: return {"grid_release", Effect};
    case Op::DotProduct: return {"dot_product", Value, MatrixInstruction{}};
    case Op::TileZero: return {"tile_zero", Effect, TileRegister{}};
    case Op::TileLoad: return {"tile_load", Effect, TileRegister{}};
    case Op::TileStore: return {"tile_store", Effect, TileRegister{}};
    case Op::TileMultiply: return {"tile_multiply", Effect, TileProduct{}};
  }
  internal_error("no such operation: {}", static_cast<int>(op));
}

}  // namespace

std::string_view to_string(Op op) { return traits_of(op).name; }
bool is_pure(Op op) { return traits_of(op).yield == Yield::Pure; }
bool has_result(Op op) { return traits_of(op).yield != Yield::Effect; }
bool takes_attribute(Op op, const Attribute& attribute) { return traits_of(op).attribute.index() == attribute.index(); }

Hash hash_of(const Attribute& attribute) {
  return std::visit(
      Overloaded{[](std::monostate) { return Hash{}; },
                 [](const CopySource& source) {
                   return combine(combine(combine(Hash{}, source.memory), source.elements), source.streams);
                 },
                 [](const MatrixInstruction& instruction) { return hash_text(to_string(instruction)); },
                 [](const WarpgroupForm& form) {
                   return combine(combine(hash_of(form.instruction), form.panel_pitch[0]), form.panel_pitch[1]);
                 },
                 [](const TileProduct& product) {
                   return combine(combine(combine(hash_of(product.instruction), product.sums), product.left),
                                  product.right);
                 },
                 [](const TileRegister& tile) { return Hash{static_cast<uint64_t>(tile.number), tile.is_streamed}; },
                 [](const CacheLevel& cache) { return Hash{static_cast<uint64_t>(cache.level), cache.is_for_writing}; },
                 [](const Arrival& arrival) { return Hash{static_cast<uint64_t>(arrival.bytes), arrival.is_paired}; },
                 [](const BoxSource& source) {
                   return combine(combine(combine(Hash{}, source.map), source.barriers), source.fetcher);
                 },
                 [](const auto& single) {
                   const auto& [field] = single;
                   return Hash{static_cast<uint64_t>(field), 0};
                 }},
      attribute);
}

}  // namespace isorun::compiler::kernel
