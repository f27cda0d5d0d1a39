"""Counts how often `isorun compare` raises a false alarm, and how often it finds a slowdown of 10%, in paired runs.

The slowdown is planted from outside. The base is the same isorun behind a wrapper, which hands its compiler another
file for one benchmark: a model of 20 layers, where the suite's has 22 and gives the same answer.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

BENCHMARKS = 20
LAYERS = 22
FEWER_LAYERS = 20
WIDTH = 32
SECONDS_PER_ROUND = 0.005


def write_case(folder: Path, rows: int, layers: int) -> None:
    """Each layer is a matrix product that reverses the columns, so any even number of them gives the input back."""
    products = " ".join(f"v{n + 1} = MatMul(u{n}, w) u{n + 1} = Relu(v{n + 1})" for n in range(layers))
    ports = f"(float[{rows},{WIDTH}] u0) => (float[{rows},{WIDTH}] u{layers})"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> chain {ports} {{ {products} }}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(WIDTH, dtype=np.float32)[::-1], "w"))
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    tensor = onnx.numpy_helper.from_array(np.random.default_rng(rows).random((rows, WIDTH), np.float32))
    for name in "input_0.pb", "output_0.pb":
        onnx.save_tensor(tensor, data / name)


def write_suite(folder: Path) -> list[str]:
    names = [f"chain{number:02}" for number in range(BENCHMARKS)]
    for number, name in enumerate(names):
        for kind, layers in ("usual", LAYERS), ("faster", FEWER_LAYERS):
            write_case(folder / kind / name, 24 + 2 * number, layers)
    models = "".join(f'[model.{name}]\nsource = "usual/{name}"\n' for name in names)
    benchmark = f"[[benchmark]]\nmodels = {json.dumps(names)}\nthreads = 1\nseconds = {SECONDS_PER_ROUND}\n"
    (folder / "suite.toml").write_text(models + benchmark)
    return names


def write_faster_base(folder: Path, isorun: Path, name: str) -> Path:
    (folder / "isorun-rt").symlink_to(isorun.with_name("isorun-rt"))
    wrapper = folder / "isorun"
    wrapper.write_text(f'#!/bin/sh\nsed -u s,usual/{name},faster/{name}, | {shlex.quote(str(isorun))} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


def alarms(folder: Path, isorun: Path, base: Path, options: list[str]) -> dict[str, float]:
    """The changes that one report claims, each with its ratio of new to base time."""
    pair = ["--json", "new.json", "--base", str(base), "--base-json", "base.json"]
    subprocess.run([isorun, "bench", "suite.toml", *pair, *options], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    report = subprocess.run(
        [isorun, "compare", "base.json", "new.json", "--json", "-"], cwd=folder, check=False, stdout=subprocess.PIPE
    )
    times = json.loads(report.stdout)["times"]
    return {
        time["id"].split("/")[0]: time["ratio"] for time in times if time["verdict"] in ("regression", "improvement")
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `isorun bench`.")
    parser.add_argument("--isorun", type=Path, default=Path(__file__).resolve().parents[1] / "build/release/bin/isorun")
    parser.add_argument("--reports", type=int, default=20, help="of each kind")
    parser.add_argument("--jobs", type=int, default=1, help="how many runs go on at once, and disturb each other")
    arguments, options = parser.parse_known_args()
    isorun = arguments.isorun.resolve()

    def trial(number: int) -> tuple[bool, bool]:
        """Whether a comparison of isorun with itself raises an alarm, and whether the slowdown is found."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            planted = write_suite(folder)[number % BENCHMARKS]
            alike = alarms(folder, isorun, isorun, options)
            slowed = alarms(folder, isorun, write_faster_base(folder, isorun, planted), options)
        print(f"{number + 1}: with itself {alike}; with {planted} slowed {slowed}", flush=True)
        return bool(alike), slowed.get(planted, 0) > 1

    with ThreadPoolExecutor(arguments.jobs) as pool:
        false_alarms, found = map(sum, zip(*pool.map(trial, range(arguments.reports)), strict=True))
    print(f"false alarms in {false_alarms} of {arguments.reports} reports; the slowdown found in {found}")
    return 0 if false_alarms <= 0.05 * arguments.reports and found >= 0.9 * arguments.reports else 1


if __name__ == "__main__":
    sys.exit(main())
