"""LiteRT files in the commands and in Python: entry points, state, and files that must be refused."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from flatbuffers import flexbuffers
from folders import COMMAND
from litert_cases import (
    Data,
    accumulator,
    blocks,
    call_once,
    control_flow,
    initializer,
    open_sizes,
    products,
    recurrent,
)
from litert_models import Graph, Node, constant, describe, given, open_litert, result, run_litert, serialize, table

import isorun

X = np.float32([1, 2, 3])


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ISORUN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("ISORUN_PYTHON", sys.executable)


@pytest.fixture
def save(tmp_path):
    def write(model):
        path = tmp_path / "model.tflite"
        path.write_bytes(model if isinstance(model, bytes) else serialize(model))
        return path

    return write


def command(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, env=os.environ, timeout=120)


def sum_of_two():
    return describe(Graph([Node("ADD", [given(X, name="x"), constant(X)], [result(name="sum")])]))


def with_signatures():
    doubled = result(shape=(3,))
    x = given(X)
    store = initializer(doubled, call_once(2), Node("ADD", [x, x], [doubled]))
    store.outputs = [doubled]
    graphs = accumulator(given(X, name="x"), call_once(2)), store, initializer(constant(np.float32([10, 20, 30])))
    return describe(*graphs, signatures={"add": 0, "store": 1})


def test_signatures_share_variables_until_they_are_reset(save):
    session = isorun.InferenceSession(save(with_signatures()))
    assert session.entry_names == ["main", "add", "store"]
    assert session.run(None, {"x": X})[0].tolist() == [11, 22, 33]
    assert session.for_entry("add").run(["out0"], {"in0": X})[0].tolist() == [12, 24, 36]
    session.for_entry("store").run(None, {"in0": X})
    assert session.run(None, {"x": X})[0].tolist() == [3, 6, 9]
    session.reset()
    assert session.run(None, {"x": X})[0].tolist() == [11, 22, 33]


@pytest.mark.parametrize("name", ["unidirectional_sequence_lstm_float32", "variable_computed_once"])
def test_state_lasts_between_runs_as_in_litert(save, name):
    case = next(case for family in (recurrent, control_flow) for case in family(Data()) if case.name == name)
    path, x = save(describe(*case.graphs)), case.graphs[0].inputs[0].values
    session = isorun.InferenceSession(path)
    for _ in range(2):
        interpreter = open_litert(path.read_bytes())
        for _ in range(3):
            np.testing.assert_allclose(session.run(None, {"t0": x}), run_litert(interpreter, [x]), atol=1e-5)
        session.reset()


def test_a_compiled_module_keeps_the_signatures(save, tmp_path):
    module = tmp_path / "model.isorun"
    assert command("compile", save(with_signatures()), "-t", "vm", "-o", module).returncode == 0
    np.save(tmp_path / "x.npy", X)
    process = command("run", module, "-d", "vm", "--entry", "store", "-i", f"in0={tmp_path}/x.npy", "-o", tmp_path)
    assert process.returncode == 0, process.stderr
    assert np.load(tmp_path / "output_0.npy").tolist() == [2, 4, 6]


def test_open_dimensions_are_named_by_their_place_and_can_be_fixed(save):
    path = save(describe(*next(open_sizes(Data())).graphs))
    assert isorun.InferenceSession(path, device="vm").get_inputs()[0].shape == ["batch", "dim1", "dim2", 3]
    assert isorun.InferenceSession(path, device="vm", dims={"dim1": 9}).get_inputs()[0].shape[1] == 9
    assert "CONV_2D" in json.dumps(json.loads(command("inspect", path, "--json", "-").stdout))


def test_check_takes_litert_as_the_reference_and_as_an_engine(save):
    process = command("check", save(sum_of_two()), "-d", "cpu,litert", "--json", "-")
    assert process.returncode == 0, process.stderr
    results = json.loads(process.stdout)["results"]
    assert [(each["status"], each["reference"]) for each in results] == [("pass", "litert/reference")] * 2


def refusal(path):
    with pytest.raises(isorun.InvalidArgument) as caught:
        isorun.compile(path, targets=["vm"])
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


def test_all_unsupported_operators_are_listed_at_once(save):
    x, y, z = given(X), result(name="y"), result(name="z")
    nodes = [Node("LSH_PROJECTION", [x], [y]), Node("FlexErf", [y], [z]), Node("ABS", [z], [result(name="w")])]
    model = describe(Graph(nodes))
    model.operatorCodes[2].builtinCode = 9000
    assert refusal(save(model)).splitlines()[1:] == [
        '  FlexErf in node "z"',
        '  LSH_PROJECTION in node "y"',
        '  builtin 9000 in node "w"',
    ]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("use_regular_nms", float("nan"), "is not a number"),
        ("y_scale", "ten", "is not a number"),
        ("num_classes", 1e30, "is missing or out of range"),
    ],
)
def test_a_detectors_options_must_be_numbers_that_fit(save, name, value, message):
    options = {"num_classes": 3, "max_detections": 8, "max_classes_per_detection": 1, name: value}
    custom = bytes(flexbuffers.Dumps(options))
    boxes = np.ones((1, 5, 4), np.float32)
    operands = [given(boxes), given(boxes), constant(boxes[0])]
    node = Node("TFLite_Detection_PostProcess", operands, [result() for _ in range(4)], custom)
    assert f"its option {name} {message}" in refusal(save(describe(Graph([node]))))


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("model", {"version": 2}, "version 2 of LiteRT's schema"),
        ("model", {"subgraphs": []}, "no subgraph"),
        ("graph", {"outputs": [7]}, "subgraph 0: it refers to tensor 7 of 3"),
        ("node", {"inputs": [0, -2]}, "subgraph 0: operator 0: it refers to tensor -2 of 3"),
        ("node", {"opcodeIndex": 5}, "operator 0: it has operator code 5 of 1"),
        ("node", {"inputs": [0, 2]}, r'node "sum" \(ADD\): tensor 2 \("sum"\) has no value yet: the graph has a cycle'),
        ("node", {"inputs": [0]}, r"\(ADD\): input 1 is missing"),
        ("node", {"inputs": [0, 1, 1]}, r"\(ADD\): input 2 .* is more than this operator takes"),
        ("node", {"outputs": []}, "it gives 1 outputs, and the file lists 0"),
        ("weights", {"buffer": 9}, "tensor 1: it uses buffer 9 of 2"),
        ("weights", {"shape": [4]}, r"tensor 1: its buffer has 12 bytes, and f32\[4\] takes 16"),
        ("weights", {"shape": [2]}, r"\(ADD\): .*\[3\].*\[2\]"),
        ("weights", {"shape": [2**30] * 3}, "negative or too large"),
        ("weights", {"type": 14}, "the type variant is not supported"),
        ("weights", {"type": 99}, "its type 99 is unknown"),
        ("weights", {"type": 9, "quantization": table("QuantizationParameters", scale=[1, 2])}, "2 scales along axis"),
        ("output", {"type": 2}, 'tensor "sum" is declared as i32, but is f32'),
    ],
)
def test_malformed_files_get_the_place_and_the_cause(save, part, changes, message):
    model = sum_of_two()
    graph = model.subgraphs[0]
    parts = {"model": model, "graph": graph, "node": graph.operators[0]}
    parts |= {"weights": graph.tensors[1], "output": graph.tensors[2]}
    vars(parts[part]).update(changes)
    assert re.search(message, refusal(save(model)))


def test_a_sparse_tensor_with_more_elements_than_its_buffer_is_refused_in_little_memory(save):
    model = sum_of_two()
    shape = [2**14, 2**15]
    levels = [table("DimensionMetadata", denseSize=size) for size in shape]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=levels)
    vars(model.subgraphs[0].tensors[1]).update(shape=shape, sparsity=sparsity)
    limited = ["bash", "-c", 'ulimit -v 2000000 && exec "$@"', "bash", COMMAND, "inspect", save(model)]
    process = subprocess.run(limited, capture_output=True, text=True, timeout=120)
    assert process.returncode == 2
    assert "its sparse indices do not fit" in process.stderr


def test_more_axes_than_dimensions_are_refused_where_they_are_an_input(save):
    node = Node("SUM", [given([X]), given(np.zeros(60000, np.int32))], [result()], table("ReducerOptions"))
    assert "more axes than the 2 dimensions" in refusal(save(describe(Graph([node]))))


def test_a_product_with_its_own_scheme_of_quantisation_is_refused(save):
    options = table("FullyConnectedOptions", quantSpec=[1, 2, 3])
    node = Node("FULLY_CONNECTED", [given([X]), constant([X])], [result()], options)
    assert "quant_spec is not supported" in refusal(save(describe(Graph([node]))))


def test_the_shape_of_a_block_replaces_its_size_and_must_lie_in_one_row(save):
    case = next(blocks(Data()))
    graph = case.graphs[0]
    details = graph.nodes[0].inputs[1].fields["quantization"].details

    def run():
        session = isorun.InferenceSession(serialize(describe(graph)), device="vm")
        return session.run(None, {session.get_inputs()[0].name: graph.inputs[0].values})

    expected = run()
    details.blockSize, details.blockShape = 0, [1, 32]
    np.testing.assert_array_equal(run(), expected)
    details.blockSize, details.blockShape = 32, [2, 16]
    assert "along several axes" in refusal(save(describe(graph)))


@pytest.mark.parametrize(("callee", "message"), [(0, "recursive"), (4, "it refers to subgraph 4 of 1")])
def test_a_subgraph_cannot_call_itself_or_one_that_is_missing(save, callee, message):
    condition = given([True])
    options = table("IfOptions", thenSubgraphIndex=callee, elseSubgraphIndex=callee)
    assert message in refusal(save(describe(Graph([Node("IF", [condition, condition], [result("bool")], options)]))))


def test_a_file_that_is_cut_off_is_refused(save):
    contents = serialize(with_signatures())
    for size in range(8, len(contents) - 8, 23):
        assert "cut off" in refusal(save(contents[:size]))


def test_a_damaged_file_compiles_or_is_refused(save):
    random = np.random.default_rng(1)
    quantized = next(case for case in products(Data()) if case.name == "conv_2d_int8_same")
    refused = 0
    for model in with_signatures(), describe(*quantized.graphs):
        contents = np.frombuffer(serialize(model), np.uint8)
        for _ in range(100):
            damaged = contents.copy()
            damaged[random.integers(8, len(contents), 3)] = random.integers(0, 256, 3)
            try:
                isorun.compile(save(damaged.tobytes()), targets=["vm"])
            except isorun.InvalidArgument:
                refused += 1
    assert 0 < refused < 200
