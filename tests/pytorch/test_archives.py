"""Archives of torch.export, read with no PyTorch. make_cases.py wrote those in cases/."""

import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from folders import BUILD, COMMAND

import isorun
from isorun import _native
from isorun._model import set_state

CASES = Path(__file__).parent / "cases"
RELEASE = CASES / "torch_2_16"
GRAPH = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"
IMAGE = np.random.default_rng(0).standard_normal((2, 3, 8, 8), np.float32)


def model(name):
    return RELEASE / name / "model.pt2"


def command(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True)


def logits(source, **settings):
    return isorun.InferenceSession(source, **settings).run(["logits"], {"image": IMAGE})[0]


@pytest.fixture
def edited(tmp_path):
    """Copies an archive, with its entries, by their paths, passed to `edit` first. JSON is parsed for it."""

    def write(edit, name="classifier", compression=zipfile.ZIP_STORED):
        with zipfile.ZipFile(model(name)) as archive:
            entries = {path.partition("/")[2]: archive.read(path) for path in archive.namelist()}
        entries |= {path: json.loads(data) for path, data in entries.items() if path.endswith(".json")}
        edit(entries)
        with zipfile.ZipFile(tmp_path / "edited.pt2", "w", compression) as archive:
            for path, data in entries.items():
                archive.writestr(f"renamed/{path}", data if isinstance(data, bytes) else json.dumps(data))
        return tmp_path / "edited.pt2"

    return write


def nodes_of(entries):
    return entries[GRAPH]["graph_module"]["graph"]["nodes"]


def test_the_cases_match_eager_pytorch():
    result = command("check", CASES, "-d", "cpu,vm")
    assert result.returncode == 0, result.stdout
    assert f"{2 * len(list(CASES.glob('*/*')))} results" in result.stdout


def test_ports_are_named_as_the_module_names_them():
    session = isorun.InferenceSession(model("classifier"))
    (image,) = session.get_inputs()
    assert (image.name, image.shape[1]) == ("image", 3)
    outputs = [(output.name, output.shape) for output in session.get_outputs()]
    assert outputs == [("logits", [image.shape[0], 5]), ("features", [image.shape[0], 16])]


def test_the_commands_take_an_archive(tmp_path):
    np.save(tmp_path / "image.npy", IMAGE)
    upper = tmp_path / "MODEL.PT2"
    upper.write_bytes(model("classifier").read_bytes())
    module, weights = tmp_path / "m.isorun", tmp_path / "m.safetensors"
    assert command("compile", upper, "-o", module, "--weights-out", weights, "--shape", "image=2x3x8x8").returncode == 0
    np.testing.assert_allclose(logits(module, weights=weights), logits(upper), rtol=1e-5, atol=1e-6)
    assert "logits" in command("run", upper, "-i", f"image={tmp_path / 'image.npy'}").stdout


def test_weights_are_replaced_through_the_cache():
    plain = logits(model("classifier"))
    for _ in range(2):
        for bias in np.zeros(5, np.float32), np.arange(5, dtype=np.float32):
            given = {"head.bias": bias, "head.weight": np.zeros((5, 16), np.float32)}
            np.testing.assert_array_equal(logits(model("classifier"), weights=given), [bias, bias])
    np.testing.assert_array_equal(logits(model("classifier")), plain)


@pytest.mark.parametrize("name", ["state", "state_core"])
@pytest.mark.parametrize("weights", [None, {}])
def test_a_changed_buffer_is_a_variable(name, weights):
    session = isorun.InferenceSession(model(name), weights=weights)
    sums = [session.run(None, {"x": np.full(4, value, np.float32)})[0][0] for value in (1, 2, 4, 8)]
    session.reset()
    assert [*sums, session.run(None, {"x": np.ones(4, np.float32)})[0][0]] == [1, 3, 7, 14, 1]


@pytest.mark.parametrize(
    ("x", "pairs", "message"),
    [
        (9, 6, r"exported for sizes with .*% 4"),
        (8, 7, r'input "pairs" is 7, .* for 6'),
        (8, 18, "at most"),
        (8, 4, "at least"),
    ],
)
def test_sizes_that_tracing_ruled_out_are_refused(x, pairs, message):
    session = isorun.InferenceSession(model("guarded"))
    with pytest.raises(isorun.InvalidArgument, match=message):
        session.run(None, {"x": np.ones(x, np.float32), "pairs": np.ones(pairs, np.float32)})


def test_a_recompressed_archive_and_a_later_minor_schema_are_read(edited):
    path = edited(lambda entries: entries[GRAPH]["schema_version"].update(minor=99), compression=zipfile.ZIP_DEFLATED)
    np.testing.assert_array_equal(logits(path), logits(model("classifier")))


def test_every_unsupported_operator_is_listed_with_its_line(edited):
    def edit(entries):
        nodes_of(entries)[0]["target"] = "torch.ops.mine.first.default"
        nodes_of(entries)[-1]["target"] = "torch.ops.aten.second.out"

    lines = (
        r"2 unsupported operators:\n  aten.second.out at make_cases.py:\d+\n  mine.first.default at make_cases.py:\d+"
    )
    with pytest.raises(isorun.InvalidArgument, match=lines):
        isorun.InferenceSession(edited(edit))


def test_a_pickled_weight_is_refused_and_not_loaded(edited, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "loaded",)

    def edit(entries):
        payload = entries[WEIGHTS]["config"]["head.weight"]
        payload["use_pickle"] = True
        entries[f"data/weights/{payload['path_name']}"] = pickle.dumps(Touch())

    with pytest.raises(isorun.InvalidArgument, match=r'"head\.weight" is pickled'):
        isorun.InferenceSession(edited(edit))
    assert not (tmp_path / "loaded").exists()


