#include "compiler/schedule/cpu/toom_cook.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace isorun::compiler::schedule {
namespace {

using Row = std::vector<double>;

/// Rounding errors are least when the points lie about 1 in ratio. These are exact in a few bits, as are their powers.
Row finite_points(int count) {
  if (count == 4) return {0, 1, -1};
  if (count == 6) return {0, 0.625, -0.625, 1.5, -1.5};
  ISORUN_ASSERT(count == 8);
  return {0, 1, -1, 0.5, -0.5, 2, -2};
}

/// The first `size` coefficients of the monic polynomial with these roots.
Row with_roots(const Row& roots, int size) {
  Row coefficients(size);
  coefficients[0] = 1;
  for (const double root : roots) {
    for (int i = size; i-- > 0;) coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - root * coefficients[i];
  }
  return coefficients;
}

Row powers(double base, int count, double scale) {
  Row row;
  for (int i = 0; i < count; ++i) row.push_back(scale * std::pow(base, i));
  return row;
}

Row last_only(int count) {
  Row row(count);
  row.back() = 1;
  return row;
}

Expr dot(const Row& factors, const Exprs& values) {
  const size_t unit = std::ranges::find(factors, 1.0) - factors.begin();
  Expr sum = unit < factors.size() ? values[unit] : Expr();
  for (size_t i = 0; i < factors.size(); ++i) {
    if (i == unit || factors[i] == 0) continue;
    const Expr factor = constant(values[i].type(), factors[i]);
    sum = sum.defined() ? mul_add(values[i], factor, sum) : values[i] * factor;
  }
  return sum;
}

/// The rows of opposite points differ in the sign of their odd entries alone, so they share both halves of the work.
Exprs at_points(const std::vector<Row>& rows, const Exprs& values) {
  Exprs results = {dot(rows.front(), values)};
  for (size_t point = 1; point + 1 < rows.size(); point += 2) {
    Row even = rows[point];
    Row odd = rows[point];
    const double scale = odd[1];
    for (size_t i = 0; i < odd.size(); ++i) {
      (i % 2 == 0 ? odd : even)[i] = 0;
      odd[i] /= scale;
    }
    const Exprs halves = {dot(even, values), dot(odd, values)};
    results.push_back(dot({1, scale}, halves));
    results.push_back(dot({1, -scale}, halves));
  }
  results.push_back(dot(rows.back(), values));
  return results;
}

}  // namespace

ToomCook::ToomCook(int outputs, int taps) : outputs_(outputs), taps_(taps) {
  const Row all = finite_points(points());
  for (const double point : all) {
    Row others = all;
    std::erase(others, point);
    double value = 1;
    for (const double other : others) value *= point - other;
    inputs_.push_back(with_roots(others, points()));
    weights_.push_back(powers(point, taps, 1));
    finish_.push_back(powers(point, outputs, 1 / value));
  }
  inputs_.push_back(with_roots(all, points()));
  weights_.push_back(last_only(taps));
  finish_.push_back(last_only(outputs));
}

Exprs ToomCook::inputs(const Exprs& values) const { return at_points(inputs_, values); }

Exprs ToomCook::weights(const Exprs& values) const { return at_points(weights_, values); }

Expr ToomCook::weight_factor(const Expr& point, int tap, DType type) const {
  Expr factor = constant(type, weights_[0][tap]);
  for (int i = 1; i < points(); ++i) factor = select(eq(point, i), constant(type, weights_[i][tap]), factor);
  return factor;
}

Exprs ToomCook::finish(const Exprs& products) const {
  Exprs results;
  for (int output = 0; output < outputs_; ++output) {
    Row factors = {finish_.front()[output], finish_.back()[output]};
    Exprs terms = {products.front(), products.back()};
    for (int point = 1; point + 1 < points(); point += 2) {
      factors.push_back(finish_[point][output]);
      terms.push_back(output % 2 == 0 ? products[point] + products[point + 1] : products[point] - products[point + 1]);
    }
    for (double& factor : factors) factor *= is_integer(terms[0].type()) ? 2 : 1;
    results.push_back(dot(factors, terms));
  }
  return results;
}

}  // namespace isorun::compiler::schedule
