#include "compiler/ops/special_functions.h"

#include <cmath>
#include <numbers>

#include "compiler/ir/math/floats.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::ops {
namespace {

using math::polynomial;
using std::numbers::pi;

/// The Bernoulli numbers B2, B4, ...
constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
/// From here on, asymptotic series with those are as exact as F64.
constexpr int kAsymptoticFrom = 10;

Expr in_f64(const Expr& x) { return cast(DType::F64, x); }
Expr is_whole(const Expr& x) { return eq(floor(x), x); }
Expr is_pole(const Expr& x) { return le(x, 0) & is_whole(x); }
/// pi * x, less the multiple of pi that is nearest, with no cancellation.
Expr reduced_angle(const Expr& x) { return (x - round_even(x)) * like(x, pi); }

/// The sum of B(2k) / divisor(2k) / z^(2k - 2) over k from 1.
Expr bernoulli_series(const Expr& z, double (*divisor)(double)) {
  std::vector<double> coefficients;
  for (const double number : kBernoulli) {
    coefficients.push_back(number / divisor(2.0 * static_cast<double>(coefficients.size() + 1)));
  }
  return polynomial(1 / (z * z), coefficients);
}

/// For x > 0, by Stirling's series and gamma(x + 1) = x gamma(x).
Expr positive_log_gamma(const Expr& x) {
  const Expr is_small = lt(x, kAsymptoticFrom);
  Expr rising = x;
  for (int k = 1; k < kAsymptoticFrom; ++k) rising = rising * (x + k);
  const Expr z = select(is_small, x + kAsymptoticFrom, x);
  const Expr stirling = (z - like(z, 0.5)) * (math::log(z) - 1) + like(z, std::log(2 * pi) / 2 - 0.5) +
                        bernoulli_series(z, [](double n) { return n * (n - 1); }) / z;
  return select(eq(x, 1) | eq(x, 2), like(x, 0), stirling - math::log(select(is_small, rising, like(x, 1))));
}

Expr positive_digamma(const Expr& x) {
  const Expr z = x + kAsymptoticFrom;
  Expr sum = math::log(z) - like(z, 0.5) / z - bernoulli_series(z, [](double n) { return n; }) / (z * z);
  for (int k = kAsymptoticFrom - 1; k >= 0; --k) sum = sum - 1 / (x + k);
  return sum;
}

/// The sum of (z + k) ^ -s over k from 0, for z of at least kAsymptoticFrom, by the Euler-Maclaurin formula.
Expr zeta_tail(const Expr& s, const Expr& z) {
  Expr sum = z / (s - 1) + like(z, 0.5);
  Expr factor = s / (z * 2);
  int n = 2;
  for (const double number : kBernoulli) {
    sum = sum + factor * like(z, number);
    factor = factor * (s + (n - 1)) * (s + n) / (z * z * ((n + 1) * (n + 2)));
    n += 2;
  }
  return sum * math::pow(z, -s);
}

/// The sum of |q + k| ^ -s over the k from 0 for which q + k is negative.
Expr zeta_below_zero(const Expr& s, const Expr& q) {
  const Expr count = -floor(q);
  const Expr nearest = math::ceil(q) - q;
  Expr sum = select(gt(count, kAsymptoticFrom), zeta_tail(s, nearest + kAsymptoticFrom) - zeta_tail(s, 1 - q), 0);
  for (int k = kAsymptoticFrom - 1; k >= 0; --k) sum = sum + select(gt(count, k), math::pow(nearest + k, -s), 0);
  return sum;
}

/// count terms, each the one before times ratio(its number).
std::vector<double> series(int count, double first, double (*ratio)(double)) {
  std::vector<double> terms{first};
  for (int k = 1; k < count; ++k) terms.push_back(terms.back() * ratio(k));
  return terms;
}

}  // namespace

Expr cube_root(const Expr& x) {
  const Expr size = abs(x);
  const Expr guess = math::exp(math::log(size) / 3);
  const Expr root = guess + (size / (guess * guess) - guess) / 3;
  // Mesa 22's lavapipe miscompiles a choice between `x` and a value that has been given its sign bit.
  return select(gt(size, 0) & math::is_finite(x), select(lt(x, 0), -root, root), x);
}