def head_file(entries):
    return f"data/weights/{entries[WEIGHTS]['config']['head.weight']['path_name']}"


EDITS = {
    r"version 9\.\d+ of torch.export's schema.*upgrade isorun": lambda e: e[GRAPH]["schema_version"].update(major=9),
    "export it with a newer PyTorch": lambda e: e[GRAPH]["schema_version"].update(major=7),
    "version 1 of the .pt2 archive": lambda e: e.update({"archive_version": b"1"}),
    "the graph is damaged": lambda e: e.update({GRAPH: json.dumps(e[GRAPH]).encode()[:-50]}),
    "the graph is damaged.*'inputs'": lambda e: nodes_of(e)[0].pop("inputs"),
    "is not defined": lambda e: nodes_of(e).reverse(),
    'argument "novelty" is not supported': lambda e: nodes_of(e)[0]["inputs"].append(
        {"name": "novelty", "arg": {"as_int": 1}}
    ),
    "cannot check: novel": lambda e: e[GRAPH]["guards_code"].append("novel(3)"),
    'it has no "data/weights/weight_': lambda e: e.pop(head_file(e)),
    '"head.weight": its file, of 8 bytes, is too short': lambda e: e.update({head_file(e): bytes(8)}),
    "on the meta device": lambda e: e.update({head_file(e): b""}),
    "its weights are pickled": lambda e: e.update({"data/weights/model.pt": b""}),
    r"several programs \(model, other\)": lambda e: e.update({"models/other.json": e[GRAPH]}),
    "pickled PyTorch checkpoint": lambda e: e.update({"data.pkl": e.pop(GRAPH)}),
    "AOTInductor": lambda e: e.update({"data/aotinductor/model/code.so": e.pop(GRAPH)}),
}


@pytest.mark.parametrize("message", EDITS)
def test_an_archive_that_cannot_be_read_says_why(edited, message):
    with pytest.raises(isorun.InvalidArgument, match=f"edited.pt2: .*{message}"):
        isorun.InferenceSession(edited(EDITS[message]))


@pytest.mark.parametrize("operator", ["pdist", "prelu", "rand_like"])
def test_an_operator_on_floats_refuses_to_give_bools(edited, operator):
    def edit(entries):
        first = nodes_of(entries)[0]
        image = first["inputs"][0]["arg"]
        first |= {
            "target": f"torch.ops.aten.{operator}.default",
            "inputs": [{"name": n, "arg": image} for n in ("self", "weight")],
        }
        entries[GRAPH]["graph_module"]["graph"]["tensor_values"][first["name"]]["dtype"] = 12

    with pytest.raises(isorun.InvalidArgument, match="must hold floats, not bool"):
        isorun.InferenceSession(edited(edit, "views"))


def test_damage_to_the_file_is_found():
    whole = model("classifier").read_bytes()
    with pytest.raises(isorun.InvalidArgument, match="truncated"):
        isorun.InferenceSession(whole[: len(whole) // 2])
    with zipfile.ZipFile(model("classifier")) as archive:
        weight = archive.read("model/data/weights/weight_0")
    with pytest.raises(isorun.InvalidArgument, match='weight_0": it fails its checksum'):
        isorun.InferenceSession(whole.replace(weight, weight[::-1]))


def test_a_graph_without_its_weights_is_refused():
    with zipfile.ZipFile(model("classifier")) as archive, pytest.raises(isorun.InvalidArgument, match=r"use the \.pt2"):
        isorun.InferenceSession(archive.read(f"model/{GRAPH}"))


def test_a_module_from_a_graph_has_no_weights_of_its_own():
    with zipfile.ZipFile(model("state")) as archive:
        graph = _native.Model.from_bytes(archive.read(f"model/{GRAPH}"))
    options = _native.Options()
    set_state(options, None, {"rows": np.zeros((3, 4), np.float32), "count": np.zeros(1, np.int64)})
    with pytest.raises(isorun.InvalidArgument, match="2 of them are not given"):
        isorun.InferenceSession(isorun.Module(graph.compile(["cpu"], options)))


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("m.ort", b"\x14\0\0\0ORTM" + bytes(40), "ONNX Runtime's own .ort format"),
        ("m.onnx", b"\x1c\0\0\0ET12" + bytes(40), "ExecuTorch"),
        ("m.bin", (2).to_bytes(8, "little") + b"{}", "safetensors"),
        ("m.pth", pickle.dumps({}, 2), "a pickle"),
        ("M.MLMODEL", b"\x08\x04\x12\x00", "Core ML"),
        ("m.Pt2", bytes(64), "does not start as one"),
    ],
)
def test_a_file_of_another_kind_is_named(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(isorun.InvalidArgument, match=message):
        isorun.InferenceSession(tmp_path / name)


def test_importing_isorun_does_not_import_torch_and_still_registers_the_backend(tmp_path):
    (folder := tmp_path / "torch/_dynamo/backends").mkdir(parents=True)
    for package in folder, *folder.parents[:2]:
        (package / "__init__.py").touch()
    (folder / "registry.py").write_text("_BACKENDS = {}")
    load = "from torch._dynamo.backends import registry"
    show = "print(registry._BACKENDS['isorun'].value)"
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{BUILD / 'python'}"}
    for code in (
        f"import sys, isorun; assert 'torch' not in sys.modules; {load}; {show}",
        f"{load}; import isorun; {show}",
    ):
        printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        assert printed == "isorun._torch_backend:compile_graph\n"
