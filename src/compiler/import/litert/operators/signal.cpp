// A complex number is a U64 that holds its real part in the low half.
#include "compiler/import/litert/registry.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/fourier.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::litert {
namespace {

Expr part_of(const Expr& number, int which) { return bitcast(DType::F32, cast(DType::U32, number >> 32 * which)); }

Tensor on_complex(const NodeContext& node, FunctionRef<Expr(const Expr& real, const Expr& imaginary)> function) {
  if (node.input_info(0).kind != TensorInfo::Kind::Complex) user_error("the input must be complex");
  return ops::unary(node.builder, node.input(0), [&](const Expr& z) { return function(part_of(z, 0), part_of(z, 1)); });
}

Outputs real_part(NodeContext& node) {
  return on_complex(node, [](const Expr& real, const Expr&) { return real; });
}

Outputs imaginary_part(NodeContext& node) {
  return on_complex(node, [](const Expr&, const Expr& imaginary) { return imaginary; });
}

Outputs magnitude(NodeContext& node) {
  return on_complex(node, [](const Expr& x, const Expr& y) { return sqrt(x * x + y * y); });
}

Outputs real_fourier_2d(NodeContext& node) {
  Builder& b = node.builder;
  const Tensor& x = node.input(0);
  ops::require_type(x, DType::F32, "the input");
  ops::require_min_rank(x, 2, "the input");
  const Exprs lengths = node.read_ints(1, 2);
  Tensor parts = ops::fourier(b, ops::unsqueeze(b, x, {-1}), x.rank() - 1, {.length = lengths[1], .one_sided = true});
  if (lengths[0] != 1 || x.shape[x.rank() - 2] != 1) parts = ops::fourier(b, parts, x.rank() - 2, {lengths[0]});
  return b.map(ops::erased(parts.shape, x.rank()), [&](const Position& p) {
    const auto bits = [&](int which) {
      return cast(DType::U64, bitcast(DType::U32, parts.at(ops::joined(p, {which}))));
    };
    return bits(0) | (bits(1) << 32);
  });
}

}  // namespace

void add_signal_operators(Registry& registry) {
  registry.add("RFFT2D", Treatment::Stored, real_fourier_2d);
  registry.add("REAL", Treatment::Opaque, real_part);
  registry.add("IMAG", Treatment::Opaque, imaginary_part);
  registry.add("COMPLEX_ABS", Treatment::Opaque, magnitude);
}

}  // namespace isorun::compiler::import::litert
