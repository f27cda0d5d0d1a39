"""Times reproducible code beside the default on one CPU thread: python benchmarks/reproducible_cost.py CASE...

A case is a folder with an ONNX model and a data set, as for `isorun check`.
"""

import sys
import time
from pathlib import Path

import onnx

import isorun

ROUNDS = 9


def least_seconds(case: Path) -> list[float]:
    """The least CPU time of a run by default and in reproducible code, which take turns."""
    sessions = [isorun.InferenceSession(case / "model.onnx", threads=1, reproducible=mode) for mode in (False, True)]
    inputs = {
        port.name: onnx.numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/input_{place}.pb"))
        for place, port in enumerate(sessions[0].get_inputs())
    }

    def seconds(session: isorun.InferenceSession) -> float:
        start = time.process_time()
        session.run(None, inputs)
        return time.process_time() - start

    rounds = [[seconds(session) for session in sessions] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    print("| model | default, ms | reproducible, ms | ratio |\n| --- | --- | --- | --- |")
    for folder in map(Path, sys.argv[1:]):
        usual, fixed = least_seconds(folder)
        print(f"| {folder.name} | {usual * 1e3:.1f} | {fixed * 1e3:.1f} | {fixed / usual:.2f} |", flush=True)
