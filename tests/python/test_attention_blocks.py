"""Attention whose hidden blocks are skipped, whose keys are split, or which runs on wgmma."""

import numpy as np
import onnx
import pytest

import isorun

ATTENTION = """<ir_version: 10, opset_import: ["" : 23]>
g (float16[1, {heads}, {queries}, {size}] q, float16[1, 1, {keys}, {size}] k, float16[1, 1, {keys}, {size}] v,
   {mask} mask) => (float16[1, {heads}, {queries}, {size}] y) {{
  y = Attention<is_causal = {causal}>(q, k, v{used})
}}"""
LOWEST = np.finfo(np.float16).min


@pytest.fixture(params=["sim:sm_90a", "sim:sm_80", "sim:gfx1100", "cuda", "vulkan"])
def gpu(request):
    found = [device for device in isorun.devices() if device.id.startswith(request.param) and not device.software]
    if not request.param.startswith("sim") and not found:
        pytest.skip(f"needs a GPU for {request.param}")
    return request.param


def mask_for(kind, queries, keys):
    distance = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
    if kind == "window":
        return (distance >= 0) & (distance < 200) & (np.arange(queries)[:, None] != 1)
    if kind == "holes":
        return (distance % 97 != 5) & (distance > 130)
    # A row that is all the lowest number is an ordinary softmax.
    return np.where((distance > 150) & (np.arange(queries)[:, None] != 0), 0, LOWEST).astype(np.float16)


def check(gpu, kind, heads, queries, keys, size, is_open=False):
    rng = np.random.default_rng(0)
    q, k, v = (
        rng.standard_normal(shape).astype(np.float16)
        for shape in [(1, heads, queries, size)] + [(1, 1, keys, size)] * 2
    )
    mask = mask_for(kind, queries, keys)
    sizes = {"queries": "m", "keys": "n"} if is_open else {"queries": queries, "keys": keys}
    declared = "{}[{queries}, {keys}]".format("bool" if mask.dtype == bool else "float16", **sizes)
    is_masked = kind not in ("full", "causal")
    text = ATTENTION.format(
        heads=heads, size=size, mask=declared, causal=int(kind == "causal"), used=", mask" * is_masked, **sizes
    )
    (y,) = isorun.InferenceSession(onnx.parser.parse_model(text), device=gpu).run(
        None, {"q": q, "k": k, "v": v, "mask": mask}
    )

    scores = q.astype(np.float64) @ k.swapaxes(2, 3) / size**0.5
    if kind == "causal":
        scores = np.where(np.tri(queries, keys, dtype=bool), scores, -np.inf)
    if is_masked:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    powers = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
    expected = powers @ v / np.maximum(powers.sum(-1, keepdims=True), 1e-300)
    np.testing.assert_allclose(y, expected, atol=4e-3)


@pytest.mark.parametrize("kind", ["full", "causal", "window", "holes", "lowest"])
def test_hidden_blocks_are_skipped(gpu, kind):
    check(gpu, kind, 1, 100, 530, 24, is_open=kind in ("causal", "holes"))


@pytest.mark.parametrize("heads", [1, 66])
def test_whole_blocks_on_the_diagonal_are_masked(gpu, heads):
    if heads > 1 and gpu not in ("sim:sm_90a", "cuda"):
        pytest.skip("so many heads are for wgmma")
    check(gpu, "causal", heads, 128, 512, 16)


@pytest.mark.parametrize(
    ("kind", "keys"), [("full", 384), ("full", 1001), ("window", 4200), ("lowest", 4200), ("full", 33000)]
)
def test_a_few_queries_split_their_keys(gpu, kind, keys):
    check(gpu, kind, 2, 3, keys, 40, is_open=keys == 1001)


@pytest.mark.parametrize("gpu", ["sim:sm_90a", "cuda"], indirect=True)
@pytest.mark.parametrize(("kind", "size"), [("causal", 16), ("window", 24), ("lowest", 8), ("full", 136)])
def test_enough_queries_to_fill_a_gpu(gpu, kind, size):
    check(gpu, kind, 83, 101, 260 if kind == "full" else 520, size)


@pytest.mark.parametrize("gpu", ["cuda"], indirect=True)
@pytest.mark.parametrize("kind", ["full", "causal", "window", "holes", "lowest"])
@pytest.mark.parametrize(("size", "is_open"), [(40, False), (64, True), (100, False), (128, True), (200, False)])
def test_groups_that_take_several_tiles(gpu, kind, size, is_open):
    check(gpu, kind, 37, 1037, 1100 if is_open else 1037, size, is_open)


@pytest.mark.parametrize("gpu", ["sim:sm_90a", "cuda"], indirect=True)
def test_a_long_prompt_joins_a_cache_that_grows_in_place(gpu):
    ports = [f"float16[1, 66, {length}, 16] {name}" for name, length in zip("qkvab", "nnnpp", strict=True)]
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 23]>
        g ({", ".join(ports)}) => (float16[] y, float16[] keys, float16[] values) {{
          keys = Concat<axis = 2>(a, k)  values = Concat<axis = 2>(b, v)  y = Attention(q, keys, values)
        }}""")
    rng = np.random.default_rng(0)
    q, k, v, a, b = (rng.standard_normal((1, 66, length, 16)).astype(np.float16) for length in (97, 97, 97, 170, 170))
    y = isorun.InferenceSession(model, device=gpu).run(None, {"q": q, "k": k, "v": v, "a": a, "b": b})[0]
    powers = np.exp(q.astype(np.float64) @ np.concatenate([a, k], 2).swapaxes(2, 3) / 4)
    np.testing.assert_allclose(y, powers @ np.concatenate([b, v], 2) / powers.sum(-1, keepdims=True), atol=4e-3)


def test_huge_scores_pick_the_best_key(gpu):
    ports = ", ".join(f"float16[1, 2, {length}, 24] {name}" for name, length in zip("qkv", (20, 200, 200), strict=True))
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 23]> g ({ports}) => (float16[] y) {{ y = Attention(q, k, v) }}'
    )
    rng = np.random.default_rng(0)
    q, k = (rng.uniform(-6e4, 6e4, (1, 2, length, 24)).astype(np.float16) for length in (20, 200))
    v = rng.standard_normal(k.shape).astype(np.float16)
    (y,) = isorun.InferenceSession(model, device=gpu).run(None, {"q": q, "k": k, "v": v})
    best = (q.astype(np.float64) @ k.swapaxes(2, 3)).argmax(-1)
    np.testing.assert_allclose(y, np.take_along_axis(v, best[..., None], 2), atol=4e-3)
