import copy
import json
import multiprocessing
import operator
import pickle
from concurrent.futures import ProcessPoolExecutor
from types import MappingProxyType

import numpy as np
import onnx
import onnxruntime
import pytest

import isorun

X = np.float32([[1, 2], [3, 4]])


def sent(value):
    return pickle.loads(pickle.dumps(value))


def answer(session):
    return session.run(None, {"x": X})[0].tolist()


@pytest.fixture
def scaling(parse, tmp_path):
    model = parse("g (float[n, 2] x) => (float[n, 2] y) { y = Mul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2, 3]), "w"))
    onnx.save(model, tmp_path / "scaling.onnx")
    return tmp_path / "scaling.onnx"


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_session_runs_in_other_processes(square, method):
    sessions = [isorun.InferenceSession(square), isorun.InferenceSession(isorun.compile(square))]
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        outputs = list(pool.map(operator.methodcaller("run", None, {"x": X}), sessions, timeout=120))
    np.testing.assert_array_equal(outputs, [[X * X]] * 2)


def test_a_module_needs_no_file_or_compiler(square, device):
    module = isorun.compile(square, [device])
    square.unlink()
    received = sent(sent(module))
    assert answer(isorun.InferenceSession(received, device=device)) == (X * X).tolist()
    with pytest.raises(isorun.InvalidArgument, match="this is a compiled module"):
        isorun.compile(received)


def test_a_module_without_weights_is_sent_without_them(scaling):
    module = sent(isorun.compile(scaling, embed_weights=False))
    assert answer(isorun.InferenceSession(module, weights={"w": np.float32([1, 0])})) == [[1, 0], [3, 0]]
    with pytest.raises(isorun.InvalidArgument, match="weight"):
        isorun.InferenceSession(module)


@pytest.mark.parametrize("package", [isorun, onnxruntime])
def test_a_session_keeps_its_options_and_attributes(square, package):
    options, dims = package.SessionOptions(), {"n": 2}
    options.intra_op_num_threads = 1
    session = isorun.InferenceSession(square, options, device="vm", dims=MappingProxyType(dims))
    dims["n"], session.label = 3, "mine"
    for other in sent(session), copy.deepcopy(session):
        assert (other.device, other.get_inputs()[0].shape, other.label) == ("vm:0", [2, 2], "mine")
        assert other.get_session_options().intra_op_num_threads == 1
        assert answer(other) == (X * X).tolist()


@pytest.mark.parametrize("replaced", [False, True])
def test_the_receiver_needs_none_of_the_files(scaling, square, tmp_path, replaced):
    np.savez(weights := tmp_path / "weights.npz", w=np.float32([10, 100]))
    pickled = pickle.dumps(isorun.InferenceSession(scaling, weights=weights))
    scaling.unlink(), weights.unlink()
    if replaced:
        square.rename(scaling)
        np.savez(weights, w=np.float32([0, 0]))
    assert answer(sent(pickle.loads(pickled))) == [[10, 200], [30, 400]]


@pytest.fixture
def external(scaling):
    """The file of external data that `scaling` now has."""
    (scaling.parent / "parts").mkdir()
    onnx.save(onnx.load(scaling), scaling, save_as_external_data=True, location="parts/data", size_threshold=0)
    return scaling.parent / "parts/data"


def test_the_same_files_bring_their_cached_module(scaling, external, tmp_path):
    pickled = pickle.dumps(isorun.InferenceSession(scaling))
    entries = {path: path.stat().st_ino for path in (tmp_path / "cache").iterdir()}
    received = pickle.loads(pickled)
    assert answer(received) == [[2, 6], [6, 12]]
    assert entries and {path: path.stat().st_ino for path in (tmp_path / "cache").iterdir()} == entries
    assert received._native.source_files() == [bytes(scaling), bytes(external)]


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("receiver", ["other data", "no data", "no model"])
def test_external_data_is_sent(scaling, external, receiver, is_cached, monkeypatch):
    monkeypatch.chdir(scaling.parent)
    sessions = [isorun.InferenceSession(scaling.name) for _ in range(1 + is_cached)]
    pickled = pickle.dumps(sessions[-1])
    (scaling if receiver == "no model" else external).unlink()
    if receiver == "other data":
        external.write_bytes(np.float32([7, 7]).tobytes())
    assert answer(sent(pickle.loads(pickled))) == [[2, 6], [6, 12]]


@pytest.mark.parametrize("is_there", [False, True])
def test_a_checkpoint_folder_is_sent(tmp_path, is_there):
    layer = {f"self_attn.{x}_proj": (32, 32) for x in "qkvo"} | {
        f"mlp.{x}_proj": (32, 32) for x in ("gate", "up", "down")
    }
    layer |= {"input_layernorm": (32,), "post_attention_layernorm": (32,)}
    shapes = {"embed_tokens": (8, 32), "norm": (32,)} | {f"layers.0.{name}": shape for name, shape in layer.items()}
    header, data, random = {}, b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        start, data = len(data), data + random.standard_normal(shape, np.float32).tobytes()
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    sizes = {
        "vocab_size": 8,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    folder, text = tmp_path / "llama", json.dumps(header).encode().ljust(4088)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "tie_word_embeddings": True, **sizes}))
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    session, feed = isorun.InferenceSession(folder), {"input_ids": np.array([[1, 2, 3]])}
    pickled, expected = pickle.dumps(session), session.run(None, feed)
    if not is_there:
        (folder / "model.safetensors").unlink()
    np.testing.assert_array_equal(sent(pickle.loads(pickled)).run(None, feed), expected)


