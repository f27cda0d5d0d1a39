"""Ranks that only a run settles."""

import concurrent.futures
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from folders import COMMAND
from numpy.testing import assert_allclose, assert_array_equal

import isorun

SQUEEZE = "g (float[a, b, c] x) => (float[] y) { y = Squeeze(x) }"
UNRANKED = "g (float[] x) => (float[] y) { y = Neg(x) }"
GROWING_LOOP = """g (float[2, 3] x, int64 n) => (float[2, 3] total, float[?, 2, 3] rows)
    <bool go = {1}, float zero = {0}> {
    total, rows = Loop(n, go, zero) <body = b (int64 i, bool c, float[] sum) => (bool d, float[] next, float[] row) {
        d = Identity(c)  next = Add(sum, x)  row = Neg(next) }> }"""


def ramp(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


def assert_agrees(model, feeds, **options):
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    reference = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    session = isorun.InferenceSession(model, **options)
    for feed in feeds:
        for got, want in zip(session.run(None, feed), reference.run(None, feed), strict=True):
            assert_allclose(got, want, rtol=1e-6, strict=True)


def test_squeeze_drops_whichever_sizes_are_one(parse, device):
    shapes = [(1, 4, 5), (3, 4, 5), (3, 1, 5), (1, 1, 1), (2, 1, 7), (0, 2, 1)]
    assert_agrees(parse(SQUEEZE), [{"x": ramp(*shape)} for shape in shapes], device=device)


def test_squeeze_of_a_size_that_comes_from_data(parse):
    model = parse("""g (float[5] x) => (float y) { at = NonZero(x)  flat = Squeeze(at)  kept = Gather(x, flat)
                     y = ReduceSum<keepdims = 0>(kept) }""")
    assert_agrees(model, [{"x": np.float32(x)} for x in ([0, 2, 0, 3, 4], [0, 0, 7, 0, 0], [0] * 5)])


def test_a_rank_that_values_decide_cannot_reach_an_output(parse):
    session = isorun.InferenceSession(parse("g (float[3] x) => (int64[] y) { at = NonZero(x)  y = Squeeze(at) }"))
    assert_array_equal(session.run(None, {"x": np.float32([1, 0, 1])})[0], [0, 2])
    with pytest.raises(isorun.Error, match=r'output "y" would be i64\[\], but has rank 1'):
        session.run(None, {"x": np.float32([1, 0, 0])})


def test_a_branch_on_a_size_may_give_another_rank_than_the_declared_one(parse):
    model = parse("""g (float[n, m] x) => (float[n] y) <int64[1] one = {1}> {
        width = Shape<start = 1>(x)  is_one = Equal(width, one)
        y = If(is_one) <then_branch = a () => (float[] s) { s = Squeeze(x, one) },
                        else_branch = b () => (float[] t) { t = Identity(x) }> }""")
    session = isorun.InferenceSession(isorun.compile(model))
    assert [session.run(None, {"x": ramp(2, width)})[0].shape for width in (1, 3)] == [(2,), (2, 3)]


def test_the_length_of_a_list_of_axes_overrules_the_declared_rank(parse):
    model = parse("g (float[2, 3, 4] x, int64[n] axes) => (float[?, ?] y) { y = ReduceSum<keepdims = 0>(x, axes) }")
    session = isorun.InferenceSession(model)
    for axes in [1], [0, 2], [2, 1, 0]:
        (y,) = session.run(None, {"x": ramp(2, 3, 4), "axes": axes})
        assert_array_equal(y, ramp(2, 3, 4).sum(tuple(axes)), strict=True)


def test_inputs_with_no_declared_rank(parse, device):
    model = parse("g (float[] x, float[] y) => (float[] z) { z = Add(x, y) }")
    pairs = [((2, 3), (2, 3)), ((4,), ()), ((2, 1, 1, 1, 3), (5, 1))]
    assert_agrees(model, [{"x": ramp(*x), "y": ramp(*y)} for x, y in pairs], device=device)
    assert [port.shape for port in isorun.InferenceSession(model).get_inputs()] == [[], []]


def test_a_model_that_no_guess_suits_waits_for_its_first_run(parse):
    model = parse("g (float[] x) => (float[] y) { y = Transpose<perm = [4, 3, 2, 1, 0]>(x) }")
    assert_agrees(model, [{"x": ramp(1, 2, 3, 4, 5)}])
    with pytest.raises(isorun.Error, match="Transpose"):
        isorun.InferenceSession(model).run(None, {"x": ramp(2)})
    with pytest.raises(isorun.Error, match="say --shape"):
        isorun.compile(model)


def test_a_loop_value_may_gain_rank(parse):
    assert_agrees(parse(GROWING_LOOP), [{"x": ramp(2, 3), "n": np.array(n)} for n in (1, 2, 5)])


@pytest.mark.parametrize(
    ("text", "served", "other"),
    [(SQUEEZE, [(1, 4, 5), (3, 4, 5)], (3, 1, 5)), (UNRANKED, [(), (2,), (2, 3), (1, 2, 3), (1, 2, 3, 4)], (1,) * 5)],
)
def test_a_module_serves_the_likely_ranks_and_names_the_rest(parse, tmp_path, text, served, other):
    isorun.compile(parse(text)).save(tmp_path / "m.isorun")
    session, reference = isorun.InferenceSession(tmp_path / "m.isorun"), isorun.InferenceSession(parse(text))
    for feed in ({"x": ramp(*shape)} for shape in served):
        assert_array_equal(session.run(None, feed)[0], reference.run(None, feed)[0], strict=True)
    with pytest.raises(isorun.Error, match=r'not compiled for these input shapes: "x" f32\[.*--shape'):
        session.run(None, {"x": ramp(*other)})


def test_a_session_compiles_once_for_each_rank_and_keeps_eight(parse, tmp_path):
    onnx.save(parse(UNRANKED), tmp_path / "m.onnx")
    session = isorun.InferenceSession(tmp_path / "m.onnx")

    def compiles(*shape):
        for module in (tmp_path / "cache").rglob("*.isorun"):
            module.unlink()
        assert_array_equal(session.run(None, {"x": ramp(*shape)})[0], -ramp(*shape), strict=True)
        return any((tmp_path / "cache").rglob("*.isorun"))

    assert [compiles(2, 3), compiles(4), compiles(9)] == [False, True, False]
    assert all(compiles(*[1] * rank) for rank in range(3, 10))
    assert [compiles(5), compiles(*[1] * 10), compiles(6), compiles(1, 1, 1)] == [False, True, False, True]


def test_threads_clones_and_given_weights_reach_other_ranks(parse):
    model = parse("g (float[] x, float k) => (float[] y) <float k = {2}> { y = Mul(x, k) }")
    given = np.array(3, np.float32)
    session = isorun.InferenceSession(model, weights={"k": given})
    clone = session.clone(weights={"k": np.array(5, np.float32)})
    given[...] = 0

    def run(rank):
        x = ramp(*[2] * (rank % 5))
        assert_array_equal(session.run(None, {"x": x})[0], 3 * x)
        assert_array_equal(clone.run_on_device(None, {"x": x})[0].numpy(), 5 * x)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(20)))


def test_the_run_command_compiles_for_the_shapes_that_it_is_given(parse, tmp_path):
    onnx.save(parse(SQUEEZE), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", ramp(3, 1, 1))
    subprocess.run([COMMAND, "run", "m.onnx", "-i", "x.npy", "-o", "."], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "output_0.npy"), ramp(3), strict=True)
