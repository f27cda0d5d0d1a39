"""Runs that overlap, and runs that are cancelled."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import isorun

COUNTING = """g (float[4] x, int64 n) => (float[4] y) {
  yes = Constant<value = bool {1}>()
  y = Loop(n, yes, x) <body = l (int64 i, bool c, float[4] a) => (bool d, float[4] b) {
    d = Identity(c)
    b = Add(a, x)
  }>
}"""
ONES = np.ones(4, np.float32)


def test_short_runs_pass_an_endless_one_which_can_be_cancelled(parse, device):
    session, options = isorun.InferenceSession(parse(COUNTING), device=device), isorun.RunOptions()
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(session.run, None, {"x": ONES, "n": np.array(1 << 60)}, options)
        try:
            for count in range(40):
                assert session.run(None, {"x": ONES, "n": np.array(count)})[0][0] == count + 1
            assert not endless.done()
        finally:
            options.terminate = True
        with pytest.raises(isorun.Cancelled):
            endless.result(60)
    with pytest.raises(isorun.Cancelled):
        session.run(None, {"x": ONES, "n": np.array(1)}, options)
    options.terminate = False
    assert session.run(None, {"x": ONES, "n": np.array(1)}, options)[0][0] == 2


def test_callers_of_one_session_get_their_own_answers(parse):
    session = isorun.InferenceSession(parse("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }"), threads=3)
    start = threading.Barrier(6)

    def call(number):
        x = np.full((40 * number, 40 * number), number, np.float32)
        start.wait()
        return all((session.run(None, {"x": x})[0] == 40 * number**3).all() for _ in range(30))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(call, range(1, 7)))


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads as Linux lists them")
def test_sessions_share_one_pool_of_threads(square, call):
    script = f"""
import os, numpy as np, isorun
x = np.ones((1 << 20, 2), np.float32)
before = len(os.listdir("/proc/self/task"))
sessions = [isorun.InferenceSession("{square}", threads=4) for _ in range(8)]
for session in sessions:
    session.run(None, {{"x": x}})
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert call(sys.executable, "-c", script) == "3\n"


def test_a_clone_has_state_of_its_own(parse):
    session = isorun.InferenceSession(parse("g () => (float[4] y) { y = RandomUniform<shape = [4]>() }"), seed=1)
    first, second = (session.run(None, {})[0] for _ in range(2))
    clone = session.clone(seed=1)
    del session
    np.testing.assert_array_equal([clone.run(None, {}, donate_variables=True)[0] for _ in range(2)], [first, second])
    assert not np.array_equal(clone.clone(seed=2).run(None, {})[0], first)
