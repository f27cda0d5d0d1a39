"""How the cuda device finds GPUs, records and replays, seen from a stand-in for the driver."""

import json
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from folders import BUILD

import isorun

STAND_IN = BUILD / "test-bin/stand-in"

DECODE = """
import ctypes, json, sys
import numpy as np, isorun

session = isorun.InferenceSession(sys.argv[1], device="cuda")
cache = np.zeros((2, 0, 64), np.float32)
for _ in range(300):
    feed = {"key": np.ones((2, 1, 64), np.float32), "past": cache}
    cache, mixed = session.run_on_device(None, feed, donate=sys.argv[2:])
counts = ctypes.CDLL("libcuda.so.1").stand_in_counts
counts.restype = ctypes.POINTER(ctypes.c_int)
print(json.dumps(dict(zip(["recordings", "updates", "launches", "allocations", "waits"], counts()[:5]))))
"""


def test_an_old_gpu_does_not_hide_the_one_before_it(call):
    script = "import isorun; print(*(device.id for device in isorun.devices() if device.id.startswith('cuda')))"
    assert call(sys.executable, "-c", script, LD_LIBRARY_PATH=str(STAND_IN)) == "cuda:0\n"


@pytest.mark.parametrize("donated", [[], ["past"]])
def test_a_growing_cache_replays_a_graph_and_records_seldom(parse, tmp_path, donated):
    model = parse("""g (float[2, 1, 64] key, float[2, n, 64] past) => (float[2, m, 64] present, float[2, 1, 64] y) {
      present = Concat<axis = 1>(past, key)
      turned = Transpose<perm = [0, 2, 1]>(present)
      scores = MatMul(key, turned)
      weights = Softmax(scores)
      mixed = MatMul(weights, present)
      y = Softmax(mixed)
    }""")
    onnx.save(model, tmp_path / "model.onnx")
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(STAND_IN),
        "PYTHONPATH": str(Path(isorun.__file__).parents[1]),
        # Freed memory is overwritten at once, so that using it crashes.
        "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165",
    }
    command = [sys.executable, "-c", DECODE, tmp_path / "model.onnx", *donated]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout)
    assert counts["launches"] == 300
    # With the cache where it was, the one launch to update is the one that writes the new output.
    assert counts["updates"] <= 330 if donated else counts["updates"] >= 290
    assert counts["recordings"] <= 4
    assert counts["allocations"] <= 60


QUEUE = """
import ctypes, sys
import numpy as np, isorun
counts = ctypes.CDLL("libcuda.so.1").stand_in_counts
counts.restype = ctypes.POINTER(ctypes.c_int)
session = isorun.InferenceSession(sys.argv[1], device="cuda")
(x,) = session.run_on_device(None, {"x": np.ones((4, 2), np.float32)})
before = counts()[4]
for _ in range(20):
    (y,) = session.run_on_device(None, {"x": x}, stream=0)
    y.__dlpack__(stream=1)
print(counts()[4] - before)
"""


def test_queued_runs_and_freed_outputs_wait_for_nothing(square, call):
    assert call(sys.executable, "-c", QUEUE, square, LD_LIBRARY_PATH=str(STAND_IN)) == "0\n"


STREAMS = """
import ctypes, json, sys
import numpy as np, isorun
driver = ctypes.CDLL("libcuda.so.1")
driver.stand_in_counts.restype = ctypes.POINTER(ctypes.c_int)
session = isorun.InferenceSession(sys.argv[1], device="cuda")
(x,) = session.run_on_device(None, {"x": np.ones((4, 2), np.float32)})
driver.cuCtxPushCurrent_v2()

def chain(streams):
    global x
    before = driver.stand_in_counts()[5:8]
    for stream in streams:
        (x,) = session.run_on_device(None, {"x": x}, stream=stream)
    return [after - was for after, was in zip(driver.stand_in_counts()[5:8], before)]

chain([64] * 80)
print(json.dumps([chain([64] * 20), chain([128])]))
"""


def test_runs_on_one_stream_need_no_new_events_and_no_ordering(square, call):
    printed = call(sys.executable, "-c", STREAMS, square, LD_LIBRARY_PATH=str(STAND_IN), STAND_IN_BUSY="1")
    steady, moved = json.loads(printed)
    switches, events, orderings = steady
    assert (switches, events, orderings) == (0, 0, 0)
    assert moved[2] > 0


SHORT = """
import ctypes, sys
import numpy as np, isorun
counts = ctypes.CDLL("libcuda.so.1").stand_in_counts
counts.restype = ctypes.POINTER(ctypes.c_int)
session = isorun.InferenceSession(sys.argv[1], device="cuda")
for _ in range(3):
    session.run(None, {"x": np.zeros(4, np.float32)})
    print(counts()[0], counts()[2])
"""


@pytest.mark.parametrize("batches", [1, 80])
def test_short_batches_are_replayed_and_never_recorded_twice(parse, tmp_path, call, batches):
    # The host reads each size, which ends a batch. The constants make the kernels differ.
    steps = "\n".join(
        f"""c{i} = Constant<value = float {{{i + 2}}}>() s{i} = Mul(x, c{i}) m{i} = ReduceMin(s{i})
        n{i} = Cast<to = 7>(m{i}) y{i} = ConstantOfShape(n{i})"""
        for i in range(batches)
    )
    outputs = ", ".join(f"float[k{i}] y{i}" for i in range(batches))
    onnx.save(parse(f"g (float[4] x) => ({outputs}) {{ {steps} }}"), tmp_path / "model.onnx")
    printed = call(sys.executable, "-c", SHORT, tmp_path / "model.onnx", LD_LIBRARY_PATH=str(STAND_IN))
    recordings, launches = zip(*(map(int, line.split()) for line in printed.splitlines()), strict=True)
    assert recordings == (min(batches, 64),) * 3
    assert launches[2] == 3 * launches[0] > 0


UNLOAD = """
import ctypes, sys
import numpy as np, isorun
counts = ctypes.CDLL("libcuda.so.1").stand_in_counts
counts.restype = ctypes.POINTER(ctypes.c_int)
session = isorun.InferenceSession(sys.argv[1], device="cuda")
session.run(None, {"x": np.ones((4, 2), np.float32)})
print(*counts()[8:10])
del session
print(*counts()[8:10])
"""


@pytest.mark.parametrize(("variables", "unloaded"), [({}, "1 0"), ({"STAND_IN_NO_LIBRARIES": "1"}, "0 1")])
def test_code_is_unloaded_as_it_was_loaded(square, call, variables, unloaded):
    printed = call(sys.executable, "-c", UNLOAD, square, LD_LIBRARY_PATH=str(STAND_IN), **variables)
    assert printed.splitlines() == ["0 0", unloaded]
