// Arithmetic on complex numbers, and Fourier transforms.
#include "compiler/import/stablehlo/complex_numbers.h"
#include "compiler/ir/math/floats.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/bits.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"

namespace isorun::compiler::import::stablehlo {
namespace {

using ops::Complex;
using ops::complex_product;
using Number = const Complex&;

Expr larger_part(Number x) { return max(abs(x.real), abs(x.imaginary)); }

/// The divisor is scaled first, so that its square does not overflow.
Complex complex_quotient(Number x, Number y) {
  const Expr unit = larger_part(y);
  const Complex conjugate{y.real / unit, -y.imaginary / unit};
  const Expr size = conjugate.real * y.real - conjugate.imaginary * y.imaginary;
  const Complex scaled = complex_product(x, conjugate);
  return {select(eq(unit, 0), x.real / unit, scaled.real / size),
          select(eq(unit, 0), x.imaginary / unit, scaled.imaginary / size)};
}

Expr modulus(Number x) {
  const Expr unit = larger_part(x);
  const Expr ratio = min(abs(x.real), abs(x.imaginary)) / unit;
  return select(eq(unit, 0) | math::is_inf(unit), unit, unit * sqrt(ratio * ratio + ops::like(ratio, 1)));
}

Complex complex_exponential(Number x) {
  const Expr size = math::exp(x.real);
  return {size * math::cos(x.imaginary), select(eq(x.imaginary, 0), x.imaginary, size * math::sin(x.imaginary))};
}

Complex complex_logarithm(Number x) { return {math::log(modulus(x)), math::atan2(x.imaginary, x.real)}; }

Complex complex_root(Number x) {
  const Expr half = ops::like(x.real, 0.5);
  const Expr larger = sqrt(modulus(x) * half + abs(x.real) * half);
  const Expr smaller = select(eq(larger, 0), larger, abs(x.imaginary) * half / larger);
  const Expr is_right = ge(x.real, 0);
  return {select(is_right, larger, smaller), math::copysign(select(is_right, smaller, larger), x.imaginary)};
}

Complex complex_power(Number x, Number y) {
  const Complex general = complex_exponential(complex_product(complex_logarithm(x), y));
  const Expr is_trivial = eq(larger_part(y), 0) | (eq(larger_part(x), 0) & gt(y.real, 0));
  return {select(is_trivial, cast(DType::F32, eq(larger_part(y), 0)), general.real),
          select(is_trivial, constant(DType::F32, 0), general.imaginary)};
}

Complex complex_comparison(const Operation& op, const std::vector<Complex>& e) {
  const std::string direction = op.attributes.text_at("comparison_direction");
  if (direction != "EQ" && direction != "NE") user_error("complex numbers have no order");
  const Expr are_equal = eq(e[0].real, e[1].real) & eq(e[0].imaginary, e[1].imaginary);
  return {direction == "EQ" ? are_equal : !are_equal};
}

/// One transform for each of the last dimensions. Of a real signal, only the very last keeps half its spectrum.
Results fft(Context& c) {
  Builder& b = c.b;
  const std::string kind = c.attributes.text_at("fft_type");
  if (kind != "FFT" && kind != "IFFT" && kind != "RFFT" && kind != "IRFFT") user_error("{} is not a transform", kind);
  const bool is_inverse = kind[0] == 'I';
  const bool is_real = kind.ends_with("RFFT");
  const int rank = c.input(0).rank();
  const auto count = static_cast<int>(c.attributes.ints_at("fft_length").size());
  const Exprs lengths = c.sizes("fft_length", count);
  if (count < 1 || count > rank) user_error("it cannot transform {} of {} dimensions", count, rank);
  if (c.operands[0].is_complex == (kind == "RFFT")) user_error("only RFFT takes real numbers, and no others");
  Tensor x =
      kind == "RFFT" ? ops::unsqueeze(b, c.input(0), {-1}) : ops::reinterpret_elements(b, c.input(0), DType::F32);
  ops::require_type(x, DType::F32, "the signal");
  for (int step = 0; step < count; ++step) {
    const int k = is_inverse ? step : count - 1 - step;
    x = ops::fourier(b, x, rank - count + k, {lengths[k], is_inverse, is_real && k == count - 1});
  }
  return kind == "IRFFT" ? ops::squeeze(b, x, {-1}) : ops::reinterpret_elements(b, x, DType::U64);
}

}  // namespace

void add_complex_operators(Registry& registry) {
  constexpr std::pair<std::string_view, Complex (*)(Number)> kOfOne[] = {
      {"abs", [](Number x) { return Complex{modulus(x)}; }},
      {"convert", [](Number x) { return x; }},
      {"exponential", complex_exponential},
      {"imag", [](Number x) { return Complex{x.imaginary}; }},
      {"log", complex_logarithm},
      {"negate", [](Number x) { return Complex{-x.real, -x.imaginary}; }},
      {"real", [](Number x) { return x; }},
      {"sqrt", complex_root},
      {"chlo.square", [](Number x) { return complex_product(x, x); }}};
  constexpr std::pair<std::string_view, Complex (*)(Number, Number)> kOfTwo[] = {
      {"add", [](Number x, Number y) { return Complex{x.real + y.real, x.imaginary + y.imaginary}; }},
      {"complex", [](Number x, Number y) { return Complex{x.real, y.real}; }},
      {"divide", complex_quotient},
      {"multiply", complex_product},
      {"power", complex_power},
      {"subtract", [](Number x, Number y) { return Complex{x.real - y.real, x.imaginary - y.imaginary}; }}};
  for (const auto& [name, function] : kOfOne) {
    registry.add_complex(name, 1,
                         [apply = function](const Operation&, const std::vector<Complex>& e) { return apply(e[0]); });
  }
  for (const auto& [name, function] : kOfTwo) {
    registry.add_complex(
        name, 2, [apply = function](const Operation&, const std::vector<Complex>& e) { return apply(e[0], e[1]); });
  }
  registry.add_complex("compare", 2, complex_comparison);
  registry.add("complex", [](Context&) -> Results { user_error("its result must be complex"); });
  registry.add("fft", fft);
}

}  // namespace isorun::compiler::import::stablehlo
