import gc
import json
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from folders import COMMAND

import isorun

X = np.ones((512, 512), np.float32)


@pytest.fixture
def model(parse, tmp_path):
    model = parse("g (float[n, n] x) => (float[n, n] y) { p = MatMul(x, x) y = Softmax(p) }")
    model.graph.node[0].name = 'the "product" \\ é'
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def options(tmp_path):
    return isorun.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "timeline"))


def read_tracks(path):
    """The events by the name of their track. A viewer needs those of a track to nest."""
    events = json.loads(Path(path).read_text())
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    tracks, open_ends = defaultdict(list), defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        start, ends = round(event["ts"] * 1000), open_ends[event["tid"]]
        while ends and ends[-1] <= start:
            ends.pop()
        ends.append(start + round(event["dur"] * 1000))
        assert event["dur"] >= 0 and ends == sorted(ends, reverse=True)
        tracks[names[event["tid"]]].append(event)
    return tracks


def of_kind(tracks, category):
    return [event for events in tracks.values() for event in events if event["cat"] == category]


def test_the_command_shows_nodes_queues_and_copies(call, model, device, tmp_path):
    for _ in range(2):
        call(COMMAND, "run", model, "-d", device, "--dim", "n=16", "--profile", "--trace", "trace.json")
    tracks = read_tracks(tmp_path / "trace.json")
    assert len(of_kind(tracks, "run")) == 1
    nodes = {node for event in of_kind(tracks, "kernel") for node in event["args"]["nodes"]}
    assert nodes == {'the "product" \\ é (MatMul)', "y (Softmax)"}
    assert max(event["args"].get("flops", 0) for event in of_kind(tracks, "kernel")) >= 2 * 16 * 16 * 16
    if device in ("vulkan", "cuda"):
        queue = tracks[f"{device}:0 queue 0"]
        assert [(event["name"], event["args"]["bytes"]) for event in queue[:1]] == [("upload", 16 * 16 * 4)]
        assert "download" in [event["name"] for event in queue]
        assert sum(event["dur"] for event in queue if event["cat"] == "kernel") > 0


@pytest.mark.parametrize("name", ["model.onnx", "-", "report.json"])
def test_the_timeline_needs_a_file_of_its_own(model, tmp_path, name):
    before = model.read_bytes()
    command = [COMMAND, "run", model, "--trace", name, "--json", "report.json"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60).returncode == 2
    assert model.read_bytes() == before


def test_a_session_shows_each_thread(model, options):
    session = isorun.InferenceSession(model, options, threads=2)
    expected = isorun.InferenceSession(model, threads=2).run(None, {"x": X})
    for _ in range(20):
        np.testing.assert_array_equal(session.run(None, {"x": X}), expected)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(session.clone().run, None, {"x": X}).result()
    path = session.end_profiling()
    session.run(None, {"x": X})
    assert session.end_profiling() == path
    tracks = read_tracks(path)
    runs = sorted(sum(event["cat"] == "run" for event in events) for events in tracks.values())
    assert runs == [0, 1, 20]


def test_host_calls_are_shown(parse, options):
    session = isorun.InferenceSession(parse("g (string[1] x) => (string[1] y) { y = StringConcat(x, x) }"), options)
    assert session.run(None, {"x": ["a"]})[0].tolist() == ["aa"]
    assert [event["args"]["nodes"] for event in of_kind(read_tracks(session.end_profiling()), "host call")] == [
        ["y (StringConcat)"]
    ]


def test_the_file_is_written_when_the_session_ends(model, options, tmp_path):
    assert isorun.InferenceSession(model).end_profiling() == ""
    session = isorun.InferenceSession(model, options)
    with pytest.raises(isorun.InvalidArgument):
        session.run(None, {})
    session.run(None, {"x": X})
    del session
    gc.collect()
    (path,) = tmp_path.glob("timeline_*.json")
    assert len(of_kind(read_tracks(path), "run")) == 2
