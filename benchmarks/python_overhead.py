"""What a Python program pays isorun and ONNX Runtime for a call, and for opening a model that it has opened before.

The engines take turns in short rounds, and each figure is the best round's. It exits with 1 if isorun loses a row.
"""

import argparse
import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnx
import onnxruntime

import isorun

ENGINES: list[Any] = [isorun, onnxruntime]
ONE_NODE = '<ir_version: 10, opset_import: ["" : 21]> g (float[2, 2] x) => (float[2, 2] y) { y = Relu(x) }'


def best_seconds(actions: Sequence[Callable[[], object]], rounds: int, calls: int) -> list[float]:
    best = [float("inf")] * len(actions)
    for _ in range(rounds):
        for place, action in enumerate(actions):
            start = time.perf_counter()
            # Held until the clock has stopped, so that closing a session is not counted.
            results = [action() for _ in range(calls)]
            best[place] = min(best[place], (time.perf_counter() - start) / calls)
            del results
    return best


def report(label: str, seconds: Sequence[float], unit: str, scale: float) -> bool:
    ours, theirs = seconds
    print(f"| {label} | {ours * scale:.1f} {unit} | {theirs * scale:.1f} {unit} |", flush=True)
    return ours <= theirs


def compare_calls(model: Path) -> bool:
    feed = {"x": np.ones((2, 2), np.float32)}
    runs = [functools.partial(engine.InferenceSession(model).run, None, feed) for engine in ENGINES]
    return report("`run` of one Relu on f32[2,2]", best_seconds(runs, 50, 200), "µs", 1e6)


def compare_opening(label: str, model: Path, rounds: int) -> bool:
    openings = [functools.partial(engine.InferenceSession, model) for engine in ENGINES]
    # The first round fills isorun's cache.
    return report(f"second session of {label}", best_seconds(openings, 1 + rounds, 1), "ms", 1e3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path, help="folders that hold a model.onnx")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    onnxruntime.set_default_logger_severity(3)
    print(f"| best time | isorun | ONNX Runtime {onnxruntime.__version__} |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("ISORUN_CACHE_DIR", folder)
        one_node = Path(folder, "relu.onnx")
        onnx.save(onnx.parser.parse_model(ONE_NODE), one_node)
        won = [compare_calls(one_node), compare_opening("that model", one_node, 50)]
        won += [compare_opening(case.name, case / "model.onnx", arguments.rounds) for case in arguments.cases]
    return 0 if all(won) else 1


if __name__ == "__main__":
    sys.exit(main())
