"""ptxas, where it is installed, takes the kernels for Hopper and leaves their products asynchronous."""

import shutil
import subprocess

import onnx
import pytest
from folders import COMMAND

pytestmark = pytest.mark.skipif(shutil.which("ptxas") is None, reason="needs ptxas")
HEADS = "float16[1, 32, 4096, {0}] q, float16[1, 32, 4096, {0}] k, float16[1, 32, 4096, {0}] v"


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float16[1536, 2560] a, float16[2560, 7168] b", "y = MatMul(a, b)"),
        ("float16[50000, 256] a, float16[256, 256] b, float16[50000, 256] r", "c = MatMul(a, b)  y = Add(c, r)"),
        ("float16[8192, 1024] a, float16[1024, 4096] b", "c = MatMul(a, b)  y = Gelu(c)"),
        ("int8[4000, 2048] a, int8[2048, 3000] b", "c = MatMulInteger(a, b)  y = Cast<to = 10>(c)"),
        (HEADS.format(64), "y = Attention(q, k, v)"),
        (HEADS.format(128), "y = Attention<is_causal = 1>(q, k, v)"),
        (HEADS.format(256), "y = Attention(q, k, v)"),
    ],
)
def test_persistent_kernels(tmp_path, inputs, body):
    text = f'<ir_version: 10, opset_import: ["" : 23]> g ({inputs}) => (float16[] y) {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    command = [COMMAND, "compile", "model.onnx", "-t", "cuda:sm_90a", "-o", "model.isorun", "--dump-ir", "."]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    images = [path for path in tmp_path.glob("*.ptx") if "cp.async.bulk.tensor" in path.read_text()]
    assert images
    for image in images:
        report = subprocess.run(["ptxas", "-v", "-arch=sm_90a", image], cwd=tmp_path, capture_output=True, text=True)
        assert report.returncode == 0 and "Performance Loss" not in report.stderr, report.stderr
