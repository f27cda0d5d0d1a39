"""Times the operators that sort, scan or scatter, on a million elements, beside eager PyTorch on a CUDA GPU."""

import argparse
import functools
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from cases import Array, saved_outputs
from engines import HERE, run
from tables import Figures, Ratio, markdown
from timing import median_ms

COUNT = 1_000_000
REPEAT = 100


@dataclass(frozen=True)
class Operator:
    name: str
    #: A graph in ONNX's syntax. Its first output is checked against the peer's.
    graph: str
    inputs: dict[str, Array]
    peer: Callable[..., Any]


def operators() -> list[Operator]:
    random = np.random.default_rng(0)
    x = random.random(COUNT, np.float32)
    places = random.integers(0, COUNT // 10, COUNT)
    row = f"[{COUNT}]"
    return [
        Operator(
            "TopK, k = 100",
            f"g (float{row} x) => (float[100] y, int64[100] i) <int64[1] k = {{100}}> {{ y, i = TopK(x, k) }}",
            {"x": x},
            lambda x: x.topk(100).values,
        ),
        Operator(
            "CumSum",
            f"g (float{row} x) => (float{row} y) <int64 axis = {{0}}> {{ y = CumSum(x, axis) }}",
            {"x": x},
            lambda x: x.cumsum(0),
        ),
        Operator(
            "NonZero",
            f"g (float{row} x) => (int64[1, n] y) {{ y = NonZero(x) }}",
            {"x": x.round()},
            lambda x: x.nonzero().T,
        ),
        Operator("Unique", f"g (int64{row} x) => (int64[n] y) {{ y = Unique(x) }}", {"x": places}, torch.unique),
        Operator(
            "scatter-add, f32",
            f'g (float{row} x, int64{row} i) => (float{row} y) {{ y = ScatterElements<reduction = "add">(x, i, x) }}',
            {"x": x, "i": places},
            lambda x, i: x.scatter_add(0, i, x),
        ),
    ]


def measure(operator: Operator, isorun: Path, devices: list[str], folder: Path) -> Figures:
    tensors = [torch.from_numpy(array).cuda() for array in operator.inputs.values()]
    call = functools.partial(operator.peer, *tensors)
    expected = call().cpu().numpy()
    figures = {"torch": median_ms(lambda: (call(), torch.cuda.synchronize()), REPEAT)}

    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {operator.graph}')
    onnx.save(model, folder / "model.onnx")
    for number, array in enumerate(operator.inputs.values()):
        np.save(folder / f"input_{number}.npy", array)
    for device in devices:
        options = ["-d", device, "--input-dir", folder, "-o", folder, "--no-cache", "--repeat", REPEAT, "--json", "-"]
        figures[device] = json.loads(run([isorun, "run", folder / "model.onnx", *options]))["median_ms"]
        output = saved_outputs(folder)[0]
        np.testing.assert_allclose(output, expected, rtol=1e-4 if expected.dtype.kind == "f" else 0)
        run([isorun, "run", folder / "model.onnx", *options])
        np.testing.assert_array_equal(saved_outputs(folder)[0], output, "a rerun gives other bits")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=HERE.parent / "build/release/bin", help="holds isorun")
    parser.add_argument("--devices", default="cuda,vulkan")
    arguments = parser.parse_args()
    devices = arguments.devices.split(",")

    rows = {}
    for operator in operators():
        with tempfile.TemporaryDirectory() as folder:
            rows[operator.name] = measure(operator, arguments.bin / "isorun", devices, Path(folder))
    ratios = [Ratio(f"{device} / torch", device, "torch") for device in devices]
    print(markdown(f"ms, on {torch.cuda.get_device_name()}", [*devices, "torch"], ratios, rows))


if __name__ == "__main__":
    main()
