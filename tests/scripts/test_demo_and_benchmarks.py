"""The demo and the benchmark script, run as a user runs them, on the example model."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARIES = ROOT / "build/release/bin"


def run_script(script, *arguments):
    command = [sys.executable, ROOT / script, *arguments]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(command, check=False, capture_output=True, text=True, timeout=600, env=environment)


def compare(*arguments):
    return run_script("benchmarks/compare.py", *arguments, "--rounds", "1", "--bin", BINARIES)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """The trained example, which is also a case whose expected output comes from ONNX Runtime."""
    folder = tmp_path_factory.mktemp("cases") / "digits"
    run_script("examples/digits/train.py", folder).check_returncode()
    images = np.load(folder / "images.npy")[:8]
    (expected,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"images": images})
    data = folder / "test_data_set_0"
    data.mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(images, "images"), data / "input_0.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(expected), data / "output_0.pb")
    return folder


def test_every_device_reads_the_digits_and_agrees(digits):
    result = run_script("examples/digits/run_everywhere.py", BINARIES, digits)
    assert result.returncode == 0, result.stdout + result.stderr
    scores = dict(re.findall(r"^([a-z]+)\S* +(\d+) of 500", result.stdout, re.MULTILINE))
    assert {"cpu", "vm"} <= scores.keys()
    assert all(int(score) >= 480 for score in scores.values())
    assert "devices agree" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "row"),
    [
        (["cpu"], r"( [\d.]+ \|){4}( [\d.]+x \|){2}"),
        (["compile"], r"( [\d.e-]+ \|){3}"),
        (["gpu", "--devices", "cpu,vm", "--precisions", "f32"], r"( [\d.]+ \|){2} [\d.]+x \|"),
    ],
)
def test_a_comparison_fills_its_table(digits, arguments, row):
    result = compare(*arguments, digits)
    assert result.returncode == 0, result.stderr
    assert re.search(rf"^\| digits \|{row}$", result.stdout, re.MULTILINE), result.stdout


def test_a_wrong_answer_gets_no_time_and_no_mean(digits, tmp_path):
    wrong = shutil.copytree(digits, tmp_path / "wrong")
    onnx.save_tensor(onnx.numpy_helper.from_array(np.ones((8, 10), np.float32)), wrong / "test_data_set_0/output_0.pb")
    result = compare("cpu", digits, wrong)
    assert result.returncode == 1
    assert "elements are wrong" in result.stderr
    assert "| wrong | failed | failed | failed | failed | - | - |" in result.stdout
    assert re.search(r"^\| geometric mean [ |]+- \| - \|$", result.stdout, re.MULTILINE)


def test_a_peer_that_cannot_start_is_reported_and_the_others_are_timed(digits, tmp_path):
    result = compare("gpu", "--devices", "cpu", "--precisions", "f32", "--torch", tmp_path / "absent.py", digits)
    assert result.returncode == 1
    assert "torch.compile f32 failed" in result.stderr
    assert re.search(r"^\| digits \| [\d.]+ \| failed \| - \|$", result.stdout, re.MULTILINE)
