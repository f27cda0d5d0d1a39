"""On GPUs, a convolutional network whose weights are inputs, as torch.compile makes them."""

import os
import re

import numpy as np
import onnx
import onnxruntime
import pytest

import isorun as package

DEVICES = os.environ.get("ISORUN_DEVICE", "vulkan,sim:sm_90a").split(",")
# For each layer, its channels, the side of its window, and its groups.
LAYERS = [(16, 3, 1), (24, 1, 1), (24, 3, 24), (40, 3, 2), (8, 1, 1), (70, 3, 1), (16, 1, 1), (16, 3, 4), (16, 3, 1)]


def network(batch, dtype=np.float32):
    random = np.random.default_rng(0)
    feed = {"x0": random.standard_normal((batch, 8, 6, 5))}
    lines, before = [], 8
    for i, (channels, side, groups) in enumerate(LAYERS):
        feed[f"w{i}"] = (
            random.standard_normal((channels, before // groups, side, side)) / side / (before / groups) ** 0.5
        )
        feed |= {f"{name}{i}": random.uniform(0.5, 1.5, channels) for name in "gv"}
        feed |= {f"{name}{i}": random.uniform(-0.5, 0.5, channels) for name in "bm"}
        lines.append(f"""c{i} = Conv<pads={[side // 2] * 4}, group={groups}>(x{i}, w{i})
            n{i} = BatchNormalization(c{i}, g{i}, b{i}, m{i}, v{i})
            x{i + 1} = Relu(n{i})""")
        before = channels
    kind = "float" if dtype == np.float32 else "float16"
    ports = ", ".join(f"{kind}{list(value.shape)} {name}" for name, value in feed.items())
    text = f"g ({ports}) => ({kind}[{batch}, {before}, 6, 5] x{len(LAYERS)}) {{ {' '.join(lines)} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')
    return model, {name: value.astype(np.float16).astype(dtype) for name, value in feed.items()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float16, 1e-2)])
def test_it_gives_onnxruntimes_answer(device, batch, dtype, tolerance):
    model, feed = network(batch)
    (want,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    model, feed = network(batch, dtype)
    (got,) = package.InferenceSession(model, device=device).run(None, feed)
    assert want.max() > 1
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * want.max())


def test_the_norms_share_two_kernels_and_the_channels_go_last(isorun):
    path = isorun.save(network(3, np.float16)[0])
    done = isorun.command("compile", path, "-t", "cuda:sm_90a", "-o", os.devnull, "--dump-ir", isorun.folder)
    assert done.returncode == 0, done.stderr
    groups = next(isorun.folder.glob("*.groups.txt")).read_text()
    assert len(re.findall(r"rows \(i0 < \d+\)", groups)) == 2
    last_sizes = [int(size) for size in re.findall(r"contraction \(.* < (\d+)\)", groups)]
    assert last_sizes[:2] == [16, 24]


@pytest.mark.parametrize("device", DEVICES)
def test_small_results_of_any_shape_are_read_from_their_joined_places(device):
    shapes = [[1], [5], [3, 5], [3, 1], [2, 3, 5], [1, 5], [2, 1, 1], [2, 1, 5], [3, 5], [5]]
    random = np.random.default_rng(0)
    feed = {f"p{i}": random.uniform(1, 2, shape).astype(np.float32) for i, shape in enumerate(shapes)}
    ports = ", ".join(f"float{shape} p{i}" for i, shape in enumerate(shapes))
    steps = " ".join(f"s{i} = Sqrt(p{i}) x{i + 1} = Mul(x{i}, s{i})" for i in range(len(shapes)))
    text = f"""g (float[n, 2, 3, 5] x0, bool c, int64[n] at, {ports}) => (float[n, 2, 3, 5] y, float[n] z) {{ {steps}
        y = If(c) <then_branch = t () => (float[n, 2, 3, 5] a) {{ a = Add(x10, s2) }},
                   else_branch = e () => (float[n, 2, 3, 5] b) {{ b = Sub(x10, s7) }}>
        z = Gather(s1, at) }}"""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')
    ours, theirs = (
        package.InferenceSession(model, device=device),
        onnxruntime.InferenceSession(model.SerializeToString()),
    )
    for count, choice in (4, True), (1, False):
        feed |= {"x0": random.random((count, 2, 3, 5), np.float32), "c": np.array(choice), "at": np.arange(count) - 1}
        for got, want in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-5, strict=True)
