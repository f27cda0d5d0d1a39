"""An engine for `bench` whose calls take a known time, and which writes down what it is asked to do.

It answers as Identity would. Its device names its fault, if it has one.
"""

import array
import os
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[3] / "tools/harness/engines/adapters"))

import isorun_worker  # noqa: E402
from conversions import from_array, to_array  # noqa: E402

SECONDS = [0.001, 0.002, 0.006]


def log(event):
    with open("events.txt", "a") as file:
        print(event, file=file)


class Timed(isorun_worker.Engine):
    def __init__(self, device, threads):
        self.identity = isorun_worker.Identity("timed", "1", "cpu", f"{threads} on {sorted(os.sched_getaffinity(0))}")
        self.device = device

    def load(self, model):
        log(f"load {self.device}")
        if Path(model.path).parent.name == "fatal" and Path("armed").exists():
            os.kill(os.getppid(), 9)

    def run(self, inputs):
        (self.x,) = inputs.values()
        return [from_array(to_array(self.x) * (1.1 if self.device in ("wrong", "own") else 1))]

    def expected(self):
        return [self.x] if self.device == "own" else None

    def bind(self, inputs):
        return lambda: self.device


def time_calls(call, _seconds):
    log(f"time {call()}")
    return array.array("d", [0.0] if call() == "instant" else SECONDS).tobytes()


isorun_worker.time_calls = time_calls
isorun_worker.serve(Timed)
