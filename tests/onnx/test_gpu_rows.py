"""Maps, windows and reductions that are large for the GPU at hand, in the chosen schedule and in every other one."""

import os
import re

import numpy as np
import onnx
import pytest
from small_graphs import check, ints, model_of, noise

import isorun as package

# Lavapipe has two compute units, so for it these sizes are large.
DEVICE = os.environ.get("ISORUN_DEVICE", "vulkan")
HALF = np.float16
# A pointwise convolution, after which channels lie last.
ENTER = "c = Conv(x, w)"
GROUP_NORM = """flat = Reshape(c, groups)  normal = InstanceNormalization(flat, ones, zeros)  shape = Shape(c)
                back = Reshape(normal, shape)  scaled = Mul(back, gain)  y = Conv(scaled, v)"""


def group_norm(channels, side):
    constants = {"w": noise(channels, 8, 1, 1), "v": noise(8, channels, 1, 1) / 8, "gain": noise(channels, 1, 1)}
    constants |= {"groups": ints(0, 4, -1), "ones": np.ones(4, np.float32), "zeros": np.zeros(4, np.float32)}
    return f"{ENTER} {GROUP_NORM}", noise(1, 8, side, side) + 1, constants


def convolution(channels, groups, taps, side, stride=1):
    nodes = f"""{ENTER} d = Conv<group = {groups}, pads = {[taps // 2] * 4}, strides = {[stride] * 2}>(c, k)
                y = Conv(d, v)"""
    constants = {"w": noise(channels, 8, 1, 1) / 3, "k": noise(channels, channels // groups, taps, taps) / taps}
    return nodes, noise(2, 8, side, side), constants | {"v": noise(8, channels, 1, 1) / 8}


CASES = {
    "odd_map": ("y = Tanh(x)", noise(40001), {}),
    "transpose": ("y = Transpose<perm = [0, 2, 1]>(x)", noise(2, 64, 264, dtype=HALF), {}),
    "odd_transpose": ("y = Transpose(x)", noise(211, 173), {}),
    "three_channels_first": ("y = Transpose<perm = [2, 0, 1]>(x)", noise(96, 128, 3, dtype=np.uint8), {}),
    "three_channels_last": ("y = Transpose<perm = [1, 2, 0]>(x)", noise(3, 96, 127), {}),
    "max_pool": (
        "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
        noise(2, 24, 32, 48, dtype=HALF),
        {},
    ),
    "odd_pool": ("y = AveragePool<kernel_shape = [3, 2], pads = [1, 0, 1, 1]>(x)", noise(1, 12, 29, 31), {}),
    "enlarge": ('y = Resize<mode = "linear">(x, "", s)', noise(1, 12, 24, 24), {"s": np.float32([1, 1, 2, 2])}),
    "short_rows": ("y = Softmax(x)", noise(3000, 12), {}),
    "rows": ("y = LayerNormalization(x, g)", noise(100, 384), {"g": noise(384)}),
    "one_long_row": ("y = Softmax(x)", noise(1, 70001), {}),
    "columns": ("y = Softmax<axis = 1>(x)", noise(2, 75, 256), {}),
    "long_columns": ("y = ReduceMax<keepdims = 0>(x, a)", noise(17000, 12), {"a": ints(0)}),
    "around_an_axis": ("y = ReduceMean(x, a)", noise(5, 3, 4000), {"a": ints(0, 2)}),
    "first_greatest": ("y = ArgMax<axis = 1>(x)", noise(2, 50000).round(), {}),
    "group_norm": group_norm(40, 48),
    "narrow_group_norm": group_norm(8, 100),
    "depthwise": convolution(32, 32, 3, 24),
    "wide_depthwise": convolution(16, 16, 7, 21),
    "small_groups": convolution(32, 8, 3, 24, stride=2),
    "groups_of_eight": convolution(32, 4, 3, 12),
    "transposed_convolution": (
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)",
        noise(1, 16, 24, 24),
        {"w": noise(16, 16, 4, 4) / 8},
    ),
}


# The first looks its places up. Lavapipe limits a thread's loops, so it can only split the others.
UNTIMED = ("enlarge", "one_long_row", "long_columns", "around_an_axis", "first_greatest")


def run(name, options, is_open=False):
    text, x, constants = CASES[name]
    feeds = [{"x": x}, {"x": x[:1]}] if is_open else [{"x": x}]
    check(text, feeds, is_open, tolerance=2e-3 if x.dtype == HALF else 5e-5, options=options, **constants)


@pytest.mark.parametrize("is_open", [False, [0]], ids=["fixed", "open"])
@pytest.mark.parametrize("name", CASES)
def test_the_chosen_schedule(name, is_open):
    run(name, {"device": DEVICE, "cache": False}, is_open)


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("rows", "max_pool") else pytest.param(name, marks=pytest.mark.long)
        for name in CASES
        if name not in UNTIMED
    ],
)
def test_every_candidate(name, isorun, tmp_path, monkeypatch):
    """Each one in turn is written into the table of winners."""
    monkeypatch.setenv("ISORUN_CACHE_DIR", str(tmp_path / "cache"))
    text, x, constants = CASES[name]
    model = model_of(list(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node), {"x": x}, constants, False)
    (path := tmp_path / "model.onnx").write_bytes(model)
    done = isorun.command("compile", path, "-t", DEVICE, "--tune", "-o", tmp_path / "m.isorun", "--dump-ir", tmp_path)
    assert done.returncode == 0, done.stderr
    candidates = {}
    for group, candidate in re.findall(r"^(\w+) \S+ (rows\S+)", next(tmp_path.glob("*.tuning.txt")).read_text(), re.M):
        candidates.setdefault(group, []).append(candidate)
    (table,) = (tmp_path / "cache").glob("*.tuning")
    heading, *lines = table.read_text().splitlines()
    modules = set()
    turns = max(map(len, candidates.values()))
    for turn in range(turns):
        winners = dict(line.split(" ", 1) for line in lines)
        winners |= {group: names[turn % len(names)] for group, names in candidates.items()}
        table.write_text("\n".join([heading, *map(" ".join, winners.items())]) + "\n")
        run(name, {"device": DEVICE, "tune": True})
        package.compile(model, DEVICE, tune=True).save(tmp_path / "m.isorun")
        modules.add((tmp_path / "m.isorun").read_bytes())
    assert len(modules) > 1
