"""Things that go wrong around a session: each ends in the right answer or a clear error."""

import os
import shutil
import signal
import sys
import threading

import deep_graphs
import numpy as np
import onnx
import pytest

import isorun

X = np.float32([[1, 2]])
FORKING = """
import os, signal, sys, threading
import isorun, numpy as np

def in_child(work):
    if os.fork() == 0:
        signal.alarm(30)
        try:
            print(work(), flush=True)
        except isorun.Error as error:
            print(error, flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("device", ["cpu", "vm", "vulkan"])
def test_after_a_fork_a_session_works_unless_it_is_on_a_gpu(call, square, device):
    script = f"""{FORKING}
sessions = [isorun.InferenceSession(sys.argv[1], device="{device}", threads=2)]
run = lambda: sessions[0].run(None, {{"x": np.full((1 << 17, 2), 3, np.float32)}})[0].min()
run()
in_child(run)
in_child(sessions.clear)
print(run())
"""
    used, dropped, parent = call(sys.executable, "-c", script, square).splitlines()
    assert ("cannot be used after a fork" if device == "vulkan" else "9.0") in used
    assert (dropped, parent) == ("None", "9.0")


def test_a_fork_in_the_middle_of_a_run_leaves_the_session_usable(call, parse, tmp_path):
    endless = """g (int64 n, float x) => (float y) {
        y = Loop(n, , x) <body = b (int64 i, bool c, float v) => (bool d, float w) { d = Identity(c)  w = Sin(v) }> }"""
    onnx.save(parse(endless), tmp_path / "loop.onnx")
    script = f"""{FORKING}
import time
session = isorun.InferenceSession("loop.onnx")
threading.Thread(target=session.run, args=(None, {{"n": 1 << 50, "x": 1.0}}), daemon=True).start()
start = time.process_time()
while time.process_time() < start + 0.1:
    time.sleep(0.05)
in_child(lambda: session.run(None, {{"n": 0, "x": 7.0}})[0])
os._exit(0)
"""
    assert call(sys.executable, "-c", script) == "7.0\n"


@pytest.mark.parametrize("device", ["cpu", "vm", "vulkan"])
def test_a_session_outlives_running_out_of_memory(parse, device):
    model = parse("g (float[1] x, int64[2] shape) => (float[?,?] y) { y = Expand(x, shape) }")
    session = isorun.InferenceSession(model, device=device)
    with pytest.raises(isorun.Error, match=r"out of memory|too large"):
        session.run(None, {"x": [1], "shape": [1 << 20, 1 << 20]})
    np.testing.assert_array_equal(session.run(None, {"x": [1], "shape": [2, 2]})[0], np.ones((2, 2)))


@pytest.mark.parametrize("external", [False, True])
def test_overwriting_a_model_changes_no_answer(parse, tmp_path, external):
    weights = np.arange(1 << 12, dtype=np.float32)
    model = parse(f"g (float[1] x) => (float[{weights.size}] y) {{ y = Add(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=external, location="weights.bin")
    session, module = isorun.InferenceSession(path, cache=False), isorun.compile(path, targets=["cpu"])
    (tmp_path / "weights.bin" if external else path).write_bytes(b"")
    np.testing.assert_array_equal(session.run(None, {"x": [0]})[0], weights)
    for use in lambda: isorun.InferenceSession(module), lambda: module.save(tmp_path / "model.isorun"):
        with pytest.raises(isorun.InvalidArgument, match="has been overwritten"):
            use()


def test_a_module_outlives_its_model_but_never_replaces_it(square, tmp_path):
    module = isorun.compile(square, targets=["vm"])
    with pytest.raises(isorun.InvalidArgument, match="would replace its own model"):
        module.save(square)
    square.unlink()
    np.testing.assert_array_equal(isorun.InferenceSession(module, device="vm").run(None, {"x": X})[0], X * X)
    module.save(tmp_path / "kept.isorun")


def table_of(parse, value, rows):
    model = parse("g (int64[1] i) => (float[1] y) { y = Gather(table, i) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(rows, value, np.float32), "table"))
    return model.SerializeToString()


@pytest.mark.parametrize("new_rows", [300_000, 10])
def test_a_module_that_is_overwritten_fails_its_sessions_and_one_that_is_replaced_does_not(parse, tmp_path, new_rows):
    live, new = tmp_path / "live.isorun", tmp_path / "new.isorun"
    feed = {"i": np.int64([299_999])}
    isorun.compile(table_of(parse, 1, 300_000)).save(live)
    replaced = isorun.InferenceSession(live)
    isorun.compile(table_of(parse, 3, 300_000)).save(live)
    overwritten = isorun.InferenceSession(live)
    assert [session.run(None, feed)[0] for session in (replaced, overwritten)] == [1, 3]

    isorun.compile(table_of(parse, 2, new_rows)).save(new)
    shutil.copyfile(new, live)
    assert replaced.run(None, feed)[0] == 1
    with pytest.raises(isorun.Error, match="has been overwritten"):
        overwritten.run(None, feed)


def test_a_model_given_as_bytes_never_reaches_the_cache(square, tmp_path):
    isorun.InferenceSession(square.read_bytes())
    isorun.InferenceSession(onnx.load(square))
    assert not list(tmp_path.glob("cache/*"))


def test_only_its_owner_can_read_the_cache(square, tmp_path):
    previous = os.umask(0)
    try:
        isorun.InferenceSession(square)
    finally:
        os.umask(previous)
    (entry,) = tmp_path.glob("cache/*")
    assert [path.stat().st_mode & 0o777 for path in (entry.parent, entry)] == [0o700, 0o600]


@pytest.mark.parametrize("device", ["cpu", "vm", "vulkan"])
def test_a_session_goes_on_after_a_bad_index(parse, device):
    session = isorun.InferenceSession(table_of(parse, 1, 5), device=device)
    for _ in range(3):
        with pytest.raises(isorun.InvalidArgument, match=r"\(Gather\): index 5 is out of range"):
            session.run(None, {"i": np.int64([5])})
        assert session.run(None, {"i": np.int64([-5])})[0] == 1


def test_ctrl_c_stops_a_compile_before_its_end(tmp_path):
    (tmp_path / "deep.onnx").write_bytes(deep_graphs.chain(deep_graphs.STEPS, 9000).SerializeToString())
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            isorun.InferenceSession(tmp_path / "deep.onnx")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not list(tmp_path.glob("cache/*"))


@pytest.mark.parametrize("ending", ["\0.txt", "\udce9"])
def test_a_path_that_c_cannot_take_is_refused(square, ending):
    with pytest.raises(isorun.InvalidArgument, match="not UTF-8, or holds a NUL"):
        isorun.InferenceSession(f"{square}{ending}")
