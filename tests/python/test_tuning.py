"""Tuning: what it times, what it remembers, and what it refuses."""

import re
import subprocess

import numpy as np
import onnx
import pytest
from draws import RANDOM
from folders import COMMAND

import isorun

X, W = RANDOM.standard_normal((40, 96), np.float32), RANDOM.standard_normal((96, 72), np.float32)


def model_of(rows=40):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[{rows}, 96] x) => (float[{rows}, 72] y) {{ p = MatMul(x, w)  y = Softmax(p) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return model.SerializeToString()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ISORUN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def command(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True)


def timings(folder, model, target):
    (folder / "model.onnx").write_bytes(model)
    done = command("compile", folder / "model.onnx", "-t", target, "--tune", "-o", folder / "m", "--dump-ir", folder)
    assert done.returncode == 0, done.stderr
    return next(folder.glob("*.tuning.txt")).read_text().splitlines()


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_winners_are_remembered_and_give_the_same_bits(device, cache):
    powers = np.exp(X.astype(float) @ W)
    (first,) = isorun.InferenceSession(model_of(), device=device, tune=True).run(None, {"x": X})
    np.testing.assert_allclose(first, powers / powers.sum(1, keepdims=True), atol=2e-5)
    # A model given as bytes leaves the table alone in the cache.
    (table,) = cache.iterdir()
    assert table.suffix == ".tuning"
    assert timings(cache.parent, model_of(), device) == []
    (again,) = isorun.InferenceSession(cache.parent / "m", device=device).run(None, {"x": X})
    np.testing.assert_array_equal(again, first)


def test_the_fastest_candidate_wins_unless_the_first_is_nearly_as_fast(cache):
    contests = {}
    for group, microseconds, name, *_ in map(str.split, timings(cache.parent, model_of(), "cpu")):
        contests.setdefault(group, {})[name] = float(microseconds)
    winners = dict(line.split(" ", 1) for line in next(cache.iterdir()).read_text().splitlines()[1:])
    assert contests and winners.keys() == contests.keys()
    for group, times in contests.items():
        assert times[winners[group]] <= 1.03 * min(times.values()) + 0.02


def test_a_damaged_table_is_made_again(cache):
    count = len(timings(cache.parent, model_of(), "cpu"))
    next(cache.iterdir()).write_bytes(b"\xff\0 rubbish")
    assert len(timings(cache.parent, model_of(), "cpu")) == count > 1


def test_open_sizes_keep_the_choices_of_the_cost_model(cache):
    assert timings(cache.parent, model_of("n"), "cpu") == []


def test_reproducible_code_has_the_same_bits_tuned_or_not(cache):
    ways = [("cpu", False), ("cpu", True), ("vulkan", True)]
    sessions = [isorun.InferenceSession(model_of(), device=d, reproducible=True, tune=tune) for d, tune in ways]
    assert len({session.run(None, {"x": X})[0].tobytes() for session in sessions}) == 1


def test_what_cannot_be_timed_is_refused(cache):
    with pytest.raises(Exception, match="none here runs hip:gfx942"):
        isorun.compile(model_of(), "hip:gfx942", tune=True)
    isorun.compile(model_of()).save(module := cache.parent / "m.isorun")
    with pytest.raises(isorun.InvalidArgument, match="already compiled"):
        isorun.InferenceSession(module, tune=True)
    assert "give --tune to `isorun compile`" in command("run", module, "--tune").stderr


def test_the_fitter_finds_a_cost_that_the_model_underrates(tmp_path):
    """In these made-up times, a pair of groups starts far more slowly than the formula says."""
    lines = []
    for group in range(30):
        for paired, fetched in (0, 30000), (1, 15000):
            steps = 20 + group
            cycles = 2600 + 30000 * paired + steps * fetched / 62
            work = [1, steps, 4096, 150, fetched, 0, 64, 1, paired, 0, 0, 0]
            lines.append(f"{group} {cycles / 1755} tiling kPersistent {' '.join(map(str, work))}\n")
    (tmp_path / "tuning.txt").write_text("".join(lines))
    fitter = COMMAND.with_name("fit_costs")
    text = subprocess.run([fitter, tmp_path / "tuning.txt"], capture_output=True, text=True, check=True).stdout
    before, after = map(float, re.search(r"held out: the choice took (\S+) .* takes (\S+)", text).groups())
    assert before > 1.5 and after == 1
    assert 20000 < float(re.search(r"pairing = ([^,]+)", text)[1]) < 40000
