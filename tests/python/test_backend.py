import json
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnx
import pytest
from folders import COMMAND
from node_tests import node_tests
from numpy.testing import assert_array_equal
from onnx import helper

import isorun

SUITES = {"node": "OnnxBackendNodeModelTest", "simple": "OnnxBackendSimpleModelTest"}
X = np.array([[1, 2], [3, 4]], np.float32)


def test_takes_inputs_by_place_or_name(square):
    for inputs in [X, [X], {"x": X}]:
        assert_array_equal(isorun.backend.run_model(onnx.load(square), inputs)[0], X**2)


def test_runs_a_node_whose_inputs_repeat_or_are_left_out():
    (y,) = isorun.backend.run_node(helper.make_node("Mul", ["x", "x"], ["y"]), [X, X])
    assert_array_equal(y, X**2, strict=True)
    (y,) = isorun.backend.run_node(helper.make_node("Clip", ["x", "", "max"], ["y"]), [X, np.float32(2)])
    assert y.tolist() == [[1, 2], [2, 2]]
    with pytest.raises(isorun.InvalidArgument, match="1 inputs are given"):
        isorun.backend.run_node(helper.make_node("Add", ["a", "b"], ["y"]), [X])


def test_runs_a_node_of_an_older_opset_or_another_domain():
    (y,) = isorun.backend.run_node(helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0]), [X], opset_version=11)
    assert y.shape == (1, 2, 2)
    (y,) = isorun.backend.run_node(helper.make_node("Binarizer", ["x"], ["y"], domain="ai.onnx.ml", threshold=2.0), X)
    assert y.tolist() == [[0, 0], [1, 1]]


def test_runs_a_node_on_sequences_and_strings():
    (items,) = isorun.backend.run_node(helper.make_node("SequenceInsert", ["s", "x"], ["t"]), [[X, X[:1]], X.T])
    assert [item.tolist() for item in items] == [X.tolist(), X[:1].tolist(), X.T.tolist()]
    (text,) = isorun.backend.run_node(helper.make_node("StringConcat", ["a", "b"], ["c"]), [np.array(["ab"])] * 2)
    assert text.tolist() == ["abab"]


@pytest.fixture(scope="module")
def runner_cases():
    from onnx.backend.test import BackendTest

    class Runner(BackendTest):
        @classmethod
        def assert_similar_outputs(cls, ref_outputs, outputs, *arguments, **keywords):
            # The runner walks each item of a sequence as if it were a list, so no output passes where it expects an
            # item of rank 0, as in test_loop16_seq_none. That item gets the runner's comparison of tensors.
            if isinstance(ref_outputs, np.ndarray) and ref_outputs.ndim == 0:
                ref_outputs, outputs = [ref_outputs], [outputs]
            super().assert_similar_outputs(ref_outputs, outputs, *arguments, **keywords)

    return Runner(isorun.backend).test_cases


@pytest.mark.long
@pytest.mark.parametrize("suite", SUITES)
def test_onnxs_runner_passes_the_cases_that_check_passes(runner_cases, suite, monkeypatch):
    monkeypatch.setenv("ISORUN_DEVICE", "cpu")
    cases = node_tests() if suite == "node" else Path(onnx.__file__).parent / "backend/test/data" / suite
    command = [COMMAND, "check", cases, "--json", "-"]
    results = json.loads(subprocess.run(command, capture_output=True, timeout=1800).stdout)["results"]
    checked = {result["case"].removeprefix(f"{suite}/"): result["status"] == "pass" for result in results}

    def passes(case):
        result = unittest.TestResult()
        runner_cases[SUITES[suite]](f"{case}_cpu").run(result)
        return result.wasSuccessful() and not result.skipped

    assert {folder.name: passes(folder.name) for folder in cases.glob("test_*")} == checked
