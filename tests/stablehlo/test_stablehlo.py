"""Runs StableHLO through the isorun command. ISORUN_DEVICE picks the device."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from folders import BUILD

HERE = Path(__file__).parent
DEVICE = os.environ.get("ISORUN_DEVICE", "cpu")


def isorun(*arguments):
    return subprocess.run([BUILD / "bin/isorun", *arguments], capture_output=True, text=True, timeout=900)


def check(folder):
    process = isorun("check", folder, "-d", DEVICE, "--reruns", "0", "--json", "-")
    assert process.returncode in (0, 1), process.stderr
    return {result["case"].split("/")[-1]: result for result in json.loads(process.stdout)["results"]}


def failures(results):
    return {name: result.get("message") for name, result in results.items() if result["status"] != "pass"}


def test_the_self_checking_cases_pass():
    results = check(HERE / "cases")
    assert len(results) == len(list((HERE / "cases").iterdir()))
    assert not failures(results)


@pytest.mark.parametrize(
    ("comparison", "near", "far"),
    [
        ("check.expect_eq %x, %y : T", "1.0", "0x3F800001"),
        ("check.expect_almost_eq %x, %y, tolerance = 0.5 : T", "1.5", "0x7FC00000"),
        ("check.expect_close %x, %y, max_ulp_difference = 1 : T, T", "0x3F7FFFFF", "0x3F800002"),
        ("stablehlo.custom_call @check.expect_close(%x, %y) : (T, T) -> ()", "0x3F800003", "0x3F800004"),
        ("stablehlo.custom_call @check.expect_almost_eq(%x, %y) : (T, T) -> ()", "1.0009", "1.0011"),
    ],
)
def test_a_comparison_fails_just_past_its_tolerance(tmp_path, comparison, near, far):
    for name, value in {"near": near, "far": far}.items():
        text = f"""func.func @main() {{
          %x = stablehlo.constant dense<[0.0, 1.0]> : T
          %y = stablehlo.constant dense<[-0.0, {value}]> : T
          {comparison}
          return
        }}"""
        (tmp_path / f"{name}.mlir").write_text(text.replace("T", "tensor<2xf32>"))
    results = check(tmp_path)
    assert list(failures(results)) == ["far.mlir"]
    assert results["far.mlir"]["stage"] == "numeric"
    assert "line 4" in results["far.mlir"]["message"]
    assert "the first is at [1]" in results["far.mlir"]["message"]


def test_a_shape_assertion_that_fails_shows_its_sizes(tmp_path):
    text = (HERE / "cases/custom_calls.mlir").read_text()
    (tmp_path / "m.mlir").write_text(text[text.index("func.func @a_shape_assertion") :].replace("[3]", "[2]"))
    assert "in { }, 2 is too few" in failures(check(tmp_path))["m.mlir"]


def test_an_attribute_that_nothing_reads_is_refused_unless_it_has_a_dialect(tmp_path):
    def compile_with(attribute):
        (tmp_path / "m.mlir").write_text(f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
            %y = "stablehlo.negate"(%x) {{{attribute} = 2 : i64}} : (tensor<2xf32>) -> tensor<2xf32>
            return %y : tensor<2xf32> }}""")
        return isorun("compile", tmp_path / "m.mlir", "-o", tmp_path / "m.isorun").stderr

    assert "attribute times is unknown" in compile_with("times")
    assert "error" not in compile_with("mhlo.times")


def test_the_layout_that_tensorflow_notes_on_a_transpose_changes_no_element(tmp_path):
    (tmp_path / "m.mlir").write_text("""func.func @main() {
      %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
      %y = stablehlo.transpose %x, dims = [1, 0]
        {result_layout = dense<[0, 1]> : tensor<2xindex>, xla_shape = "s32[3,2]{0,1}"}
        : (tensor<2x3xi32>) -> tensor<3x2xi32>
      check.expect_eq_const %y, dense<[[1, 4], [2, 5], [3, 6]]> : tensor<3x2xi32>
      return
    }""")
    assert [result["status"] for result in check(tmp_path).values()] == ["pass"]


def test_one_module_serves_every_size(tmp_path):
    (tmp_path / "m.mlir").write_text("""func.func @mean(%x: tensor<?xf32>) -> tensor<f32> {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
        : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
      %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
      %count = stablehlo.convert %size : (tensor<i32>) -> tensor<f32>
      %mean = stablehlo.divide %sum, %count : tensor<f32>
      return %mean : tensor<f32>
    }""")
    module = tmp_path / "m.isorun"
    assert isorun("compile", tmp_path / "m.mlir", "-t", DEVICE, "-o", module).returncode == 0
    for size in (1, 1001):
        np.save(tmp_path / "x.npy", np.arange(size, dtype=np.float32))
        process = isorun("run", module, "-d", DEVICE, "--entry", "mean", "-i", f"x={tmp_path}/x.npy", "-o", tmp_path)
        assert process.returncode == 0, process.stderr
        assert np.load(tmp_path / "output_0.npy") == (size - 1) / 2


@pytest.mark.long
@pytest.mark.parametrize("framework", ["jax", "tensorflow"])
def test_exported_models_match_their_framework(tmp_path, framework):
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    subprocess.run([sys.executable, HERE / f"{framework}_cases.py", tmp_path], env=environment, check=True)
    assert not failures(check(tmp_path))


@pytest.mark.long
def test_serialised_exports_load_through_jax(tmp_path):
    jax, package = pytest.importorskip("jax"), pytest.importorskip("isorun")
    x = np.float32([1, 2, 4])
    exported = jax.export.export(jax.jit(lambda x: jax.numpy.fft.fft(x)))(x)
    for contents in bytes(exported.serialize()), exported.mlir_module_serialized:
        (tmp_path / "m").write_bytes(contents)
        for model in contents, tmp_path / "m":
            (spectrum,) = package.InferenceSession(model).run(None, {"x": x})
            np.testing.assert_allclose(spectrum.view(np.complex64)[:, 0], np.fft.fft(x), rtol=1e-6)
        assert "load it in Python with JAX" in isorun("run", tmp_path / "m").stderr
    with pytest.raises(package.InvalidArgument, match="JAX cannot read this export"):
        package.InferenceSession(contents[:60])
