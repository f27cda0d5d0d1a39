"""Operators and whole networks against LiteRT's interpreter."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from folders import COMMAND, ROOT
from litert_cases import FAMILIES, Data, write_family
from litert_models import write_case

SHARED_MODELS = ROOT.parent / "shared/models"
# test_mediapipe.py has these.
MEDIAPIPE = {"Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D"}
MEDIAPIPE |= {"Landmarks2TransformMatrix", "TransformLandmarks", "TransformTensorBilinear"}
DEVICES = ["cpu", pytest.param("vm", marks=pytest.mark.long), pytest.param("vulkan", marks=pytest.mark.long)]


def check(*arguments):
    environment = {**os.environ, "ISORUN_PYTHON": sys.executable}
    process = subprocess.run([COMMAND, "check", *arguments], capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_operators_agree_with_the_reference_kernels(family, device, tmp_path):
    write_family(family, tmp_path)
    check(tmp_path, "-d", device)


def test_every_supported_operator_has_a_case():
    table = (ROOT / "docs/models/litert.md").read_text().split("| quantised tensors are | operators |")[1]
    supported = {name for row in re.findall(r"\| ([A-Z].*) \|", table) for name in row.split(", ")}
    cases = [case for family in FAMILIES for case in family(Data())]
    assert {node.op for case in cases for graph in case.graphs for node in graph.nodes} | MEDIAPIPE == supported


@pytest.mark.long
@pytest.mark.skipif(not SHARED_MODELS.is_dir(), reason="the trained models are not beside the checkout")
def test_trained_models_give_their_stored_outputs():
    check(SHARED_MODELS, "--filter", "tflite_", "-d", "cpu,vm,vulkan")


def write_converted_cases(folder):
    """Quantised networks must agree to the bit, though their outputs are floats."""
    for case in sorted(folder.iterdir()):
        tolerance = {"rtol": 0, "atol": 0} if case.name.endswith("int8") else {"rtol": 1e-3, "atol": 1e-3}
        write_case(case, (case / "model.tflite").read_bytes(), [[np.load(case / "input.npy")]], tolerance)


@pytest.mark.long
def test_networks_converted_by_tensorflow_agree_with_the_reference_kernels(tmp_path):
    if not importlib.util.find_spec("tensorflow"):
        pytest.skip("it needs the package tensorflow-cpu")
    subprocess.run([sys.executable, Path(__file__).with_name("convert_models.py"), tmp_path], check=True)
    write_converted_cases(tmp_path)
    check(tmp_path, "-d", "cpu,vm,vulkan")
