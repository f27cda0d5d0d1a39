"""The package comes from the build folder."""

import os
import subprocess

import onnx
import pytest
from folders import BUILD

import isorun


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ISORUN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(params=["cpu", "vm", "sim", "vulkan", "cuda"])
def device(request):
    if not any(found.id.startswith(request.param) for found in isorun.devices()):
        pytest.skip(f"needs {request.param}")
    return request.param


@pytest.fixture
def parse():
    """Makes a model from a graph in ONNX's text syntax."""
    return lambda text: onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]>\n{text}')


@pytest.fixture
def square(parse, tmp_path):
    path = tmp_path / "square.onnx"
    onnx.save(parse("g (float[n, 2] x) => (float[n, 2] y) { y = Mul(x, x) }"), path)
    return path


@pytest.fixture
def call(tmp_path):
    """Runs a program that must succeed, outside the checkout, and gives what it printed."""

    def run(*command, timeout=120, **variables):
        environment = {**os.environ, "PYTHONPATH": str(BUILD / "python"), **variables}
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment, timeout=timeout)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