def test_changed_external_data_is_refused(scaling, external):
    session = isorun.InferenceSession(scaling)
    external.with_name("new").write_bytes(np.float32([7, 7]).tobytes())
    external.with_name("new").rename(external)
    for use in pickle.dumps, isorun.InferenceSession.set_providers:
        with pytest.raises(isorun.InvalidArgument, match="parts/data: the file is gone, or has changed since"):
            use(session)


def test_later_changes_to_a_model_never_reach_the_copy(scaling, square):
    model = onnx.load(scaling)
    from_message, from_file = isorun.InferenceSession(model), isorun.InferenceSession(scaling)
    model.graph.node[0].op_type = "Add"
    assert answer(sent(from_message)) == [[2, 6], [6, 12]]
    square.rename(scaling)
    with pytest.raises(isorun.InvalidArgument, match="has changed since"):
        pickle.dumps(from_file)


def test_weights_given_as_tensors_are_refused(scaling):
    with pytest.raises(isorun.InvalidArgument, match="give them as a file"):
        pickle.dumps(isorun.InferenceSession(scaling, weights={"w": np.float32([1, 0])}))


def test_a_clone_keeps_its_seed_and_starts_afresh(parse):
    model = parse("g (float[2, 2] x) => (float[2, 2] y) { y = RandomUniformLike(x) }")
    session = isorun.InferenceSession(model, seed=1)
    clone = session.clone(seed=2)
    first = [answer(session), answer(clone)]
    assert first[0] != first[1]
    assert [answer(sent(session)), answer(sent(clone))] == first


def test_a_session_keeps_its_entry_point():
    entries = [
        f"func.func public @{name}(%x: tensor<2x2xf32>) -> tensor<2x2xf32> "
        f"{{ %y = stablehlo.{operation} %x, %x : tensor<2x2xf32> return %y : tensor<2x2xf32> }}"
        for name, operation in [("main", "add"), ("square", "multiply")]
    ]
    session = sent(isorun.InferenceSession(f"module {{ {' '.join(entries)} }}".encode()).for_entry("square"))
    np.testing.assert_array_equal(session.run(None, {session.get_inputs()[0].name: X})[0], X * X)


def test_a_tensor_arrives_on_the_host(square, device):
    y = sent(isorun.InferenceSession(square, device=device).run_on_device(None, {"x": X})[0])
    assert (y.device, y.numpy().tolist()) == ("cpu", (X * X).tolist())
