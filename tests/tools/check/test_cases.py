"""How cases are found, read and compared, and the engines that ship."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

FLOORED = """g (float[8] x) => (float[8] y) <float three = {3}> {
    a = Neg(x)  b = Add(a, three)  c = Mul(b, three)  d = Floor(c)  e = Sqrt(d)  f = Exp(a)  y = Add(e, f)
}"""


def pair(space, name, got, want, **settings):
    """A case on which the mock, which echoes its input, gives `got`."""
    folder = space.case(name, inputs=[got], outputs=[want])
    if settings:
        (folder / "data.json").write_text(json.dumps(settings))


def test_tolerances(space):
    f, i = (lambda *values: np.array(values, np.float32)), (lambda *values: np.array(values, np.int64))
    pair(space, "good_relative", f(1000.9), f(1000))
    pair(space, "bad_relative", f(1001.1), f(1000))
    pair(space, "good_absolute", f(9e-6), f(0))
    pair(space, "good_specials", f(np.nan, np.inf, -0.0), f(np.nan, np.inf, 0))
    pair(space, "bad_nan", f(np.nan), f(1))
    pair(space, "bad_infinity", f(-np.inf), f(np.inf))
    pair(space, "bad_large_for_infinity", f(3e38), f(np.inf))
    pair(space, "bad_integer", i(2**62 + 1), i(2**62))
    pair(space, "good_steps", i(-3), i(5), atol=8)
    pair(space, "bad_steps", i(-4), i(5), atol=8)
    pair(space, "bad_bool", np.array([True]), np.array([False]), atol=8)
    pair(space, "good_mean", f(0.3, 0), f(0, 0), atol=0.4, mean_atol=0.2)
    pair(space, "bad_mean", f(0.3, 0.3), f(0, 0), atol=0.4, mean_atol=0.2)
    pair(space, "good_last_axis", f([0, 1], [0, 1]), f([0, 0], [0, 0]), outputs={"0": {"atol": [0.1, 2]}})
    pair(space, "bad_last_axis", f([0, 1], [1, 0]), f([0, 0], [0, 0]), atol=5, outputs={"0": {"atol": [0.1, 2]}})
    pair(space, "good_empty", f(), f())
    pair(space, "good_strings", np.array(["é", ""], object), np.array(["é", ""], object))
    pair(space, "bad_strings", np.array(["a", "b"], object), np.array(["a", "c"], object))
    pair(space, "node/bad_at_onnx_tolerance", f(9e-6), f(0))
    results = space.check(paths=["suite", "node"]).report["results"]
    assert len(results) == 19
    for result in results:
        assert result.get("stage") == ("numeric" if "/bad" in result["case"] else None), result


@pytest.mark.parametrize("text", ['{"atol": "0,1"}', '{"atol": -1}', '{"outputs": {"y": {}}}', "[1]", '{"atol": 1,}'])
def test_bad_settings_name_their_file(space, text):
    (space.case("fine") / "data.json").write_text(text)
    outcome = space.check()
    assert outcome.code == 2
    assert "suite/fine/data.json: " in outcome.err


def test_an_unknown_precision_is_bad_usage_and_no_failed_case(space):
    space.case("fine")
    outcome = space.check("--precision", "f8")
    assert outcome.code == 2
    assert "--precision f8: choose from" in outcome.err


def test_a_damaged_data_file_fails_only_its_case(space):
    space.cases("fine", "damaged")
    (space.folder / "suite/damaged/test_data_set_0/output_0.pb").write_bytes(b"\x0a\x7f")
    outcome = space.check()
    assert outcome.statuses() == {"damaged": "fail", "fine": "pass"}
    assert "output_0.pb" in outcome.result("damaged")["message"]


def test_filters_by_name_operator_and_tag(space):
    space.cases("one", "two")
    space.case("other/neg", "g (double[2,3] x) => (double[2,3] y) { y = Neg(x) }")
    (space.folder / "suite/two/data.json").write_text('{"tags": ["slow"]}')
    for options, names in [
        (["--filter", "tw,ne?"], ["other/neg", "suite/two"]),
        (["--exclude", "suite/*"], ["other/neg"]),
        (["--op", "Neg"], ["other/neg"]),
        (["--tag", "slow,f64"], ["other/neg", "suite/two"]),
        (["--tag", "suite", "--filter", "ne"], ["suite/one"]),
    ]:
        assert [result["case"] for result in space.check(*options, paths=["."]).report["results"]] == names


def test_cases_of_one_name_are_told_apart(space):
    space.cases("a/suite/same", "b/suite/same")
    results = space.check(paths=["a", "b", "a/suite/same/"]).report["results"]
    assert [result["case"] for result in results] == ["a/suite/same", "b/suite/same"]


def test_sequences_and_optionals_reach_isorun_and_onnx_runtime(space):
    items = [np.ones((2, 1), np.float32), np.zeros((0, 3), np.float32)]
    graph = "g (seq(float[N,M]) s) => (seq(float[N,M]) t) { t = Identity(s) }"
    space.case("sequence", graph, [numpy_helper.from_list(items)], [numpy_helper.from_list(items)])
    space.case("swapped", graph, [numpy_helper.from_list(items)], [numpy_helper.from_list(items[::-1])])
    graph = "g (optional(float[2,1]) o) => (bool b) { b = OptionalHasElement(o) }"
    space.case("absent", graph, [onnx.OptionalProto()], [np.array(False)])
    space.case("present", graph, [numpy_helper.from_optional(items[0])], [np.array(True)])
    outcome = space.check(devices="vm,onnxruntime")
    for column in 0, 1:
        assert outcome.statuses(column) == {"absent": "pass", "present": "pass", "sequence": "pass", "swapped": "fail"}
        assert '"t[0]" is f32[2,1] and should be f32[0,3]' in outcome.result("swapped", column)["message"]


def test_narrow_types_reach_isorun_and_onnx_runtime(space):
    wide = np.array([-8, 7, -1], np.float32)
    narrow = onnx.helper.make_tensor("", onnx.TensorProto.INT4, [3], [-8, 7, -1])
    space.case("narrowing", "g (float[3] x) => (int4[3] y) { y = Cast<to=22>(x) }", [wide], [narrow])
    space.case("widening", "g (int4[3] x) => (float[3] y) { y = Cast<to=1>(x) }", [narrow], [wide])
    outcome = space.check(devices="vm,onnxruntime")
    assert outcome.code == 0, outcome.out


def test_auto_is_a_real_device_that_the_results_name(space):
    space.case("fine")
    outcome = space.check(devices="auto")
    assert outcome.code == 0, outcome.err
    identity = outcome.report["columns"][0]["identity"]
    assert not identity["software"]
    assert identity["name"] in outcome.out


def test_iree_is_an_engine(space):
    pytest.importorskip("iree.compiler")
    x = np.array([200, 3], np.uint8)
    space.case("add", "g (uint8[2] x) => (uint8[2] y) { y = Add(x, x) }", [x], [x + x])
    assert space.check(devices="iree/cpu").statuses() == {"add": "pass"}


def test_modes_change_what_the_engine_is_given(space):
    space.case("fine")
    # The input is not of the declared size, which matters only while that size is declared.
    x = np.ones(3, np.float32)
    space.case("resized", "g (float[2] x) => (float[N] y) { y = Neg(x) }", [x], [-x])
    outcome = space.check("--mode", "plain,constants,symbolic", devices="vm")
    assert [column["label"] for column in outcome.report["columns"]] == ["vm", "vm [constants]", "vm [symbolic]"]
    assert [outcome.result("resized", column)["status"] for column in range(3)] == ["fail", "pass", "pass"]
    assert {outcome.result("fine", column)["status"] for column in range(3)} == {"pass"}


def test_a_refusal_must_have_the_expected_words(space):
    for name, pattern in ("import_error", "NO SUCH (op|x)"), ("import_error_2", "other"), ("fine", "."), ("crash", "."):
        (space.case(name) / "expect.txt").write_text(pattern + "\n")
    assert space.check().statuses() == {
        "import_error": "pass",
        "import_error_2": "fail",
        "fine": "fail",
        "crash": "fail",
    }


def test_a_bare_model_is_checked_against_a_reference(space):
    model = space.case("bare", FLOORED, [], []) / "model.onnx"
    results = space.check(devices="vm,mock/miscompiling", paths=[model]).report["results"]
    assert [(result["status"], result["reference"]) for result in results] == [
        ("pass", "onnxruntime"),
        ("fail", "onnxruntime"),
    ]
    space.environment["ISORUN_PYTHON"] = "false"
    outcome = space.check(devices="cpu", paths=[model])
    assert outcome.code == 0
    assert outcome.report["results"][0]["reference"] == "vm"
    assert "consistency only" in outcome.out


def test_a_reference_that_fails_proves_nothing(space):
    space.case("import_error", outputs=[])
    outcome = space.check("--reference", "mock", devices="vm")
    assert (outcome.code, outcome.statuses()) == (1, {"import_error": "skip"})


@pytest.mark.parametrize(("device", "operators"), [("miscompiling", ["Floor"]), ("misfusing", ["Mul", "Floor"])])
def test_localize_writes_the_first_departing_node_as_a_case_that_fails(space, device, operators):
    x = np.linspace(0.1, 0.9, 8, dtype=np.float32)
    space.case("deep", FLOORED, [x], [np.sqrt(np.floor((3 - x) * 3)) + np.exp(-x)])
    outcome = space.check("--localize", "--reruns", 0, devices=f"mock/{device}")
    assert 'node "d" (Floor) is the first to depart from onnxruntime' in outcome.out
    (small,) = (space.folder / "localized").iterdir()
    onnx.checker.check_model(small / "model.onnx")
    assert [node.op_type for node in onnx.load(small / "model.onnx").graph.node] == operators
    stored = numpy_helper.to_array(onnx.load_tensor(small / "test_data_set_0/input_0.pb"))
    np.testing.assert_allclose(stored, (3 - x) * (3 if device == "miscompiling" else 1))
    results = space.check("--reruns", 0, devices=f"vm,mock/{device}", paths=[small]).report["results"]
    assert [result["status"] for result in results] == ["pass", "fail"]


def test_reproducible_fails_the_device_whose_bits_differ_within_the_tolerance(space):
    x = np.linspace(0.1, 0.9, 8, dtype=np.float32)
    graph = "g (float[8] x) => (float[8] y) { a = Neg(x)  b = Floor(a)  y = Add(b, x) }"
    (space.case("deep", graph, [x], [x - 1]) / "data.json").write_text('{"atol": 2}')
    assert space.check(devices="cpu,mock/mispromising").code == 0
    outcome = space.check("--reproducible", "--localize", devices="cpu,vm,mock/mispromising")
    assert [outcome.statuses(column)["deep"] for column in range(3)] == ["pass", "pass", "fail"]
    assert "the bits differ from those of cpu" in outcome.result("deep", 2)["message"]
    assert 'node "b" (Floor) is the first to depart from cpu' in outcome.out
    first, second, third = re.findall(r"digest (\w+) of 1 case", outcome.out)
    assert first == second != third


def test_a_launcher_runs_modules_in_isorun_rt_with_no_file_of_the_case(space):
    space.case("fine")
    space.case("unknown", "g (float[2,3] x) => (float[2,3] y) { y = Frobnicate(x) }")
    launcher = f"""sh -c 'echo "$@" > {space.folder}/launched; cd /; exec "$@"' sh"""
    outcome = space.check("--launcher", launcher, devices="cpu,vm")
    assert (space.folder / "launched").read_text().endswith("/isorun-rt worker\n")
    for column in 0, 1:
        assert outcome.statuses(column) == {"fine": "pass", "unknown": "fail"}
        assert outcome.result("unknown", column)["stage"] == "import"
    assert space.check("--launcher", "false", devices="cpu").code == 3
