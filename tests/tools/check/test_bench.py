"""`isorun bench` on single models. No test depends on how long anything takes."""

import functools
import hashlib
import http.server
import importlib.util
import json
import os
import shlex
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

TIMED = "timed=" + shlex.join([sys.executable, str(Path(__file__).with_name("timed_worker.py"))])
BRIEF = ["--rounds", "2", "--seconds", "0.002", "--threads", "1"]
X = np.arange(6, dtype=np.float32).reshape(2, 3)
OPEN = "g (float[n,3] x) => (float[n,3] y) { y = Identity(x) }"
PRODUCT = "g (float[n,64] x) => (float[n,32] y) { y = MatMul(x, w) }"


def bench(space, model, *options):
    return space.isorun("bench", model, "--engine", TIMED, *BRIEF, *options)


def by_engine(outcome):
    return {m["engine"]: m for m in outcome.report["measurements"]}


def product_model(space):
    path = space.case("product", PRODUCT, (), ()) / "model.onnx"
    model = onnx.load(path)
    weights = np.random.default_rng(0).normal(3, 0.5, (64, 32)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path)
    return path


def test_a_model_needs_no_configuration(space):
    outcome = bench(space, product_model(space), "--dim", "n=5", "--vs", "onnxruntime")
    assert outcome.code == 0, outcome.err
    own, peer = by_engine(outcome)["isorun"], by_engine(outcome)["onnxruntime"]
    assert own["id"] == peer["id"] == "product/cpu/threads=1/n=5"
    assert own["reference"] == "onnxruntime"
    assert [run["round"] for run in own["runs"]] == [0, 1]
    assert len(peer["runs"]) == 1
    assert own["flops"] == 2 * 5 * 64 * 32
    assert own["peak_flops"] > 0
    assert own["counters"]["dispatches"] == 1
    assert own["counters"]["module_bytes"] > own["counters"]["weight_bytes"] >= 64 * 32 * 4
    assert all(run["peak_host_bytes"] > 0 for run in own["runs"] + peer["runs"])
    assert "cpu vs onnxruntime" in outcome.out
    assert "no inputs given for product, so using seeded random ones" in outcome.err


