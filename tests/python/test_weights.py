"""Weights that are bound when a session is made."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from folders import BUILD
from onnx import numpy_helper

import isorun

NETWORK = """g (float[n, 3, 8, 8] x, int64[n] word) => (float[n, 10] y) {
  filtered = Conv<pads = [1, 1, 1, 1]>(x, filters, offsets)
  normal = BatchNormalization(filtered, gain, offsets, offsets, gain)
  flat = Reshape(normal, shape)
  wide = DequantizeLinear<axis = 1>(codes, steps)
  hidden = MatMul(flat, wide)
  row = Gather(words, word)
  joined = Add(hidden, row)
  scaled = Mul(joined, factor)
  y = Gemm<transB = 1>(scaled, head, bias)
}"""
FEED = {"x": np.random.default_rng(9).standard_normal((2, 3, 8, 8)).astype(np.float32), "word": np.array([4, 1])}


def weights_of(seed):
    rng = np.random.default_rng(seed)
    shapes = {"filters": (16, 3, 3, 3), "offsets": (16,), "gain": (16,), "steps": (64,), "words": (5, 64)}
    shapes |= {"head": (10, 64), "bias": (10,)}
    weights = {name: rng.uniform(0.01, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
    codes = rng.integers(-128, 128, (1024, 64), np.int8)
    return weights | {"codes": codes, "shape": np.array([-1, 1024]), "factor": np.array(0.5, np.float32)}


@pytest.fixture
def save(parse, tmp_path):
    def write(name, weights, text=NETWORK, **options):
        model = parse(text)
        model.graph.initializer.extend(numpy_helper.from_array(value, key) for key, value in weights.items())
        onnx.save(model, tmp_path / name, **options)
        return tmp_path / name

    return write


def assert_acts_as(session, path, feed=FEED):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, feed)
    np.testing.assert_allclose(session.run(None, feed)[0], expected, atol=2e-5 * np.abs(expected).max())


def cached(tmp_path):
    return list((tmp_path / "cache").iterdir())


def test_one_compile_serves_any_weights(save, tmp_path, device):
    first, other = save("first.onnx", weights_of(0)), save("other.onnx", weights_of(1))
    apart = save("apart.onnx", weights_of(2), save_as_external_data=True, location="apart.data")
    assert_acts_as(isorun.InferenceSession(first, device=device, weights={}), first)
    assert_acts_as(isorun.InferenceSession(first, device=device, weights=weights_of(1)), other)
    assert_acts_as(isorun.InferenceSession(apart, device=device, weights={}), apart)
    mixed = save("mixed.onnx", weights_of(0) | {"bias": weights_of(1)["bias"] * 1000})
    assert_acts_as(isorun.InferenceSession(first, device=device, weights={"bias": weights_of(1)["bias"] * 1000}), mixed)
    (entry,) = cached(tmp_path)
    assert weights_of(0)["head"][0].tobytes() not in entry.read_bytes()


def test_a_small_value_that_differs_is_compiled_for(save):
    changed = {"factor": np.array(3, np.float32)}
    first, other = save("first.onnx", weights_of(0)), save("other.onnx", weights_of(0) | changed)
    assert_acts_as(isorun.InferenceSession(first, weights={}), first)
    assert_acts_as(isorun.InferenceSession(other, weights={}), other)
    assert_acts_as(isorun.InferenceSession(first, weights=changed), other)


def test_a_session_keeps_the_weights_as_they_were_given(save):
    path, weights = save("first.onnx", weights_of(0)), weights_of(0)
    session = isorun.InferenceSession(path, weights=weights)
    for value in weights.values():
        value[...] = 0
    assert_acts_as(session, path)


def test_weights_may_lie_on_the_device(save, parse):
    path, other = (
        save("first.onnx", weights_of(0)),
        save("other.onnx", weights_of(0) | {"head": -weights_of(0)["head"]}),
    )
    negate = parse("g (float[10, 64] x) => (float[10, 64] y) { y = Neg(x) }")
    for device in "cpu", "sim":
        (head,) = isorun.InferenceSession(negate, device=device).run_on_device(None, {"x": weights_of(0)["head"]})
        assert_acts_as(isorun.InferenceSession(path, device=device, weights={"head": head}), other)


def test_a_module_and_its_weights_are_saved_apart(save, tmp_path):
    first, other = save("first.onnx", weights_of(0)), save("other.onnx", weights_of(1))
    module, stored = tmp_path / "m.isorun", tmp_path / "w.safetensors"
    isorun.compile(first, ["cpu", "vm"], embed_weights=False).save(module, weights=stored)
    np.savez(tmp_path / "other.npz", **weights_of(1))
    for device in "cpu", "vm":
        assert_acts_as(isorun.InferenceSession(module, device=device, weights=stored), first)
        assert_acts_as(isorun.InferenceSession(module, device=device, weights=tmp_path / "other.npz"), other)
    for weights, message in [
        (None, "compiled without its weights, and 8 of them are not given"),
        (weights_of(0) | {"bias": np.zeros(9, np.float32)}, r'"bias" is given as f32\[9\], and must be f32\[10\]'),
        (
            weights_of(0) | {"factor": np.array(2, np.float32)},
            '"factor" is compiled into the module with another value',
        ),
        (weights_of(0) | {"biass": np.zeros(10, np.float32)}, '"biass" cannot be given as a weight'),
        (3, "give the path of a file"),
    ]:
        with pytest.raises(isorun.InvalidArgument, match=message):
            isorun.InferenceSession(module, weights=weights)
    with pytest.raises(isorun.InvalidArgument, match="cannot be given as a weight"):
        isorun.InferenceSession(isorun.compile(first), weights=stored)


def test_the_commands_write_and_take_weights(save, tmp_path, call):
    command = BUILD / "bin/isorun"
    first = save("first.onnx", weights_of(0))
    np.savez(tmp_path / "in.npz", **FEED)
    call(command, "compile", first, "-o", "m.isorun", "--weights-out", "w.safetensors")
    call(BUILD / "bin/isorun-rt", "run", "m.isorun", "--weights", "w.safetensors", "-i", "in.npz", "-o", "apart")
    call(command, "run", first, "-i", "in.npz", "-o", "whole")
    np.testing.assert_allclose(*(np.load(tmp_path / name / "output_0.npy") for name in ("apart", "whole")), rtol=1e-4)
    again = [command, "compile", first, "-o", "m.isorun", "--weights-out", "w.safetensors"]
    assert "would replace" in subprocess.run(again, cwd=tmp_path, capture_output=True, text=True).stderr


def test_each_clone_has_an_adapter_of_its_own(save, tmp_path):
    text = """g (float[n, 4] x, float[4, r] down, float[r, 4] up) => (float[n, 4] y) {
      base = MatMul(x, w)
      low = MatMul(x, down)
      change = MatMul(low, up)
      y = Add(base, change)
    }"""
    w, x = np.float32(np.arange(16).reshape(4, 4)), np.ones((1, 4), np.float32)
    path = save("m.onnx", {"w": w, "down": np.zeros((4, 0), np.float32), "up": np.zeros((0, 4), np.float32)}, text)
    adapters = [{"down": np.ones((4, rank), np.float32), "up": np.ones((rank, 4), np.float32)} for rank in (1, 2)]
    plain = isorun.InferenceSession(path)
    clones = [plain.clone(weights=adapter) for adapter in adapters]
    assert len(cached(tmp_path)) == 1
    given = isorun.InferenceSession(path, weights=adapters[1])
    for session, change in zip([plain, *clones, given], [0, 4, 8, 8], strict=True):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x @ w + change)
    with pytest.raises(isorun.InvalidArgument, match="a clone shares the weights"):
        given.clone(weights={"w": w})


def test_large_weights_stay_out_of_the_cache_unasked(parse, tmp_path):
    rows, width = 1 << 17, 1 << 10
    model = parse(f"g (int64[n] word) => (float[n, {width}] y) {{ y = Gather(words, word) }}")
    words = model.graph.initializer.add(name="words", dims=[rows, width], data_type=1, data_location=1)
    words.external_data.add(key="location", value="words.data")
    onnx.save(model, tmp_path / "m.onnx")
    for value in 1, 2:
        with (tmp_path / "words.data").open("wb") as file:
            file.seek((rows - 1) * width * 4)
            file.write(np.full(width, value, np.float32).tobytes())
        (y,) = isorun.InferenceSession(tmp_path / "m.onnx").run(None, {"word": np.array([0, rows - 1])})
        assert y[:, 5].tolist() == [0, value]
        (entry,) = cached(tmp_path)
        assert entry.stat().st_size < 1 << 20
