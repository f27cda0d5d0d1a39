"""Times many models on isorun and on ONNX Runtime, on one thread, for the scripts that list operators or models.

The engines take turns. Each is timed by the thread's own clock and its least time counts, so a busy machine matters
little. A third of the cases, picked by a hash of their names, is summed up apart. Tune with `--part tuned`, and
the rest shows how well that carries over.
"""

import argparse
import functools
import importlib
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnxruntime
from held_out import PARTS, part_of

import isorun

MOST_ERROR = 2e-3


@dataclass(frozen=True)
class Trial:
    """One case in one form, such as with open sizes."""

    form: str
    model: bytes
    feed: dict[str, Any]


def agree(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return found.keys() == wanted.keys() and agree(
            np.array([*map(found.get, wanted)]), np.array([*wanted.values()])
        )
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(agree, found, wanted))
    if found.shape != wanted.shape or wanted.dtype == object:
        return bool(np.array_equal(found, wanted))
    error = np.linalg.norm(found.astype(np.float64) - wanted)
    return bool(error <= MOST_ERROR * np.linalg.norm(wanted.astype(np.float64)))


def least_times(calls: list[Callable[[], Any]], arguments: argparse.Namespace) -> list[float]:
    least = [float("inf")] * len(calls)
    for _ in range(arguments.rounds):
        for place, call in enumerate(calls):
            end = time.thread_time() + arguments.seconds / arguments.rounds
            while (start := time.thread_time()) < end:
                call()
                least[place] = min(least[place], time.thread_time() - start)
    return least


def on_openvino(trial: Trial) -> Callable[[], Any]:
    """A call that works on the caller's thread."""
    core = importlib.import_module("openvino").Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = core.compile_model(core.read_model(trial.model), "CPU", settings).create_infer_request()
    return functools.partial(request.infer, trial.feed, share_inputs=True, share_outputs=True)


def measure(name: str, trial: Trial, arguments: argparse.Namespace) -> float:
    """Prints a line, and gives isorun's speed over the faster peer's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    peer = onnxruntime.InferenceSession(trial.model, options)
    ours = isorun.InferenceSession(trial.model, device=arguments.device, threads=1, cache=False)
    note = "" if agree(ours.run(None, trial.feed), peer.run(None, trial.feed)) else "  the results differ"
    calls: list[Callable[[], Any]] = [functools.partial(session.run, None, trial.feed) for session in (peer, ours)]
    *peer_times, our_time = least_times([on_openvino(trial), *calls] if arguments.openvino else calls, arguments)
    peer_time = min(peer_times)
    speed = peer_time / our_time
    print(f"{name:52}{trial.form:12}{peer_time * 1e3:12.4f}{our_time * 1e3:12.4f}{speed:8.2f}x{note}", flush=True)
    return speed


def run(
    description: str, cases: Mapping[str, Callable[[], Iterable[Trial]]], part_of: Callable[[str], str] = part_of
) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", help="regular expressions for the names of cases")
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument("--part", choices=PARTS, help="by default, both")
    parser.add_argument("--seconds", type=float, default=0.03, help="of timing, for each engine and form")
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each engine has")
    parser.add_argument("--openvino", action="store_true", help="take the faster of ONNX Runtime and OpenVINO")
    arguments = parser.parse_args()

    print(f"{'case':52}{'form':12}{'peer, ms':>12}{'isorun, ms':>12}{'speed':>9}")
    speeds: dict[tuple[str, str], list[float]] = {}
    for name, make in cases.items():
        part = part_of(name)
        if arguments.part in (None, part) and re.search("|".join(arguments.patterns), name):
            for trial in make():
                speeds.setdefault((part, trial.form), []).append(measure(name, trial, arguments))
    for (part, form), found in sorted(speeds.items()):
        slow, very_slow = (sum(speed * limit < 1 for speed in found) for limit in (1.3, 2))
        print(
            f"{part}, {form}: {statistics.geometric_mean(found):.2f}x in geometric mean over {len(found)} cases; "
            f"{slow} take over 1.3x the peer's time and {very_slow} over 2x; the least speed is {min(found):.2f}x"
        )