def test_the_figures_are_those_of_the_calls(space):
    outcome = bench(space, space.case("copy"), "--vs", "timed")
    (run,) = by_engine(outcome)["timed"]["runs"]
    assert (run["min"], run["median"], run["p99"]) == (0.001, 0.002, 0.006)
    assert run["mean"] == pytest.approx(0.003)
    assert run["deviation"] == pytest.approx(np.std([0.001, 0.002, 0.006] * (run["calls"] // 3), ddof=1))
    assert set(run["turns"]) == {0.002}


def test_engines_load_once_and_then_take_turns(space):
    assert bench(space, space.case("copy"), "--vs", "timed/a,timed/b").code == 0
    events = (space.folder / "events.txt").read_text().splitlines()
    assert sorted(events[:2]) == ["load a", "load b"]
    assert events[-4:] == ["time a", "time b", "time b", "time a"]


@pytest.mark.parametrize(
    ("device", "outcome", "words"),
    [("wrong", "wrong", "stored outputs"), ("own", "wrong", "its own f32"), ("instant", "failed", "above zero")],
)
def test_a_faulty_engine_gets_no_time_and_the_others_do(space, device, outcome, words):
    result = bench(space, space.case("copy"), "--vs", f"timed/{device}")
    assert result.code == 1
    peer = by_engine(result)["timed"]
    assert (peer["outcome"], peer["runs"]) == (outcome, [])
    assert words in peer["message"]
    assert len(by_engine(result)["isorun"]["runs"]) == 2


@pytest.mark.parametrize(("scale", "peers", "code"), [(1.005, "none", 0), (1.15, "none", 1), (1.15, "timed/own", 0)])
def test_at_f16_the_limit_is_a_hundredth_or_twice_the_peers_own_error(space, scale, peers, code):
    outcome = bench(space, space.case("off", outputs=(X * scale,)), "--precision", "f16", "--vs", peers)
    assert outcome.code == code, outcome.out


def test_stored_data_is_used_only_at_its_own_sizes(space):
    case = space.case("open", OPEN, outputs=(X + 1,))
    assert by_engine(bench(space, case, "--dim", "n=2"))["isorun"]["outcome"] == "wrong"
    other = by_engine(bench(space, case, "--shape", "x=4x3", "--symbolic", "--reference", "vm"))["isorun"]
    assert (other["id"], other["outcome"]) == ("open/cpu/threads=1/x=4x3/symbolic", "ok")


def test_a_model_that_exhausts_the_device_exits_as_run_does(space):
    huge = "g (float[n] x) => (float[m] y) { size = Constant<value = int64[1] {1099511627776}>() y = Expand(x, size) }"
    outcome = bench(space, space.case("huge", huge, inputs=(), outputs=()) / "model.onnx", "--reference", "vm")
    assert outcome.code == 3, outcome.err


def test_given_inputs_are_the_ones_timed(space):
    model = product_model(space)
    given = space.case("given", inputs=[np.ones((7, 64), np.float32)]) / "test_data_set_0"
    outcome = bench(space, model, "--input-dir", given)
    assert outcome.code == 0, outcome.err
    assert by_engine(outcome)["isorun"]["flops"] == 2 * 7 * 64 * 32
    assert "seeded" not in outcome.err
    empty = bench(space, model, "--input-dir", model.parent)
    assert empty.code == 2
    assert "no input_N.pb" in empty.err


def test_compiling_alone_needs_no_device(space):
    outcome = bench(space, product_model(space), "-d", "cuda:sm_90", "--compile-only")
    assert outcome.code == 0, outcome.err
    (measurement,) = outcome.report["measurements"]
    assert (len(measurement["compile_seconds"]), measurement["runs"]) == (2, [])
    assert measurement["counters"]["code_bytes"] > 0


def test_a_launcher_gets_the_module_and_the_inputs_through_its_pipe(space):
    launcher = space.folder / "launch"
    launcher.write_text('#!/bin/sh\ntee -a sent | "$@"\n')
    launcher.chmod(0o755)
    assert bench(space, space.case("copy"), "--launcher", launcher).code == 0
    sent = (space.folder / "sent").read_bytes()
    assert b'"model":0' in sent
    assert X.tobytes() in sent


def test_a_paired_run_times_both_builds_in_each_round(space):
    base = shutil.which("isorun", path=space.environment["PATH"])
    outcome = bench(space, space.case("copy"), "--base", base, "--base-json", "base.json", "--base-commit", "abc")
    new, old = outcome.report, json.loads((space.folder / "base.json").read_text())
    assert new["pair"] == old["pair"] != ""
    assert new["run"] != old["run"]
    assert old["commit"]["hash"] == "abc"
    turns = [[len(run["turns"]) for run in half["measurements"][0]["runs"]] for half in (new, old)]
    assert turns[0] == turns[1]
    assert len(turns[0]) == 2


def test_a_skeleton_is_small_and_gets_weights_of_the_same_spread(space):
    model = product_model(space)
    assert os.spawnvpe(os.P_WAIT, "isorun", ["isorun", "strip", str(model), "-o", f"{model}.s"], space.environment) == 0
    skeleton = Path(f"{model}.s")
    assert skeleton.stat().st_size < 300
    keeper = space.folder / "keep"
    keeper.write_text(f"#!/bin/sh\ncp {space.folder}/isorun-bench-*/*.onnx filled.onnx\nexec isorun worker\n")
    keeper.chmod(0o755)
    space.environment["TMPDIR"] = str(space.folder)
    assert bench(space, skeleton, "--engine", f"keeper={keeper}", "--reference", "keeper").code == 0
    (weights,) = map(onnx.numpy_helper.to_array, onnx.load(space.folder / "filled.onnx").graph.initializer)
    assert (weights.shape, weights.mean(), weights.std()) == (
        (64, 32),
        pytest.approx(3, 0.02),
        pytest.approx(0.5, 0.05),
    )
    assert not list(space.folder.glob("isorun-bench-*"))


def test_a_download_is_checked_and_cached(space):
    model = space.case("served/owner/name/resolve/main") / "model.onnx"
    digest = hashlib.sha256(model.read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=space.folder / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        space.environment |= {"ISORUN_CACHE_DIR": "cache", "HF_ENDPOINT": address, "no_proxy": "127.0.0.1"}
        fetch = functools.partial(bench, space, "hf:owner/name/model.onnx", "--compile-only")
        assert "404" in bench(space, f"{address}/absent.onnx").err
        assert f"has the SHA-256 {digest}, and should have" in fetch("--sha256", "0" * 64).err
        (space.folder / "cache/models" / digest).write_bytes(b"damaged")
        assert fetch("--sha256", digest).code == 0
        server.shutdown()
    assert fetch("--sha256", digest).code == 0


def test_a_download_from_the_hub_has_the_token_and_the_external_data(space):
    graph = "g (float[2] x) => (float[2] y) { y = Add(x, w) }"
    model = onnx.load(path := space.case("served/owner/name/resolve/main", graph, [], []) / "model.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    onnx.save(model, path, save_as_external_data=True, location="the weights#1", size_threshold=0)
    tokens = []

    class Gated(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            tokens.append(self.headers["Authorization"])
            return super().do_GET() if tokens[-1] == "Bearer made-up" else self.send_error(401)

    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(Gated, directory=space.folder / "served")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        space.environment |= {
            "ISORUN_CACHE_DIR": "cache",
            "HF_ENDPOINT": address,
            "no_proxy": "127.0.0.1",
            "HF_TOKEN": "",
        }
        options = ["--compile-only", "--sha256", hashlib.sha256(path.read_bytes()).hexdigest()]
        assert "set HF_TOKEN" in bench(space, "hf:owner/name/model.onnx", *options).err
        space.environment["HF_TOKEN"] = "made-up\r\n"
        assert "401" in bench(space, f"{address}/owner/name/resolve/main/model.onnx", *options).err
        assert bench(space, "hf:owner/name/model.onnx", *options).code == 0
        server.shutdown()
    assert tokens == [None, None, "Bearer made-up", "Bearer made-up"]
    assert bench(space, "hf:owner/name/model.onnx", *options).code == 0


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--vs", "nothing"], 2, 'unknown engine "nothing"'),
        (["-d", "onnxruntime"], 2, "after --vs"),
        (["-d", "cuda:99"], 3, "cuda:99 is not available"),
        (["--dim", "batch=2"], 2, "batch"),
        (["--shape", "z=2"], 2, 'no input "z"'),
        (["--precision", "f8"], 2, "choose from"),
        (["--base", "isorun"], 2, "--base-json"),
    ],
)
def test_bad_usage_says_what_to_do(space, options, code, words):
    outcome = bench(space, space.case("copy"), *options)
    assert outcome.code == code
    assert words in outcome.err


@pytest.mark.long
@pytest.mark.parametrize("engine", ["openvino", "tvm", "iree", "torch", "torch-eager"])
def test_an_adapter_drives_its_real_package(space, engine):
    if importlib.util.find_spec(engine.split("-")[0]) is None:
        pytest.skip("the package is not installed")
    (space.folder / "product.py").write_text("import torch\ndef build(name): return torch.nn.Linear(64, 32)\n")
    outcome = bench(space, product_model(space), "--dim", "n=5", "--vs", engine, "--torch", "product.py")
    assert outcome.code == 0, outcome.out + outcome.err
    assert by_engine(outcome)[engine]["runs"][0]["calls"] >= 4
