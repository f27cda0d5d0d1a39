"""Derives the constants of the maths library, and prints src/compiler/ir/math/coefficients.h.

Usage: python scripts/fit_polynomials.py | clang-format-19 --assume-filename=src/x.h > THAT_FILE
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

# mpmath ships no type annotations.
Real = Any

mp.mp.dps = 90
SAMPLES = 160
LAWSON_ROUNDS = 12
SIGNIFICAND_BITS = {"f32": 24, "f64": 53}
# erfc is fitted in t = (x - ERFC_CENTRE) / (x + ERFC_CENTRE), which brings infinity near.
ERFC_CENTRE = 3


@dataclass(frozen=True)
class Fit:
    """A polynomial that stands for `target`. `weight` turns its error into the relative error of the final result."""

    name: str
    comment: str
    low: Real
    high: Real
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    terms: dict[str, int]


def exp_tail(r: Real) -> Real:
    return (mp.expm1(r) - r) / r**2


def log_tail(z: Real) -> Real:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def odd_tail(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def log2_erfc_slope(x: Real) -> Real:
    return mp.log(mp.erfc(x), 2) / x


def scaled_erfc(t: Real) -> Real:
    x = ERFC_CENTRE * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def fits() -> list[Fit]:
    half_ln2 = mp.mpf("0.3475")
    log_limit = mp.mpf("0.1716") ** 2
    angle_limit = mp.mpf("0.7855") ** 2
    return [
        Fit(
            name="Exp",
            comment="exp(r) = 1 + r + r^2 P(r), for |r| <= ln(2) / 2.",
            low=-half_ln2,
            high=half_ln2,
            target=exp_tail,
            weight=lambda r: abs(r**2 / mp.expm1(r)),
            terms={"f32": 5, "f64": 11},
        ),
        Fit(
            name="ShortExp",
            comment="The same, for results that are rounded to 16 bits.",
            low=-half_ln2,
            high=half_ln2,
            target=exp_tail,
            weight=lambda r: r**2 / mp.exp(r),
            terms={"f32": 3},
        ),
        Fit(
            name="Log",
            comment="log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), for |s| <= 3 - sqrt(8).",
            low=0,
            high=log_limit,
            target=log_tail,
            weight=lambda z: z / 2,
            terms={"f32": 3, "f64": 7},
        ),
        Fit(
            name="PreciseLog",
            comment="The same as 2 s + 2/3 s^3 + s^5 P(s^2).",
            low=0,
            high=log_limit,
            target=lambda z: (log_tail(z) - mp.mpf(2) / 3) / z,
            weight=lambda z: z * z / 2,
            terms={"f32": 4, "f64": 8},
        ),
        Fit(
            name="Sin",
            comment="sin(r) = r + r^3 P(r^2), for |r| <= pi / 4.",
            low=0,
            high=angle_limit,
            target=odd_tail(mp.sin),
            weight=lambda z: z,
            terms={"f32": 3, "f64": 6},
        ),
        Fit(
            name="Cos",
            comment="cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4.",
            low=0,
            high=angle_limit,
            target=lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            weight=lambda z: z,
            terms={"f32": 4, "f64": 7},
        ),
        Fit(
            name="Atan",
            comment="atan(r) = r + r^3 P(r^2), for |r| <= 1.",
            low=0,
            high=1,
            target=odd_tail(mp.atan),
            weight=lambda z: z,
            terms={"f32": 8, "f64": 20},
        ),
        Fit(
            name="LogErfc",
            comment="log(erfc(x)) = x P(x) - x, for 0 <= x <= 4, as closely as erf needs it.",
            low=0,
            high=4,
            target=lambda x: mp.log(mp.erfc(x)) / x + 1,
            weight=lambda x: x * mp.erfc(x) / mp.erf(x),
            terms={"f32": 9},
        ),
        Fit(
            name="Log2Erfc",
            comment="log2(erfc(x)) = x P(x), for 0 <= x <= 4, as closely as 1 + erf(x) needs it.",
            low=0,
            high=4,
            target=log2_erfc_slope,
            weight=lambda x: mp.log(2) * x * mp.erfc(x),
            terms={"f32": 7},
        ),
        Fit(
            name="Exp2",
            comment="2^r = 1 + r P(r), for |r| <= 1 / 2.",
            low=-0.5,
            high=0.5,
            target=lambda r: mp.expm1(r * mp.log(2)) / r,
            weight=lambda r: abs(r) / 2**r,
            terms={"f32": 5},
        ),
        Fit(
            name="ShortLogErfc",
            comment="log2(erfc(x)) = x P(x), for 0 <= x <= 5 and results that are rounded to 16 bits.",
            low=0,
            high=5,
            target=log2_erfc_slope,
            # Both erf and erfc keep their digits, the latter as far as a GELU is a normal F16.
            weight=lambda x: mp.log(2) * x * max(mp.erfc(x) / mp.erf(x), min(1, mp.erfc(x) * 2**15)),
            terms={"f32": 6},
        ),
        Fit(
            name="ShortErf",
            comment="erf(x) = x P(x^2), for |x| <= 3 and results that are rounded to 16 bits.",
            low=0,
            high=9,
            target=lambda z: z * odd_tail(mp.erf)(z) + 1,
            weight=lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
            terms={"f32": 9},
        ),
        Fit(
            name="Erf",
            comment="erf(x) = x + x P(x^2), for |x| <= 1.",
            low=0,
            high=1,
            target=lambda z: z * odd_tail(mp.erf)(z),
            weight=lambda z: 1,
            terms={"f64": 12},
        ),
        Fit(
            name="Erfc",
            comment="erfc(x) = exp(-x^2) P((x - kErfcCentre) / (x + kErfcCentre)) / (1 + 2 x), for 0 <= x <= 28.",
            low=-1,
            high=mp.mpf(28 - ERFC_CENTRE) / (28 + ERFC_CENTRE),
            target=scaled_erfc,
            weight=lambda t: 1 / scaled_erfc(t),
            terms={"f32": 11, "f64": 24},
        ),
    ]


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def least_squares(xs: list[Real], ys: list[Real], weights: list[Real], powers: range) -> list[Real]:
    """The coefficients of `powers` that minimise the weighted sum of squared errors."""
    moments = [mp.fdot(weights, [x**k for x in xs]) for k in range(2 * powers.stop - 1)]
    weighted = [w * y for w, y in zip(weights, ys, strict=True)]
    right = [mp.fdot(weighted, [x**k for x in xs]) for k in powers]
    return list(mp.lu_solve(mp.matrix([[moments[i + j] for j in powers] for i in powers]), mp.matrix(right)))


def solve(fit: Fit, terms: int, bits: int) -> tuple[list[Real], Real]:
    """Coefficients of `bits` bits, the constant term first, and their largest weighted error."""
    nodes = [mp.cos(mp.pi * (i + 0.5) / SAMPLES) for i in range(SAMPLES)]
    xs = [fit.low + (fit.high - fit.low) * (1 + node) / 2 for node in nodes]
    ys = [fit.target(x) for x in xs]
    scales = [fit.weight(x) for x in xs]

    def errors(coefficients: list[Real]) -> list[Real]:
        return [s * abs(mp.polyval(coefficients[::-1], x) - y) for x, y, s in zip(xs, ys, scales, strict=True)]

    # Lawson's iteration: weighting each sample by its past errors leads least squares to the minimax solution.
    weights = [s * s for s in scales]
    for _ in range(LAWSON_ROUNDS):
        found = errors(least_squares(xs, ys, weights, range(terms)))
        total = mp.fsum(found)
        weights = [w * e / total for w, e in zip(weights, found, strict=True)]

    # Coefficients are rounded one at a time, so that the later ones make up for the earlier.
    coefficients: list[Real] = []
    for power in range(terms):
        rest = [y - mp.polyval(coefficients[::-1], x) for x, y in zip(xs, ys, strict=True)]
        coefficients.append(rounded(least_squares(xs, rest, weights, range(power, terms))[0], bits))
    return coefficients, max(errors(coefficients))


def print_array(element: str, name: str, values: list[str], note: str = "") -> None:
    print(f"{note}inline constexpr {element} {name}[] = {{{', '.join(values)}}};")


def print_fit(fit: Fit) -> None:
    print(f"\n// {fit.comment}")
    for type_name, terms in fit.terms.items():
        coefficients, error = solve(fit, terms, SIGNIFICAND_BITS[type_name])
        texts = [f"{float(c):.9g}" if type_name == "f32" else repr(float(c)) for c in coefficients]
        note = f"/// Relative error 2^{float(mp.log(error, 2)):.1f}.\n"
        print_array("double", f"k{fit.name}{type_name.upper()}", texts, note)


def print_split(name: str, comment: str, value: Real, head_bits: dict[str, int]) -> None:
    print(f"\n// {comment}")
    for type_name, bits in head_bits.items():
        head = rounded(value, bits)
        print_array("double", f"k{name}{type_name.upper()}", [repr(float(head)), repr(float(value - head))])


def print_two_over_pi(words: int) -> None:
    with mp.workprec(64 * words + 64):
        bits = int(mp.floor(mp.ldexp(2 / mp.pi, 64 * words)))
    print("\n// The binary digits of 2 / pi after the point.")
    print_array("uint64_t", "kTwoOverPi", [f"{(bits >> (64 * i)) % 2**64:#018x}" for i in reversed(range(words))])


def main() -> None:
    print("#pragma once\n\n#include <cstdint>\n")
    print("// Printed by scripts/fit_polynomials.py. Each polynomial P starts with its constant term.")
    print("namespace isorun::compiler::math::coefficients {\n")
    print(f"inline constexpr double kErfcCentre = {ERFC_CENTRE};")
    for fit in fits():
        print_fit(fit)
    print_split("Ln2", "ln(2) in two parts. The first times an exponent is exact.", mp.log(2), {"f32": 16, "f64": 42})
    print_split("HalfPi", "pi / 2 in two parts.", mp.pi / 2, SIGNIFICAND_BITS)
    print_split("TwoThirds", "2 / 3 in two parts.", mp.mpf(2) / 3, SIGNIFICAND_BITS)
    print_two_over_pi(words=19)
    print("\n}  // namespace isorun::compiler::math::coefficients")


if __name__ == "__main__":
    main()
