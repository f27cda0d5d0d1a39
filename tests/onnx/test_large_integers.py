"""Arithmetic on sizes and positions keeps its 64 bits on devices whose positions have 32."""

import numpy as np
import pytest

pytestmark = pytest.mark.parametrize("device", ["cpu", "sim:sm_90"])


@pytest.mark.parametrize("step", [1, -1, 3])
def test_a_range_of_open_length_may_start_far_from_zero(isorun, device, step):
    model = f"""g (float[n] x) => (int64[?] y) <int64 start = {{{-(2**40)}}}, int64 step = {{{step}}}> {{
        n = Size(x)  distance = Mul(n, step)  limit = Add(start, distance)  y = Range(start, limit, step)
    }}"""
    (y,) = isorun.run(model, {"x": np.zeros(19, np.float32)}, device=device)
    np.testing.assert_array_equal(y, -(2**40) + step * np.arange(19), strict=True)


def test_a_position_may_be_added_to_a_large_multiple_of_a_size(isorun, device):
    model = f"""g (float[n] x) => (int64[?] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 seven = {{7}}, int64 scale = {{{2**30}}}> {{
        n = Size(x)  rest = Mod(n, seven)  base = Mul(rest, scale)  places = Range(zero, n, one)  y = Add(places, base)
    }}"""
    (y,) = isorun.run(model, {"x": np.zeros(19, np.float32)}, device=device)
    np.testing.assert_array_equal(y, 5 * 2**30 + np.arange(19), strict=True)


@pytest.mark.parametrize("factor", [-(1 << 63), (1 << 63) - 1, 3 << 61])
def test_arithmetic_on_sizes_wraps_like_any_other(isorun, device, factor):
    model = f"""g (float[n] x) => (bool[] equal, bool[] less, int64[] rest)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 five = {{5}}, int64 factor = {{{factor}}}> {{
        n = Size(x)  places = Range(zero, n, one)  scaled = Mul(places, factor)  sum = Add(scaled, n)
        equal = Equal(sum, five)  less = Less(sum, five)  rest = Mod(sum, five) }}"""
    total = np.arange(5) * factor + 5
    outputs = isorun.run(model, {"x": np.zeros(5, np.float32)}, device=device)
    np.testing.assert_array_equal(outputs, [total == 5, total < 5, total % 5])