Expr round_away(const Expr& x) {
  const Expr whole = floor(abs(x));
  return math::copysign(select(ge(abs(x) - whole, like(x, 0.5)), whole + 1, whole), x);
}

Expr inverse_erf(const Expr& y) {
  // Winitzki's approximation is good to 2e-3, and each of Halley's steps triples the digits.
  constexpr double kShape = 0.147;
  const Expr size = abs(y);
  const Expr logarithm = -math::log((1 - size) * (1 + size));
  const Expr middle = like(y, 2 / (pi * kShape)) - logarithm / 2;
  Expr x = sqrt(max(sqrt(middle * middle + logarithm / like(y, kShape)) - middle, 0));
  const Expr half_root_pi = like(y, 0.5 / std::numbers::inv_sqrtpi);
  x = select(lt(size, like(y, 0.1)), size * half_root_pi, x);
  for (int step = 0; step < (y.type() == DType::F64 ? 3 : 2); ++step) {
    const Expr excess = select(lt(size, like(y, 0.5)), math::erf(x) - size, (1 - size) - math::erfc(x));
    const Expr newton = excess * half_root_pi * math::exp(x * x);
    x = x - newton / (1 + x * newton);
  }
  return math::copysign(select(eq(size, 1), math::infinity_like(y), x), y);
}

Expr log_gamma(const Expr& x) {
  const Expr z = in_f64(x);
  const Expr positive = positive_log_gamma(select(lt(z, 0), 1 - z, z));
  const Expr reflected = like(z, std::log(pi)) - math::log(abs(math::sin(reduced_angle(z)))) - positive;
  return cast(x.type(), select(math::is_inf(z), abs(z), select(lt(z, 0), reflected, positive)));
}

Expr digamma(const Expr& x) {
  const Expr z = in_f64(x);
  const Expr positive = positive_digamma(select(lt(z, 0), 1 - z, z));
  const Expr reflected = positive - like(z, pi) / math::tan(reduced_angle(z));
  return cast(x.type(), select(is_pole(z), math::nan_like(z), select(lt(z, 0), reflected, positive)));
}

Expr polygamma(const Expr& order, const Expr& x) {
  const Expr n = in_f64(order);
  const Expr size = math::exp(positive_log_gamma(n + 1)) * hurwitz_zeta(n + 1, in_f64(x));
  const Expr derivative = cast(x.type(), select(is_whole(n / 2), -size, size));
  return select(ge(n, 0) & is_whole(n), select(eq(n, 0), digamma(x), derivative), math::nan_like(x));
}

Expr hurwitz_zeta(const Expr& s, const Expr& q) {
  const Expr power = in_f64(s);
  const Expr start = in_f64(q);
  const Expr first = select(lt(start, 0), start - floor(start), start);
  Expr positive = zeta_tail(power, first + kAsymptoticFrom);
  for (int k = kAsymptoticFrom - 1; k >= 0; --k) positive = positive + math::pow(first + k, -power);
  const Expr negative = zeta_below_zero(power, start);
  const Expr is_even = is_whole(power / 2);
  const Expr sum = select(eq(start, math::infinity_like(start)), 0, positive + select(is_even, negative, -negative));
  const Expr is_undefined = lt(power, 1) | (le(start, 0) & !is_whole(power)) | (is_pole(start) & !is_even);
  return cast(s.type(), select(eq(power, 1), math::infinity_like(sum), select(is_undefined, math::nan_like(sum), sum)));
}

Expr scaled_bessel_i1(const Expr& x) {
  constexpr int kSeriesUpTo = 20;
  const Expr size = abs(in_f64(x));
  const Expr near = size * math::exp(-size) *
                    polynomial(size * size, series(36, 0.5, [](double k) { return 1 / (4 * k * (k + 1)); }));
  const Expr far = polynomial(
      1 / size, series(24, 1 / std::sqrt(2 * pi), [](double k) { return (2 * k - 3) * (2 * k + 1) / (8 * k); }));
  return math::copysign(cast(x.type(), select(le(size, kSeriesUpTo), near, far / sqrt(size))), x);
}

}  // namespace isorun::compiler::ops
