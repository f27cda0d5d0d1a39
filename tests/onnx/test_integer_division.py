"""Signed division by a constant, which a GPU's driver rewrites together with what follows it."""

import numpy as np
import pytest


@pytest.mark.parametrize("divisor", [7, -3])
@pytest.mark.parametrize("kind", ["int8", "int32", "int64"])
@pytest.mark.parametrize("step", ["Identity", "ReduceMax <keepdims = 0>", "ReduceMin <keepdims = 0>"])
def test_remainders_and_quotients_of_both_signs(isorun, step, kind, divisor):
    x = np.random.default_rng(1).integers(-128, 128, (6, 16, 7)).astype(kind)
    model = f"""g ({kind}[6,16,7] x) => ({kind}[] floored, {kind}[] truncated, {kind}[] quotient)
        <{kind} d = {{{divisor}}}> {{
        a = Mod(x, d)  b = Mod <fmod = 1> (x, d)  c = Div(x, d)
        floored = {step}(a)  truncated = {step}(b)  quotient = {step}(c)
    }}"""
    finish = {"Identity": np.asarray, "ReduceMax": np.max, "ReduceMin": np.min}[step.split()[0]]
    rest = np.fmod(x, divisor)
    isorun.gives(model, {"x": x}, *map(finish, [x % divisor, rest, (x - rest) // divisor]))
