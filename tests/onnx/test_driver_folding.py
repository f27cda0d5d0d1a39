"""Operators that a GPU's driver rewrites together, and may get wrong. ISORUN_DEVICE picks the device."""

import numpy as np
import pytest


def extremes(kind, seed):
    """Small numbers of both signs, among the least and the greatest."""
    limits = np.iinfo(kind)
    choices = np.concatenate([np.arange(-9, 10).astype(kind), np.array([limits.min, limits.max], kind)])
    return np.random.default_rng(seed).choice(choices, (6, 16, 7))


@pytest.mark.parametrize("divisor", [7, -3])
@pytest.mark.parametrize("kind", ["int8", "int32", "int64"])
@pytest.mark.parametrize("step", ["Identity", "ReduceMax <keepdims = 0>", "ReduceMin <keepdims = 0>"])
def test_remainders_and_quotients_of_both_signs(isorun, step, kind, divisor):
    x = np.random.default_rng(1).integers(-128, 128, (6, 16, 7)).astype(kind)
    finish = {"Identity": np.asarray, "ReduceMax": np.max, "ReduceMin": np.min}[step.split()[0]]
    rest = np.fmod(x, divisor)
    for operator, want in [("Mod", x % divisor), ("Mod <fmod = 1>", rest), ("Div", (x - rest) // divisor)]:
        model = (
            f"g ({kind}[6,16,7] x) => ({kind}[] y) <{kind} d = {{{divisor}}}> {{ a = {operator}(x, d)  y = {step}(a) }}"
        )
        isorun.gives(model, {"x": x}, finish(want))


def test_a_constant_added_to_an_unsigned_remainder(isorun):
    x, z = extremes("uint64", 1), extremes("uint64", 2) | 1
    model = """g (uint64[6,16,7] x, uint64[6,16,7] z) => (uint64 y) <uint64 c = {7}> {
        a = Mod(x, z)  b = Add(a, c)  d = Div(b, z)  y = ReduceSum <keepdims = 0> (d)
    }"""
    isorun.gives(model, {"x": x, "z": z}, np.sum((x % z + 7) // z))


@pytest.mark.parametrize("kind", ["int8", "int16", "int32", "int64"])
@pytest.mark.parametrize(
    ("steps", "meaning"),
    [
        ("a = Neg(z)  y = Max(x, a, w)", lambda x, z, w: np.maximum(np.maximum(x, -z), w)),
        ("a = Neg(x)  y = ReduceMin <keepdims = 0> (a)", lambda x, z, w: np.min(-x)),
        ("a = Mul(x, minus)  y = Less(a, z)", lambda x, z, w: -x < z),
        ("a = Div(x, z)  b = Neg(w)  y = Equal(a, b)", lambda x, z, w: (x - np.fmod(x, z)) // z == -w),
        ("a = Abs(x)  y = Sign(a)", lambda x, z, w: np.sign(np.abs(x))),
        ("a = Max(z, one)  y = Mod(x, a)", lambda x, z, w: x % np.maximum(z, 1)),
    ],
    ids=["max of a negation", "min of negations", "product", "equal negations", "magnitude", "rectified divisor"],
)
def test_signs_survive(isorun, kind, steps, meaning):
    inputs = {name: extremes(kind, seed) for seed, name in enumerate("xzw")}
    inputs["x"].flat[0] = inputs["w"].flat[0] = np.iinfo(kind).min
    inputs["z"].flat[0] = -1
    inputs["z"][inputs["z"] == 0] = 5
    ports = ", ".join(f"{kind}[6,16,7] {name}" for name in inputs)
    with np.errstate(all="ignore"):
        isorun.gives(
            f"g ({ports}) => (y) <{kind} minus = {{-1}}, {kind} one = {{1}}> {{ {steps} }}", inputs, meaning(**inputs)
        )


def test_one_guard_does_not_undo_another(isorun):
    model = """g (int16[6,16,7] x, int64[6,16,7] z) => (int32[6,16,7] y) {
        zero = Mod <fmod = 1> (x, x)  wide = Cast <to = 7> (zero)  negated = Neg(z)  mixed = BitwiseXor(wide, negated)
        narrow = Cast <to = 5> (mixed)  y = Cast <to = 6> (narrow)
    }"""
    z = extremes("int16", 2)
    isorun.gives(model, {"x": extremes("int16", 1) | 1, "z": z.astype("int64")}, (-z).astype("int32"))


def test_the_magnitude_of_a_nan_is_not_above_a_negative_number(isorun):
    model = "g (float[2] x) => (bool[2] y) <float c = {-8}> { a = Abs(x)  y = Greater(a, c) }"
    isorun.gives(model, {"x": np.float32([np.nan, -9])}, [False, True])


def test_a_zero_that_the_driver_could_work_out_keeps_a_nan(isorun):
    model = """g (int64[2] i, float[2] x) => (float[2] y, float[2] z) {
        a = Greater(i, i)  b = Cast <to = 1> (a)  y = Mul(b, x)
        c = Sub(i, i)  d = Cast <to = 1> (c)  z = Mul(d, x)
    }"""
    want = np.float32([np.nan, 0])
    isorun.gives(model, {"i": np.int64([3, 4]), "x": np.float32([np.inf, 2])}, want, want)
